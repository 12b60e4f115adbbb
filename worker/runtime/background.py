"""The threads, tasks and processes that cells leave running."""

import asyncio
import contextlib
import os
import signal
import sys
import threading
import time
from typing import Any

from .forking import FORK_NAME

_PATIENCE_SECONDS = 2.0
_LOOK_SECONDS = 0.01


class SubshellThread(threading.Thread):
    """It runs one request beside a cell."""

    payloads: tuple[dict[str, Any], ...] = ()  # for its reply


def is_beside_cell() -> bool:
    return type(threading.current_thread()) is SubshellThread


def is_fork(pid: int | str) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/comm", "rb") as name:
        return name.read().rstrip() == FORK_NAME
    return False


def find_last_process() -> int:
    """The highest pid of those that cells have started and not yet waited for, or 0."""
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    return max((pid for pid in pids if pid not in (1, os.getpid()) and not is_fork(pid)), default=0)


def list_processes() -> set[object]:
    found: set[object] = set()
    for name in os.listdir("/proc"):
        if name.isdigit() and int(name) not in (1, os.getpid()):
            with contextlib.suppress(OSError), open(f"/proc/{name}/stat", "rb") as status:
                head, _, rest = status.read().rpartition(b") ")
                if not rest.startswith(b"Z") and not head.endswith(b"(" + FORK_NAME):
                    found.add(name)
    return found


def count(loop: asyncio.AbstractEventLoop) -> int:
    tasks = asyncio.all_tasks(loop) - {asyncio.current_task(loop)}
    return threading.active_count() - 1 + len(tasks) + len(list_processes())


def has_more_to_do(loop: Any) -> bool:
    """Whether a process or a thread unknown to `threading` runs, or a timer is set."""
    handles = (each for each in getattr(loop, "_scheduled", ()) if not each.cancelled())
    alarms = (signal.getitimer(kind)[0] for kind in range(3))  # real, virtual and profiling
    threads = sys._current_frames().keys() - {each.ident for each in threading.enumerate()}
    return bool(list_processes() or threads or any(handles) or any(alarms))


def list_working() -> set[object]:
    """Daemon threads are left out, since libraries keep them for ever."""
    return {thread for thread in threading.enumerate() if not thread.daemon} | list_processes()


def outwait(older: set[object]) -> bool:
    """Give what a replay started a moment to end beneath the replay overlay. True if it all has."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while list_working() - older:
        if time.monotonic() > deadline:
            return False
        time.sleep(_LOOK_SECONDS)  # there is no event for the end of another's child
    return True
