"""Forks that cells do not notice: each is init's child, not the worker's."""

import contextlib
import ctypes
import errno
import gc
import os
import pickle
import select
import signal
import sys
from collections.abc import Callable, Iterator
from typing import NoReturn, TypeVar

from ..protocol import channel
from . import preload
from .warning_filter import ignoring_warnings

T = TypeVar("T")

# As in sandbox/init/init.h.
FORK_NAME = b"redoubt-copy"
# One that takes longer may be waiting for a thread that it does not have.
_SAVER_SECONDS = 100
_PIDFD_OPEN = 434
NO_LIBRARY = "this Python cannot load a shared library"
_REASONS = {
    errno.ENOTSUP: "a thread is alive, and threads are kept only on x86-64 with glibc",
    errno.ETIMEDOUT: "a thread could not be stopped",
    errno.EBUSY: "a thread has changed the shared memory meanwhile",
    errno.EAGAIN: "no further process can be started",
}

is_saver = False


def _check(result: int) -> int:
    if result < 0:
        raise OSError(_REASONS.get(-result) or f"forking failed: {os.strerror(-result)}")
    return result


def _set_name(name: bytes) -> None:
    with contextlib.suppress(OSError), open("/proc/self/comm", "wb", buffering=0) as file:
        file.write(name)


@contextlib.contextmanager
def _stillness() -> Iterator[None]:
    """For all of a fork's life: it runs no handler and no finalizer of the user's."""
    if not preload.library:
        raise OSError(NO_LIBRARY)
    with open("/proc/self/comm", "rb") as file:
        name = file.read().rstrip(b"\n")
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    collecting = gc.isenabled()
    gc.disable()
    # The worker has the name too for now, so that no fork is ever taken for a cell's memory.
    _set_name(FORK_NAME)
    channel.copying = True
    try:
        yield
    finally:
        channel.copying = False
        _set_name(name)
        if collecting:
            gc.enable()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def take_checkpoint(plan: preload.Checkpoint) -> int:
    """Returns its pid, and 0 in each worker that is restored from it."""
    with _stillness():
        if pid := _check(preload.library.redoubt_fork_checkpoint(ctypes.byref(plan))):
            channel.announce_fork(pid)
        else:
            channel.take_over()
    return pid


def write_dump(plan: preload.Checkpoint, fifo: str) -> bool:
    """Returns False in each worker that starts from it."""
    with _stillness():
        channel.end_burst()
        if _check(preload.library.redoubt_dump(ctypes.byref(plan), os.fsencode(fifo))):
            return True
        channel.take_over()
    return False


def _work_and_end(work: Callable[[], object]) -> NoReturn:
    global is_saver
    try:
        is_saver = True
        with open(os.devnull, "w") as nowhere:
            sys.stdout = sys.stderr = nowhere
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
            signal.alarm(_SAVER_SECONDS)
            work()
    finally:
        os._exit(0)


def start_saver(work: Callable[[], object], with_native_threads: bool) -> int:
    """Runs `work` in a fork. Python's other threads stay behind, so that they repeat nothing."""
    with _stillness(), ignoring_warnings():
        library = preload.library
        # They may be waiting for the GIL, and only these hooks make Python forget them.
        has_threads = len(sys._current_frames()) > 1
        if has_threads:
            library.PyOS_BeforeFork()
        pid: int = library.redoubt_fork_saver(with_native_threads)
        if has_threads:
            (library.PyOS_AfterFork_Parent if pid else library.PyOS_AfterFork_Child)()
        if not pid:
            _work_and_end(work)
    return _check(pid)


def compute_apart(work: Callable[[], T], with_native_threads: bool) -> T:
    """Waits for a saver's result, so that `work` leaves no trace. Raises OSError without one."""
    if not preload.library:
        raise OSError(NO_LIBRARY)
    # A file in memory, since a fork loses its pipes. conda's Python lacks both of these calls.
    with open(_check(preload.library.memfd_create(b"result", 0)), "w+b", buffering=0) as result:
        pid = start_saver(lambda: result.write(pickle.dumps(work())), with_native_threads)
        if (process := preload.library.syscall(_PIDFD_OPEN, pid, 0)) >= 0:
            poller = select.poll()
            poller.register(process, select.POLLIN)
            poller.poll()
            os.close(process)
        result.seek(0)
        if not (data := result.read()):
            raise OSError("the fork did not answer")
    found: T = pickle.loads(data)
    return found
