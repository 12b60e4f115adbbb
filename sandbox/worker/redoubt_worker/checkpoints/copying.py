"""Forks that cells do not notice: each is init's child, not the worker's."""

import contextlib
import functools
import gc
import os
import random
import select
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any

from .. import channel
from ..quiet import ignoring_warnings

# As in sandbox/init/init.h.
COPY_NAME = b"redoubt-copy"
_WAKE = signal.SIGURG
_PATIENCE_MILLISECONDS = 10_000
_CLONE = {"x86_64": 56, "aarch64": 220}
_CLONE_PARENT = 0x8000


@functools.cache
def _find_c_library() -> Any:
    """Calls through it keep the GIL."""
    try:
        import ctypes
    except ImportError:
        return None
    return ctypes.PyDLL(None)


def _check(pid: int) -> int:
    if pid < 0:
        raise OSError("no further process can be started")
    return pid


def _fork() -> int:
    """The C library's runs none of Python's hooks, but would leave other threads' locks held."""
    if len(sys._current_frames()) == 1 and (library := _find_c_library()):
        return _check(library.fork())
    draws = random.getstate()
    with ignoring_warnings():
        pid = os.fork()
    if not pid:
        random.setstate(draws)
    return pid


def give_back_free_memory() -> None:
    """A copy would hold on to it, and to use it again would then mean copying it page by page."""
    if trim := getattr(_find_c_library(), "malloc_trim", None):
        trim(None)


def set_own(setting: str, value: bytes) -> None:
    with contextlib.suppress(OSError), open(f"/proc/self/{setting}", "wb", buffering=0) as file:
        file.write(value)


def _hide_childs_end() -> None:
    if signal.sigtimedwait([signal.SIGCHLD], 0):
        with contextlib.suppress(ChildProcessError):
            if os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                signal.raise_signal(signal.SIGCHLD)


@contextlib.contextmanager
def stillness() -> Iterator[None]:
    """For all of a copy's life: it runs no handler and no finalizer of the user's."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    collecting = gc.isenabled()
    gc.disable()
    with open("/proc/self/comm", "rb") as file:
        name = file.read().rstrip(b"\n")
    # The worker has the name too for now, so that no fork is ever taken for a cell's memory.
    set_own("comm", COPY_NAME)
    channel.copying = True
    try:
        yield
    finally:
        channel.copying = False
        set_own("comm", name)
        if collecting:
            gc.enable()
        _hide_childs_end()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _reap(pid: int) -> None:
    with contextlib.suppress(ChildProcessError):  # it is none, or SIGCHLD is ignored
        os.waitpid(pid, 0)


def _fork_beside() -> int | None:
    """In one step, which runs no library's hooks at all, and so is only for a lone thread."""
    number, library = _CLONE.get(os.uname().machine), _find_c_library()
    if not number or not library or len(os.listdir("/proc/self/task")) > 1 or sys.maxsize < 1 << 32:
        return None
    return _check(library.syscall(number, _CLONE_PARENT | signal.SIGCHLD, None, None, None, None))


def _become_copy(prepare: Callable[[], None], report: int, is_middle: bool) -> None:
    try:
        os.setsid()
        prepare()
        if is_middle and _fork():
            os._exit(0)
        os.write(report, b"%d" % os.getpid())
    except BaseException:
        os.write(report, b"0")
        os._exit(1)


def split(prepare: Callable[[], None]) -> int:
    """Returns the copy's pid, and 0 in the copy, which has run `prepare` by then."""
    reader, writer = os.pipe()
    try:
        beside = _fork_beside()
        # Else by way of a child, whose own child falls to init when it ends.
        first = _fork() if beside is None else beside
        if not first:
            _become_copy(prepare, writer, beside is None)
            return 0
        poller = select.poll()
        poller.register(reader, select.POLLIN)
        pid = int(os.read(reader, 20)) if poller.poll(_PATIENCE_MILLISECONDS) else 0
        if not pid:
            os.kill(first, signal.SIGKILL)
        _reap(first)
    finally:
        os.close(reader)
        os.close(writer)
    if not pid:
        raise OSError("the fork did not answer")
    channel.announce_copy(pid)
    return pid


def park() -> None:
    """Returns in a new fork each time that init asks for one, and never in this process."""
    try:
        while True:
            if signal.sigwaitinfo([_WAKE]).si_pid != 1:
                continue
            if middle := _fork():
                _reap(middle)
            elif _fork():
                os._exit(0)
            else:
                os.setsid()  # an interrupt goes to the group that has the worker's pid
                return
    except BaseException:
        os._exit(1)
