"""What the worker and IPython expect of Linux, and Emscripten lacks."""

import errno
import os
import select
import signal
import sys
import time
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

from redoubt_waiting import descriptors


def _add_module(name: str, **members: object) -> None:
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(members)


def _refuse_process(*arguments: object, **options: object) -> NoReturn:
    raise OSError(errno.ENOTSUP, "the back end wasm has no processes")


def refuse_processes() -> None:
    """Emscripten would have Node start a native shell for this one. The other ways fail anyway."""
    vars(os)["system"] = _refuse_process


def find_time_zones() -> None:
    """Pyodide's Python is built without a search path for them."""
    os.environ.setdefault("PYTHONTZPATH", "/usr/share/zoneinfo")


def fit_worker() -> None:
    """Call it with the worker's folder on sys.path."""
    pending = SimpleNamespace(poll=lambda timeout, count: descriptors.hasPendingText())
    vars(select)["epoll"] = SimpleNamespace(fromfd=lambda fd: pending)
    vars(os)["eventfd_read"] = lambda fd: descriptors.awaitDrain()
    vars(signal).update(ITIMER_REAL=0, setitimer=lambda *times: (0.0, 0.0))
    vars(signal)["getitimer"] = signal.setitimer
    vars(time)["thread_time"] = time.perf_counter
    __import__("redoubt_worker.protocol.channel")
    del vars(select)["epoll"]  # or libraries would take it for the real one
    # WebAssembly's memory cannot be shared with init, and the streams can do without.
    _add_module("redoubt_worker.protocol.stdout_shm", StdoutShm=lambda on_text: None)
    # Its /proc shows the open files alone, and it has no locks or shared memory to show.
    open_files = __import__("redoubt_worker.runtime.descriptors").runtime.descriptors
    open_files.list_shared = list
    open_files.Descriptor.list_locks = lambda self: []


def _use_plain_tracebacks(ipython: Any) -> None:
    formatter = ipython.core.ultratb.FormattedTB
    list_parts = formatter.structured_traceback

    def list_trimmed_parts(*arguments: object, **options: object) -> list[str]:
        """Clients join them with newlines, and the plain ones have their own."""
        return [part.removesuffix("\n") for part in list_parts(*arguments, **options)]

    formatter.structured_traceback = list_trimmed_parts
    ipython.InteractiveShell.xmode.default_value = "Plain"


def fit_ipython() -> None:
    """The host's packages were chosen for another Python, most often an older one."""
    _add_module("pexpect", which=_refuse_process, spawn=_refuse_process, TIMEOUT=None, EOF=None)
    # Jedi needs a grammar for this very Python, and IPython has a completer of its own.
    sys.modules["jedi"] = None  # type: ignore[assignment]
    ipython = __import__("IPython")
    # The libraries behind its richer tracebacks cannot read this Python's bytecode.
    if ipython.version_info < (9,):
        _use_plain_tracebacks(ipython)
