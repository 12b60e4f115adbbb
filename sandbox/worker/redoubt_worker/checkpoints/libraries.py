"""What some libraries keep of threads and processes, which an heir has to start without."""

import contextlib
import sys
import threading
from typing import Any

from ..tracking.kinds import loaded, members, package_of

_LOKY = ("joblib.externals.loky", "loky")

# Their finalizers would wait for what is gone.
_discarded: list[Any] = []


def list_replaceable_threads() -> list[Any]:
    threads = [each for each in threading.enumerate() if package_of(type(each)) == "tqdm"]
    for package in _LOKY:
        executor = loaded(f"{package}.reusable_executor", "_executor")
        with contextlib.suppress(AttributeError):
            if not executor._pending_work_items:
                threads += executor._executor_manager_thread, executor._call_queue._thread
    return [thread for thread in threads if thread]


def _forget_loky(package: str) -> None:
    if executor := loaded(f"{package}.reusable_executor", "_executor"):
        _discarded.append(executor)
        members(sys.modules[f"{package}.reusable_executor"])["_executor"] = None
        loaded(f"{package}.process_executor", "_threads_wakeups").clear()


def _forget_tqdms_lock() -> None:
    """It is in shared memory, and the dead worker may have held it."""
    lock = getattr(loaded("tqdm.std", "tqdm"), "_lock", None)
    shared = getattr(type(lock), "mp_lock", None)
    if lock and shared in getattr(lock, "locks", ()):
        lock.locks.remove(shared)
        delattr(type(lock), "mp_lock")


def forget_helpers() -> None:
    for package in _LOKY:
        _forget_loky(package)
    for package in ("multiprocessing", *(f"{each}.backend" for each in _LOKY)):
        if tracker := loaded(f"{package}.resource_tracker", "_resource_tracker"):
            tracker._fd = tracker._pid = None
    if server := loaded("multiprocessing.forkserver", "_forkserver"):
        server._forkserver_pid = server._forkserver_alive_fd = server._forkserver_address = None
    if children := loaded("multiprocessing.process", "_children"):
        _discarded.extend(children)
        children.clear()
    _forget_tqdms_lock()
