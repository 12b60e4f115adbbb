"""The threads, tasks and processes that cells leave running."""

import asyncio
import contextlib
import os
import threading
import time

_PATIENCE_SECONDS = 2.0
_LOOK_SECONDS = 0.01


def _count_processes() -> int:
    count = 0
    for name in os.listdir("/proc"):
        if name.isdigit() and int(name) not in (1, os.getpid()):
            with contextlib.suppress(OSError), open(f"/proc/{name}/stat", "rb") as status:
                count += not status.read().rpartition(b") ")[2].startswith(b"Z")
    return count


def count(loop: asyncio.AbstractEventLoop) -> int:
    tasks = asyncio.all_tasks(loop) - {asyncio.current_task(loop)}
    return threading.active_count() - 1 + len(tasks) + _count_processes()


def _is_working() -> bool:
    """Daemon threads are left out, since libraries keep them for ever."""
    main = threading.main_thread()
    threads = (thread for thread in threading.enumerate() if thread is not main)
    return any(not thread.daemon for thread in threads) or _count_processes() > 0


def outwait() -> bool:
    """Give what a replay started a moment to end beneath the shield. True if it all has."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while _is_working():
        if time.monotonic() > deadline:
            return False
        time.sleep(_LOOK_SECONDS)  # there is no event for the end of another's child
    return True
