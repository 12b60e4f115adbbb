"""Order, cancellation, and the lives of sessions."""

import os
import shutil
import signal

import pytest

import assistants
from assistants import SLEEP
from harness import PATIENCE, descendants, is_running, wait_until

DEAF = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)\n"


def test_pipelined_calls_keep_their_order(server):
    numbers = [
        server.submit("write_file", path="n", content="1"),
        server.submit("execute", code="1 / 0"),
        server.submit("execute", code="piped = int(open('n').read()) + 1"),
        server.submit("context"),
    ]
    replies = [server.await_message(lambda message: "id" in message) for _ in numbers]
    assert [reply["id"] for reply in replies] == numbers
    assert "piped: int = 2" in replies[-1]["result"]["content"][0]["text"]


def test_a_cancelled_call_gets_no_reply_and_the_next_tells_of_it(server):
    running = server.start("begun = 1\n" + SLEEP)
    assert server.ask("ping")["result"] == {}
    assert "begun = 1" in server.call("context").text
    queued = server.submit("execute", code="begun = 2")
    server.cancel(queued)
    server.cancel(running)
    text = server.run("begun").text
    assert "cancelled. It did not run." in text
    assert "KeyboardInterrupt. It had already changed begun." in text
    assert "\n1\n" in text
    assert "cancelled" not in server.run("begun").text
    assert not [message for message in server.unclaimed if "id" in message]


def test_a_cancelled_cell_that_does_not_yield_is_stopped(server):
    server.output("safe = 1")
    server.cancel(server.start(DEAF + "safe = 2\n" + SLEEP))
    text = server.run("safe").text
    assert "as they were before it" in text
    assert "\n1\n" in text


def test_progress_rises_and_needs_a_token(serve):
    server = serve()
    code = {"code": "__import__('time').sleep(1.6)"}
    server.ask("tools/call", name="execute", arguments=code, _meta={"progressToken": 0})
    values = [message["params"]["progress"] for message in server.unclaimed]
    assert values == sorted(set(values)) != []
    server.output("__import__('time').sleep(0.6)")
    assert len(server.unclaimed) == len(values)


def test_a_timeout_cannot_be_lengthened(serve):
    outcome = serve("--timeout=500ms").run(SLEEP, timeout=1000)
    assert outcome.text.startswith("go\n")
    assert "passed the 500 ms limit" in outcome.text


def test_sessions_are_apart_and_bounded(serve):
    server = serve("--max-sessions=2", "--session=named", "--files=scratch")
    places = "['here', '/tmp/there', '/var/lib/redoubt/packages.txt']"
    running = server.start(f"mine = [open(path, 'w') for path in {places}]\n" + SLEEP)
    look = f"'mine' in dir(), any(map(__import__('os').path.exists, {places}))"
    assert server.output(look, session="b") == "(False, False)"
    refused = server.run("1", session="c")
    assert refused.failed
    assert "(--max-sessions) is reached; use or `reset` one of: default, b" in refused.text
    server.cancel(running)
    assert "variables are gone" in server.call("reset").text
    assert not server.call("reset", session="b").failed
    assert server.kernels() == []
    assert server.output(look) == "(False, False)"


def test_an_idle_session_is_paused_and_gives_up_its_place(serve, base):
    server = serve("--idle=300ms", "--max-sessions=1")
    server.output("old = open('/tmp/a', 'w').write('abc')")
    wait_until(lambda: not server.kernels(), "the kernel's end")
    assert server.output("2", session="other").endswith("2")
    wait_until(lambda: not server.kernels(), "the kernel's end")
    assert "has ended" in server.call("reset", session="other").text
    text = server.run("old, open('/tmp/a').read()").text
    assert "was paused" in text
    assert "(3, 'abc')" in text
    wait_until(lambda: not server.kernels(), "the kernel's end")
    server.stop()
    assert not list(base.glob("**/journals/*"))


def test_a_later_server_resumes_a_named_session(serve):
    server = serve("--idle=100ms", "--session=work")
    server.output("n = 7")
    wait_until(lambda: not server.kernels(), "the kernel's end")
    server.stop()
    server = serve("--idle=100ms", "--session=work", "--resume")
    assert server.output("n").endswith("7")
    wait_until(lambda: not server.kernels(), "the kernel's end")
    server.stop()
    server = serve("--session=work", "--resume")
    server.call("reset")
    assert "NameError" in server.run("n").text


def test_snapshots_rollbacks_and_forks(serve, base):
    server = serve()
    server.output("n = open('a.txt', 'w').write('1')")
    assert "snapshot-1" in server.call("snapshot").text
    server.output("n = open('a.txt', 'w').write('22')")
    assert "sessions are try-1, try-2, try-3." in server.call("fork", n=3, name="try").text
    server.call("write_file", path="a.txt", content="333")
    assert "as they were then: a.txt" in server.call("rollback", name="snapshot-1").text
    server.output("n += 10", session="try-1")
    for session, expected in (
        ("default", "(1, '1')"),
        ("try-1", "(12, '22')"),
        ("try-2", "(2, '22')"),
    ):
        assert server.output("n, open('a.txt').read()", session=session).endswith(expected)
    for tool, name, cause in (
        ("rollback", "other", "no snapshot 'other'; the latest are snapshot-1"),
        ("snapshot", "a\nn = 0", "letters, digits"),
        ("fork", "try-3", "a session 'try-3' already"),
    ):
        outcome = server.call(tool, name=name)
        assert outcome.failed
        assert outcome.text.count(cause) == 1
    server.stop()
    assert not list(base.glob("**/journals/*"))


def test_a_killed_kernel_is_reported_and_its_variables_come_back(serve):
    server = serve()
    server.output("kept = [1, 2]")
    running = server.start(SLEEP)
    os.kill(*server.kernels(), signal.SIGKILL)
    outcome = server.collect(running)
    assert outcome.failed
    assert outcome.text.startswith("go\n[redoubt] The kernel was killed")
    assert server.output("kept") == "[1, 2]"
    os.kill(*server.kernels(), signal.SIGTERM)
    wait_until(lambda: not server.kernels(), "the kernel's end")
    assert "the variables are gone" in server.run("1").text


def test_a_kernel_that_cannot_start_is_reported(serve):
    server = serve("--python=/nowhere")
    for _ in range(2):
        outcome = server.run("1")
        assert outcome.failed
        assert "cannot run /nowhere" in outcome.text


@pytest.mark.parametrize("end", ["input", "signal"])
def test_nothing_is_left_behind(serve, end):
    server = serve()
    running = server.start("import subprocess; child = subprocess.Popen(['sleep', '99'])\n" + SLEEP)
    processes = descendants(server.process.pid)
    if end == "input":
        server.process.stdin.close()
    else:
        server.process.terminate()
    assert "shut down" in server.await_reply(running)["error"]["message"]
    assert server.process.wait(PATIENCE) == 0
    assert not any(map(is_running, processes))
    for pattern in ("connections/*", "sessions/*", "folders/*/journals/*"):
        assert list(server.state.glob(pattern)) == []


def test_a_server_starts_kernels_after_its_program_has_been_removed(base, monkeypatch):
    (base / "bin").mkdir()
    shutil.copy(f"{assistants.REDOUBT}-main", base / "bin")
    monkeypatch.setattr(assistants, "REDOUBT", shutil.copy(assistants.REDOUBT, base / "bin"))
    server = assistants.Assistant(base)
    try:
        assert not server.call("execute", code="1").failed
        shutil.rmtree(base / "bin")
        assert "2" in server.call("execute", code="1 + 1", session="b").text.splitlines()
    finally:
        server.stop()
