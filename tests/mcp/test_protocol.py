"""JSON-RPC and the two families of MCP."""

import json
import os
import select
import subprocess

import pytest

from assistants import POLICY, STATELESS, prepare, request
from harness import PATIENCE, REDOUBT, redoubt, status_of

TOOLS = [
    "execute",
    "shell",
    "context",
    "undo",
    "snapshot",
    "rollback",
    "fork",
    "reset",
    "read_file",
    "write_file",
]


@pytest.mark.parametrize(
    ("wanted", "agreed"),
    [("2024-11-05",) * 2, ("2025-11-25",) * 2, ("2026-07-28", "2025-11-25"), ("1", "2025-11-25")],
)
def test_initialize_agrees_on_a_version(server, wanted, agreed):
    result = server.ask("initialize", protocolVersion=wanted, capabilities={})["result"]
    assert result["protocolVersion"] == agreed
    assert result["serverInfo"]["name"] == "redoubt"
    assert "30 s" in result["instructions"]
    assert "resultType" not in result


def test_stateless_requests_need_no_opening(server):
    found = server.ask("server/discover", _meta=STATELESS)["result"]
    assert "2026-07-28" in found["supportedVersions"]
    assert found["capabilities"] == {"tools": {}}
    listed = server.ask("tools/list", _meta=STATELESS)["result"]
    assert [tool["name"] for tool in listed["tools"]] == TOOLS
    assert listed["ttlMs"] == 0
    called = server.ask("tools/call", name="reset", _meta=STATELESS)["result"]
    assert {each["resultType"] for each in (found, listed, called)} == {"complete"}


def test_an_unsupported_version_gets_the_list(server):
    meta = STATELESS | {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}
    error = server.ask("tools/list", _meta=meta)["error"]
    assert (error["code"], error["data"]["requested"]) == (-32022, "2099-01-01")
    assert "2026-07-28" in error["data"]["supported"]


def ping(fields):
    return b'{"jsonrpc":"2.0","method":"ping",' + fields + b"}"


@pytest.mark.parametrize(
    ("line", "code", "number"),
    [
        (b"hello", -32700, None),
        (b'{"jsonrpc":"2.0","id":1,', -32700, None),
        (b"\0\xff\xfe", -32700, None),
        (ping(b'"id":7,"params":{"a":"\xff"}'), -32700, 7),
        (ping(b'"id":7,"params":{"a":NaN}'), -32700, 7),
        (ping(b'"id":7') * 2, -32700, None),
        pytest.param(b"[" * 100_000, -32700, None, id="deep"),
        (b"[" + ping(b'"id":7') + b"]", -32600, None),
        (b"42", -32600, None),
        (b"{}", -32600, None),
        *[(ping(b'"id":' + odd), -32600, None) for odd in (b"null", b"1.5", b"true", b"{}")],
        (b'{"jsonrpc":"1.0","id":"a","method":"ping"}', -32600, "a"),
        (b'{"jsonrpc":"2.0","id":7,"method":3}', -32600, 7),
        (b'{"jsonrpc":"2.0","id":7,"method":"resources/list"}', -32601, 7),
        (ping(b'"id":7,"params":[]'), -32602, 7),
        (json.dumps(request(7, "tools/call", name="rm")).encode(), -32602, 7),
        (json.dumps(request(7, "tools/call", name="undo", arguments=[])).encode(), -32602, 7),
    ],
)
def test_a_bad_line_gets_its_error_and_the_server_goes_on(server, line, code, number):
    server.write(line + b"\n")
    reply = server.await_message()
    assert (reply["error"]["code"], reply["id"]) == (code, number)
    assert server.ask("ping")["result"] == {}


def test_an_oversized_line_is_refused_by_its_id(server):
    content = '"}\\' * (4 << 20)
    params = {"name": "write_file", "arguments": {"id": 1, "content": content}}
    server.write({"method": "tools/call", "params": params, "jsonrpc": "2.0", "id": "last"})
    error = server.await_reply("last")["error"]
    assert error["code"] == -32600
    assert "16 MiB" in error["message"]
    assert server.ask("ping")["result"] == {}


@pytest.mark.parametrize("number", [0, -1, 10**30, "", 'a"\N{SNOWMAN}'])
def test_an_id_comes_back_as_it_was(server, number):
    server.write(request(number, "ping"))
    assert server.await_message()["id"] == number


def test_notifications_responses_and_blank_lines_get_no_answer(server):
    server.write(b'\r\n{"jsonrpc":"2.0","method":"odd"}\n{"jsonrpc":"2.0","id":1,"result":{}}\n')
    server.cancel("unknown")
    server.write(b'{"jsonrpc":"2.0","id":"next","method":"tools\\/list"}\r\n')
    reply = server.await_message()
    assert (reply["id"], len(reply["result"]["tools"])) == ("next", len(TOOLS))


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("execute", {}, '"code" is missing'),
        ("execute", {"code": 1}, '"code" has to be a string'),
        ("execute", {"code": "1", "timeout": -1}, '"timeout" has to be a number'),
        ("execute", {"code": "1", "memory": "8G"}, '"memory" is no argument of execute'),
        ("execute", {"code": "1", "session": "../x"}, "letters, digits"),
        ("execute", {"code": "1", "session": "default\0"}, "letters, digits"),
        ("context", {"budget": 5}, "from 200 to 1000000"),
        ("read_file", {"path": "a", "encoding": "hex"}, '"utf-8" or "base64"'),
    ],
)
def test_a_bad_argument_is_named(server, tool, arguments, cause):
    outcome = server.call(tool, **arguments)
    assert outcome.failed
    assert cause in outcome.text


def test_input_from_a_file_is_answered_before_the_exit(base):
    folder, env = prepare(base)
    call = request(1, "tools/call", name="execute", arguments={"code": "6 * 7"})
    (base / "in").write_text(json.dumps(call))
    with (base / "in").open() as lines, (base / "out").open("w") as out:
        options = {"cwd": folder, "env": env, "timeout": PATIENCE, "check": True}
        subprocess.run([REDOUBT, "mcp", *POLICY], stdin=lines, stdout=out, **options)
    assert json.loads((base / "out").read_text())["result"]["content"][0]["text"][:3] == "42\n"


def test_a_client_that_does_not_read_is_made_to_wait(serve):
    server = serve(reading=False)
    line = json.dumps(request(1, "tools/list")).encode() + b"\n"
    pipe, sent = server.process.stdin.fileno(), 0
    while sent < 100_000 and select.select([], [pipe], [], 0.5)[1]:
        sent += os.write(pipe, line) // len(line)
    assert sent < 100_000
    assert int(status_of(server.process.pid)["VmHWM"][0]) < 200_000
    server.reader.start()
    assert all("result" in server.await_message() for _ in range(sent))


@pytest.mark.parametrize("flag", ["--max-sessions=0", "--max-sessions=x", "--idle=soon"])
def test_a_bad_flag_is_named(flag):
    result = redoubt("mcp", flag, input="")
    assert result.returncode == 2
    assert flag.partition("=")[0] in result.stderr
