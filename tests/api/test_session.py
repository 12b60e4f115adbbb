"""`redoubt.Session`, as an agent loop uses it."""

import asyncio
import gc
import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import pytest
from api_sessions import kernel_of

import redoubt
from harness import PATIENCE, ROOT, SEGFAULT, await_end, descendants, wait_until
from redoubt import client, outputs

# Under files="rw" it shows that the cell is under way.
LOOP = "open('started', 'w').close()\nwhile True: pass"


@pytest.fixture
def session(policy):
    with redoubt.Session(files="rw", timeout=PATIENCE, **policy) as made:
        yield made


def await_start(folder):
    wait_until((folder / "started").exists, "the cell to start")


def test_a_result_has_the_outputs_the_value_and_the_state(session):
    session.run("rate = 2")
    result = session.run("import sys; print('é'); print('no', file=sys.stderr); n = rate * 21\nn")
    assert (result.ok, result.stdout, result.stderr, result.value) == (True, "é\n", "no\n", "42")
    assert (result.execution, result.limit, result.node) == (2, None, None)
    assert (result.state.reads, sorted(result.state.writes)) == (["rate"], ["n", "sys"])
    assert result.usage.peak_memory > 1 << 20
    cell = nbformat.v4.new_code_cell(outputs=nbformat.from_dict(result.outputs))
    assert [each.output_type for each in cell.outputs] == ["stream", "stream", "execute_result"]


def test_displays_are_updated_and_cleared(session):
    session.run("from IPython.display import clear_output; print('old')")
    code = "print('gone'); clear_output(wait=True); d = display(1, display_id=True); d.update(2)"
    assert [each["data"] for each in session.run(code).outputs] == [{"text/plain": "2"}]
    assert [each["data"] for each in session.run("d.update(3)").outputs] == [{"text/plain": "3"}]
    assert session.run("print('stays'); clear_output(wait=True)").stdout == "stays\n"
    assert "Return the number of items" in session.run("len?").outputs[0]["data"]["text/plain"]


@pytest.mark.parametrize(
    ("code", "name", "limit"),
    [
        ("1 / 0", "ZeroDivisionError", None),
        ("def (", "SyntaxError", None),
        ("input()", "StdinNotImplementedError", None),
        ("exit()", "SystemExit", None),
        (SEGFAULT, "InterpreterCrashed", None),
        ("b = b'x' * (600 << 20)", "MemoryLimitExceeded", "memory"),
    ],
)
def test_a_failure_is_a_result_and_the_variables_stay(policy, code, name, limit):
    with redoubt.Session(memory="300M", **policy) as session:
        session.run("kept = [1]")
        result = session.run(code)
        assert (result.ok, result.error.name, result.limit) == (False, name, limit)
        assert name in result.error.traceback
        assert "\x1b" not in result.error.traceback
        after = session.run("kept")
        assert (after.value, after.state.intact) == ("[1]", True)


def test_the_time_limit_is_the_sessions_or_a_shorter_one(session, policy):
    assert session.run("while True: pass", timeout=0.2).limit == "timeout"
    with redoubt.Session(timeout=0.5, **policy) as short:
        assert short.run("while True: pass", timeout=3600).error.name == "TimeLimitExceeded"


def test_context_and_undo(session):
    assert session.undo().error.name == "UsageError"
    first = session.run("items = [1]", cell_id="a")
    second = session.run("items.append(2)")
    session.run("items.append(3); items[9]")
    context = session.context()
    assert "items: list = [1, 2, 3]" in str(context)
    assert context.data["error"]["name"] == "IndexError"
    assert len(session.context(200).text) <= 200
    assert session.undo().ok
    assert session.run("items").value == "[1, 2]"
    assert session.undo(second.execution).ok
    assert session.run("n = len(items); n").value == "1"
    assert first.execution == 1
    assert session.run("items = []", cell_id="a").state.stale == ["n"]


