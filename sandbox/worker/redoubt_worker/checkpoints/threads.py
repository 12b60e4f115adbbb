"""A fork has only the thread that made it. This says whether it can do without the others."""

import contextlib
import functools
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from .libraries import list_replaceable_threads

# What ends or stills a library's pool until it is next needed, with the arguments for that.
_PAUSES: dict[str, tuple[Any, ...]] = {
    r"lib(gomp|omp|iomp5)[-.]": ("omp_pause_resource_all", 1),
    r"lib.*openblas": ("blas_thread_shutdown_",),
}
# These start their pools anew after a fork, or do the work in the calling thread.
_FORK_SAFE = re.compile(r"libarrow[-.]|lib(omp|iomp5)[-.]|(lib|_)?duckdb[-.]")
_HARMLESS_NAMES = ("jemalloc_bg_thd",)
# From the top of a waiting thread's stack: enough to get past the C and C++ libraries.
_STACK_SIZE = 1024
_PATIENCE_SECONDS = 0.02


def _read(path: str) -> str:
    with open(path, errors="replace") as file:
        return file.read()


def _list_code() -> list[tuple[range, str]]:
    """That of the libraries which are known here."""
    lines = (line for line in _read("/proc/self/maps").splitlines() if " r-xp " in line)
    found = re.findall(
        r"^(\w+)-(\w+) [^/\n]*(/.*(?:omp|arrow|duckdb|openblas).*)", "\n".join(lines), re.M
    )
    return [(range(int(start, 16), int(end, 16)), path) for start, end, path in found]


def _find_pauses(paths: set[str]) -> list[Callable[[], object]]:
    found: list[Callable[[], object]] = []
    for pattern, (name, *arguments) in _PAUSES.items():
        for path in (path for path in paths if re.match(pattern, os.path.basename(path))):
            with contextlib.suppress(ImportError, OSError, AttributeError):
                import ctypes

                function = getattr(ctypes.CDLL(path, os.RTLD_NOLOAD), name)
                found.append(functools.partial(function, *arguments))
    return found


def _list_native() -> set[int]:
    pythons = {thread.native_id for thread in threading.enumerate() if not _is_foreign(thread)}
    return set(map(int, os.listdir("/proc/self/task"))) - pythons - {os.getpid()}


def _is_foreign(thread: threading.Thread) -> bool:
    """Python makes up such an object for a thread that it did not start, and never drops it."""
    return type(thread).__name__ == "_DummyThread"


def _waits_in(thread: int, places: list[range]) -> bool | None:
    """None while it runs. Most native threads have the process's name, so this is all there is."""
    words = _read(f"/proc/self/task/{thread}/syscall").split()
    if len(words) < 3:
        return None
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        stack = os.pread(memory.fileno(), _STACK_SIZE, int(words[-2], 16) & ~7)
    return any(word in place for word in memoryview(stack).cast("P") for place in places)


class Threads:
    """Each method returns what hinders a checkpoint, as a clause, or nothing."""

    def __init__(self) -> None:
        self._code: list[tuple[range, str]] = []
        self._pauses: list[Callable[[], object]] = []
        self._modules = 0  # when that was listed, which takes longer than the fork
        self._suspects: set[int] = set()

    def prepare_fork(self) -> str:
        known = {thread.ident: thread for thread in threading.enumerate()}
        replaceable = list_replaceable_threads()
        for ident in sys._current_frames().keys() - {threading.get_ident()}:
            if (thread := known.get(ident)) not in replaceable:
                return f"the thread {thread.name if thread else ident} is alive"
        if not (native := _list_native()):
            return ""
        if self._suspects or self._modules != len(sys.modules):
            self._code, self._modules = _list_code(), len(sys.modules)
            self._pauses = _find_pauses({path for _, path in self._code})
        if hindrance := self._judge(self._suspects & native):
            return hindrance
        for pause in self._pauses:
            pause()
        return ""

    def check_after_fork(self) -> str:
        """Only now, since some libraries end their own threads for a fork."""
        native = _list_native()
        hindrance = self._judge(native)
        self._suspects = native if hindrance else set()
        return hindrance

    def _judge(self, threads: set[int]) -> str:
        places = [place for place, path in self._code if _FORK_SAFE.match(os.path.basename(path))]
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for thread in sorted(threads):
            name = ""
            try:
                name = _read(f"/proc/self/task/{thread}/comm").strip()
                harmless = name in _HARMLESS_NAMES or _waits_in(thread, places)
                while harmless is None and time.monotonic() < deadline:
                    time.sleep(0.001)  # there is no event for another thread's going to sleep
                    harmless = _waits_in(thread, places)
            except OSError:
                harmless = not os.path.exists(f"/proc/self/task/{thread}")
            if not harmless:
                return f"a library's thread ({name}) is alive"
        return ""
