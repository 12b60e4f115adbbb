"""An idle kernel is stopped, so that nothing has to wake up for it, and cells do not notice."""

import os
import signal
from pathlib import Path

import pytest

from harness import descendants, name_of, status_of, wait_until


def find_worker(kernel):
    (pid,) = [p for p in descendants(kernel.process.pid) if name_of(p).startswith("python")]
    return pid


def is_stopped(pid):
    return status_of(pid)["State"][0] == "T"


def list_waits(kernel):
    """For each of the launcher's patrols, whether its futex call has a time limit."""
    launcher = descendants(kernel.process.pid)[0]
    calls = [
        (task / "syscall").read_text().split()
        for task in Path(f"/proc/{launcher}/task").iterdir()
        if task.name != str(launcher)
    ]
    return [len(call) < 5 or call[4] != "0x0" for call in calls]


def await_doze(kernel):
    wait_until(lambda: list_waits(kernel) == [False, False], "the patrols to rest")
    assert is_stopped(find_worker(kernel))


def test_each_kind_of_request_wakes_it_and_the_patrols(fresh):
    fresh.ok("kept = [1]")
    await_doze(fresh)
    fresh.interrupt()
    assert fresh.ask("complete_request", code="kep", cursor_pos=3).content["matches"] == ["kept"]
    await_doze(fresh)
    assert "kept: list = [1]" in fresh.ask("redoubt_context_request").content["text"]
    await_doze(fresh)
    request = fresh.start("import time; print('go'); time.sleep(100)")
    wait_until(lambda: list_waits(fresh) == [True, True], "the patrols to go on")
    fresh.interrupt()
    assert fresh.collect(request).ename == "KeyboardInterrupt"


def test_a_death_while_it_dozes_is_recovered_from(fresh):
    fresh.ok("kept = iter([1, 2]); next(kept)")
    await_doze(fresh)
    os.kill(find_worker(fresh), signal.SIGKILL)
    result = fresh.run("next(kept)")
    assert (result.value, result.details["restored"]) == ("2", ["checkpoint"])


def test_a_process_that_goes_on_by_itself_is_watched_again(fresh):
    await_doze(fresh)
    os.kill(find_worker(fresh), signal.SIGCONT)
    wait_until(lambda: list_waits(fresh) == [True, True], "the patrols to go on")


@pytest.mark.parametrize(
    "code",
    [
        "import threading; threading.Timer(2, say).start()",
        "import asyncio; asyncio.get_running_loop().call_later(2, say)",
        "import signal; signal.signal(signal.SIGALRM, say); signal.alarm(2)",
        "import os; os.system('(sleep 2; echo late) &')",
    ],
)
def test_what_a_cell_has_left_for_later_still_happens(fresh, code):
    fresh.await_text(fresh.submit(f"say = lambda *_: print('late', end='')\n{code}"), "late")