def test_by_default_writes_are_thrown_away_and_nothing_is_left(policy, folder, base):
    (folder / "mine.txt").write_text("mine")
    with redoubt.Session(**policy) as session:
        assert session.run("open('mine.txt', 'a').write('!'); open('mine.txt').read()").ok
        tree = [kernel_of(session), *descendants(kernel_of(session))]
        sockets = Path(session._session._runner._client.kernel.started.connection["ip"]).parent
    await_end(tree)
    wait_until(lambda: not sockets.exists(), "the sockets to be removed")
    assert (folder / "mine.txt").read_text() == "mine"
    assert not [*base.glob("state/**/journal"), *base.glob("runtime/*")]
    with pytest.raises(redoubt.RedoubtError, match="closed"):
        session.run("1")
    session.close()


def test_keywords_become_flags_and_stay_text(policy, base):
    (base / "a b").mkdir()
    (base / "a b/file").write_text("text")
    odd = '--files=rw "$(x)"\n{connection_file}'
    given = policy | {"env": {"ODD": odd}, "mount": [base / "a b"], "memory": 2e8, "pids": None}
    with redoubt.Session(folder=base / "a b", files="guarded", **given) as session:
        assert session.run("import os; os.environ['ODD']").value == repr(odd)
        assert session.run("open('file').read()").value == "'text'"


def test_the_keywords_are_the_policy_flags():
    usage = subprocess.check_output([os.environ["REDOUBT"], "policy", "--help"], text=True)
    flags = re.findall(r"^  --([a-z-]+)", usage.partition("\nPolicy")[2], re.MULTILINE)
    assert {flag.replace("-", "_") for flag in flags} == set(redoubt.Policy.__annotations__)


@pytest.mark.parametrize(
    ("given", "kind", "text"),
    [
        ({"memroy": "1G"}, TypeError, "'memroy' is not one of"),
        ({"timeout": [1]}, TypeError, "timeout cannot be"),
        ({"env": {"KEY": None}}, TypeError, r"env\['KEY'\] cannot be None"),
        ({"cluster": "auto"}, TypeError, "has to be a redoubt.Cluster"),
        ({"memory": "lots"}, redoubt.StartError, "--memory: 'lots' is not a size"),
        ({"memory": "8M"}, redoubt.StartError, "the sandbox cannot start"),
        ({"python": "/no/python"}, redoubt.StartError, "--python"),
        ({"folder": "/no/folder"}, redoubt.StartError, "no folder /no/folder"),
        ({"env": ["A=\0"]}, redoubt.StartError, "null byte"),
    ],
)
def test_a_bad_policy_is_named(policy, given, kind, text):
    with pytest.raises(kind, match=text):
        redoubt.Session(**(policy | given))


def test_bad_arguments_are_named_and_cost_nothing(session):
    session.run("kept = 1")
    for call, kind in [
        (lambda: session.run(b"1"), TypeError),
        (lambda: session.run("'\ud800'"), ValueError),
        (lambda: session.run("1", timeout=0), ValueError),
        (lambda: session.run("1", timeout=float("nan")), ValueError),
        (lambda: session.undo("1\nkept = 2"), TypeError),
        (lambda: session.undo(True), TypeError),
        (lambda: session.context(5), ValueError),
    ]:
        with pytest.raises(kind):
            call()
    assert session.run("kept").value == "1"


def test_output_that_python_cannot_read_is_left_out_with_a_note(session):
    code = "import sys; sys.set_int_max_str_digits(0)\n"
    result = session.run(code + "display({'application/json': [10**5000]}, raw=True); 'after'")
    assert "An output is left out" in result.stderr
    assert result.value == "'after'"


def test_outputs_are_bounded(session, monkeypatch):
    monkeypatch.setattr(outputs, "MAX_SIZE", 1 << 20)
    result = session.run("for n in range(100): display('x' * 100_000)")
    assert result.ok
    assert len(result.outputs) == 11
    assert "The rest are dropped" in result.stderr


