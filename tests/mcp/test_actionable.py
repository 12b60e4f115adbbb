"""Results that tell a model what has happened, and what it can do about it."""

import base64
import io

import pytest
from PIL import Image

from assistants import request


@pytest.mark.parametrize(("code", "status"), [("!false", 1), ("!exit 3\n!true", 3), ("!read a", 1)])
def test_a_command_that_fails_is_a_failure(server, code, status):
    outcome = server.run(code)
    assert (outcome.failed, f"exit status {status}." in outcome.text) == (True, True)


def test_the_shell(server):
    outcome = server.call("shell", command='echo "{a}/\N{GRINNING FACE}"\nread a; exit 4')
    assert (outcome.text, outcome.failed) == (
        "{a}/\N{GRINNING FACE}\n[redoubt] Exit status 4.",
        True,
    )
    assert not server.call("shell", command="true").failed
    text = server.call("shell", command="sleep 60", timeout=0.2).text
    assert ("TimeLimitExceeded" in text, "Only the user" in text) == (True, False)
    exact = ">>> 1\n... a\n  \n>>>>>>> b\nIn [1]: c\n%redoubt undo\n"
    assert not server.call("shell", command=f"  cat > /tmp/a <<'E'\n{exact}E").failed
    assert server.output("open('/tmp/a').read()") == repr(exact)


def test_the_frames_of_libraries_are_folded(server):
    code = "import json\ndef hook(text): return json.loads('{')\njson.loads('1', parse_int=hook)"
    text = server.run(code).text
    assert ("frames in json left out" in text, "in hook" in text, "decoder.py" in text) == (
        True,
        True,
        False,
    )
    assert len(server.run("import pandas as pd; pd.read_csv('no.csv')").text) < 500


def test_text_is_shown_as_its_source_and_a_chart_is_named(server):
    code = (
        "from IPython.display import *; display(Markdown('**hi**'), Latex('$x$'), HTML('<b>a</b>'))"
    )
    assert server.output(code) == "**hi**\n$x$\n<b>a</b>"
    text = server.run("display({'application/vnd.plotly.v1+json': {}}, raw=True)").text
    assert ("plotly.v1+json" in text, "show a PNG" in text) == (True, True)


@pytest.mark.parametrize(
    "image",
    ["Image.new('L', (9000, 900))", "Image.frombytes('RGB', (800, 800), os.urandom(1920000))"],
)
def test_images_are_scaled_to_fit(server, image):
    shown = server.run(f"import os; from PIL import Image; (image := {image})")
    server.run("image.save('/tmp/a.png')")
    for outcome in (shown, server.call("read_file", path="/tmp/a.png")):
        (block,) = outcome.images
        data = base64.b64decode(block["data"])
        assert len(data) <= 768 << 10
        assert 500 <= max(Image.open(io.BytesIO(data)).size) <= 2000


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_one_that_the_sandbox_has_not_scaled_is_left_out(server, kind):
    Image.new("L", (8, 8001)).save(data := io.BytesIO(), kind)
    code = f"""
import sys
publish = sys.modules['redoubt_worker.output.publishing'].publish
publish('display_data', {{'data': {{'image/png': {data.getvalue()!r}}}, 'metadata': {{}}}})"""
    outcome = server.run(code)
    assert (outcome.images, "over 8000 pixels" in outcome.text) == ([], True)


def test_the_tail_is_the_true_one(server):
    assert server.output("for i in range(300000): print(i)\nprint('END')").endswith("299999\nEND")


def test_a_timeout_that_is_cut_and_a_file_that_does_not_last_say_so(serve):
    server = serve("--timeout=2", "--files=scratch")
    assert "cut to the server's limit of 2" in server.run("1", timeout=60).text
    assert "was cut" not in server.run("1", timeout=1).text
    assert "only for the session" in server.call("write_file", path="a.txt", content="hi").text
    assert "only for the session" in server.run("open('b.txt', 'w').close()").text
    assert not list(server.folder.iterdir())


def test_by_default_data_files_appear_and_others_are_held(serve):
    server = serve()
    text = server.run("!touch out.csv tool.py").text
    assert "Now in the real folder: out.csv. Held back from the real folder: tool.py." in text
    assert "real folder: a.txt." in server.call("write_file", path="a.txt", content="hi").text
    assert "only for the session" in server.call("write_file", path="/tmp/a", content="").text
    assert sorted(path.name for path in server.folder.iterdir()) == ["a.txt", "out.csv"]
    assert "Removed from the real folder: out.csv." in server.run("!rm out.csv").text


def test_the_config_file_comes_before_the_default(serve, base):
    (config := base / "home/.config/redoubt").mkdir(parents=True)
    (config / "config.json").write_text('{"files": "scratch"}')
    assert "only for the session" in serve().call("write_file", path="a.txt", content="").text


@pytest.mark.parametrize(
    ("code", "flag"),
    [
        ("import socket; socket.getaddrinfo('a.invalid', 80)", "--allow-host a.invalid"),
        ("open('/srv/absent/data.csv')", "--mount /srv/absent/data.csv"),
        ("b'1' * (3 << 30)", "--memory"),
    ],
)
def test_a_wall_is_named_with_what_the_user_can_do(server, code, flag):
    text = server.run(code).text
    assert (flag in text, "the user" in text) == (True, True), text


def test_only_the_version_with_batches_has_them(serve):
    server = serve()
    call = request(8, "tools/call", name="execute", arguments={"code": "6 * 7"})
    batch = [call, request(9, "ping"), {"jsonrpc": "2.0", "method": "notifications/initialized"}, 1]
    server.write(batch)
    assert server.await_message()["error"]["code"] == -32600
    server.ask("initialize", protocolVersion="2025-03-26")
    server.write(batch[2:3])
    server.write(batch)
    replies = {each["id"]: each for each in server.await_message()}
    assert (replies[9]["result"], replies[None]["error"]["code"]) == ({}, -32600)
    assert replies[8]["result"]["content"][0]["text"].startswith("42\n")
    server.write([])
    assert server.await_message()["error"]["code"] == -32600
