"""Time, memory and processes. Each test is bounded, so that it is harmless if its limit fails."""

import time

import pytest

from harness import has_cgroups


def test_a_cell_that_yields_at_the_time_limit_keeps_its_effects(start):
    kernel = start("--timeout=1s")
    result = kernel.run("import time; partial = 1\ntime.sleep(30)")
    assert (
        [error["ename"] for error in result.of_type("error")]
        == [result.ename]
        == ["TimeLimitExceeded"]
    )
    assert "1 s limit (--timeout)" in result.evalue
    assert "time.sleep(30)" in result.traceback
    assert "KeyboardInterrupt" not in result.traceback
    assert result.details["limit"] == "timeout"
    assert kernel.ok("partial").details["restored"] == []


@pytest.mark.parametrize("code", ["sum(range(10**10))", "import os; os.kill(os.getpid(), 19)"])
def test_a_cell_that_does_not_yield_is_killed_and_state_is_recovered(fresh, code):
    fresh.ok("kept = 1")
    result = fresh.run(f"kept = 2; {code}", {"redoubt": {"timeout": 0.3}})
    assert (result.ename, result.details["limit"]) == ("TimeLimitExceeded", "timeout")
    assert fresh.value("kept") == "1"


def test_a_request_cannot_lengthen_its_time(start):
    result = start("--timeout=500ms").run(
        "import time; time.sleep(30)", {"redoubt": {"timeout": 60}}
    )
    assert "500 ms limit" in result.evalue


def test_the_clock_stands_while_a_cell_waits_for_input(start):
    kernel = start("--timeout=1s")
    request = kernel.submit("input()", allow_stdin=True)
    kernel.prompt()
    time.sleep(1.5)
    kernel.client.input("late")
    assert kernel.collect(request).value == "'late'"


def test_the_memory_limit(start):
    kernel = start("--memory=300M")
    kernel.ok("kept = 1")
    result = kernel.run("hoard = [b'x' * (10 << 20) for _ in range(100)]")
    if has_cgroups():
        assert (result.ename, result.details["limit"]) == ("MemoryLimitExceeded", "memory")
        assert "300 MiB limit (--memory)" in result.evalue
    else:
        assert result.ename == "MemoryError"
    assert kernel.value("kept") == "1"


def test_the_process_limit(start):
    kernel = start("--pids=20")
    result = kernel.run(
        "import subprocess; children = []\n"
        "for _ in range(50): children.append(subprocess.Popen(['sleep', '30']))"
    )
    assert result.ename == "BlockingIOError"
    assert kernel.value("len(children)") == "18"