def test_closing_outlasts_a_kernel_that_is_slow_to_tidy_up(policy, base, monkeypatch):
    monkeypatch.setattr(client, "SHUTDOWN_SECONDS", 0)
    with redoubt.Session(**policy) as session:
        assert session.run("for n in range(3000): open(f'/tmp/{n}', 'w').close()").ok
    assert not list(base.glob("state/redoubt/sessions/*"))


def test_a_killed_kernel_is_started_again_with_its_variables(session):
    expected = session.run("import os; token = os.urandom(8); token").value
    os.kill(kernel_of(session), signal.SIGKILL)
    result = session.run("token")
    assert (result.value, result.state.restored, result.state.intact) == (expected, ["saved"], True)


@pytest.mark.parametrize(("files", "gone"), [("scratch", True), ("none", True), ("guarded", False)])
def test_a_killed_kernel_says_if_its_files_are_gone(policy, files, gone):
    with redoubt.Session(files=files, **policy) as session:
        session.run("open('made.py', 'w').close()")
        os.kill(kernel_of(session), signal.SIGKILL)
        result = session.run("import os; not os.path.exists('made.py')")
    assert (result.value, "working folder is gone" in result.stderr) == (str(gone), gone)


def test_a_cell_that_its_kernel_does_not_outlive_is_not_sent_again(session, folder):
    session.run("kept = 1")
    with ThreadPoolExecutor() as threads:
        running = threads.submit(session.run, LOOP)
        await_start(folder)
        os.kill(kernel_of(session), signal.SIGKILL)
        assert running.result(PATIENCE).error.name == "KernelDied"
    (folder / "started").unlink()
    assert session.run("kept").value == "1"
    assert not (folder / "started").exists()


def test_without_its_journal_the_names_are_reported_as_lost(session, base):
    session.run("a = 1; b = 2")
    (journals,) = base.glob("state/redoubt/folders/*/journals")
    shutil.rmtree(journals)
    os.kill(kernel_of(session), signal.SIGKILL)
    assert "a: int" not in session.context().text
    result = session.run("a")
    assert (result.error.name, result.state.lost) == ("NameError", ["a", "b"])
    assert "could not go on from its journal" in result.stderr
    assert session.run("1").state.intact


@pytest.mark.parametrize("how", ["interrupt", "close"])
def test_another_thread_can_stop_a_cell(session, folder, how):
    with ThreadPoolExecutor() as threads:
        running = threads.submit(session.run, LOOP)
        await_start(folder)
        getattr(session, how)()
        assert running.result(PATIENCE).error.name == "KeyboardInterrupt"


def test_it_works_where_a_loop_is_running(session):
    async def main():
        return session.run("6 * 7").value

    assert asyncio.run(main()) == "42"


def test_a_dropped_session_ends_its_kernel(policy):
    session = redoubt.Session(**policy)
    kernel = kernel_of(session)
    del session
    gc.collect()
    await_end([kernel])


SCRIPT = f"""
import os, sys, redoubt
session = redoubt.Session(files="rw", python=sys.executable)
session.run("kept = 1")
if not os.fork():
    try:
        session.run("kept = 2")
    except redoubt.RedoubtError:
        print(redoubt.Session(python=sys.executable).run("'child'").value, flush=True)
    sys.exit()
os.wait()
try:
    session.run({LOOP!r})
except KeyboardInterrupt:
    print(session.run("kept").value, flush=True)
input()
"""


def test_a_script_forks_is_interrupted_and_is_killed(folder):
    env = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SCRIPT], env=env, **pipes) as script:
        try:
            assert script.stdout.readline() == "'child'\n"
            await_start(folder)
            script.send_signal(signal.SIGINT)
            assert script.stdout.readline() == "1\n"
            tree = descendants(script.pid)
        finally:
            script.kill()
    assert tree
    await_end(tree)
