"""Each way for the interpreter to die is named, and the session goes on."""

import os
import signal

import pytest

from harness import await_end, descendants, wait_until


def test_a_segfault_is_named_after_the_last_words(fresh):
    fresh.ok("a = 1")
    result = fresh.run("\n\nimport ctypes\nprint('last words', end='')\nctypes.string_at(0)")
    assert result.types == ["status", "execute_input", "stream", "error", "status"]
    assert result.stdout == "last words"
    assert result.ename == result.of_type("error")[0]["ename"] == "InterpreterCrashed"
    assert "SIGSEGV" in result.evalue
    assert "line 5, `ctypes.string_at(0)`" in result.evalue
    assert "Your variables come back" in result.evalue


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("os.abort()", "SIGABRT"),
        ("os._exit(3)", "exited with status 3"),
        ("os.kill(os.getpid(), 9)", "SIGKILL"),
    ],
)
def test_other_deaths_are_named_and_abort_the_queue(fresh, code, cause):
    fresh.ok("import os; kept = 1")
    fatal = fresh.submit(f"kept = 2; input(); {code}", stop_on_error=True, allow_stdin=True)
    queued = fresh.submit("kept = 3")
    fresh.prompt()
    fresh.client.input("")
    assert cause in fresh.collect(fatal).evalue
    assert fresh.collect(queued).status == "aborted"
    assert fresh.value("kept") == "1"


def test_variables_outlast_crash_after_crash(fresh):
    fresh.crash()
    fresh.ok("n = 0")
    for _ in range(2):
        fresh.ok("n += 1")
        fresh.crash()
        fresh.crash()
    assert fresh.value("n") == "2"


@pytest.mark.no_checkpoints
@pytest.mark.parametrize("victim", [-1, -2, -3], ids=["interpreter", "init", "launcher"])
def test_a_death_between_cells_is_told_by_the_next(fresh, victim):
    fresh.ok("kept = 1")
    processes = descendants(fresh.process.pid)
    os.kill(processes[victim], signal.SIGKILL)
    wait_until(lambda: not descendants(fresh.process.pid), "the kernel to notice")
    await_end(processes)
    result = fresh.run("kept")
    assert result.value == "1"
    assert "Since the last cell" in result.stderr
