"""Sees what a cell takes from outside the process, and what it does there.

Python's audit events tell of processes and of changes to folders. The preloaded library tells of
each file that any code opens or looks at, and of randomness, the clock and connections.
"""

import contextlib
import ctypes
import hashlib
import os
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..protocol import channel
from ..runtime import preload
from ..runtime.importing import after_import
from ..runtime.preload import observer
from ..values.kinds import CELL_MARK, WORKER_FOLDER, members

_EVENTS = frozenset(
    {"open", "os.listdir", "os.scandir", "os.mkdir", "os.remove", "os.rename", "os.rmdir"}
    | {"os.truncate", "os.symlink", "os.link", "os.chmod", "os.system"}
    | {"subprocess.Popen", "os.posix_spawn", "os.fork", "os.forkpty", "socket.connect"}
    | {"socket.sendto", "socket.getaddrinfo", "socket.bind"}
)
# What libraries read for themselves is the same each time.
_CONSTANT = (
    *(prefix + tail for prefix in (sys.prefix, sys.base_prefix) for tail in ("/", "/lib/")),
    *("/usr/", "/etc/", "/sys/", "/proc/", "/var/lib/redoubt/", "/run/redoubt/s", "/dev/null"),
    *("/lib/", "/lib64/", "/var/cache/", "/var/run/", "/tmp/ipykernel_", os.path.expanduser("~/.")),
    WORKER_FOLDER,
)
# The working folder may lie within one of those, as /usr/src/app does.
_FOLDER = os.getcwd() + "/"
_CONSTANT_IN_FOLDER = tuple(each for each in _CONSTANT if not _FOLDER.startswith(each))

_LISTINGS = ("os.listdir", "os.scandir")
_PROCESSES = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "os.forkpty")
_CAUSES = {
    preload.NETWORK: "network",
    preload.ENTROPY: "random",
    preload.CLOCK: "clock",
    preload.OVERFLOW: "volatile",
}
# What an import looks at depends on what has been imported before.
_CODE = (".py", ".pyc", ".so", "__pycache__")
LOCKS = "-shm"  # SQLite's file of them, which its readers write too
ANY_READ = "r*"
_ANYTHING = "w*"
_MAX_ACCESSES = 32
_MAX_WRITTEN = 4

# Each is r, w or a, for reading, writing or appending, and a path or "*".
# "wnetwork" stands for the network, and "wcode" goes with each write to a Python source file.
accesses: set[str] = set()
_cause = ""  # of the audit events so far: the first that no replay can repeat


def _is_import(frame: Any) -> bool:
    while frame and CELL_MARK not in frame.f_code.co_filename:
        if (
            frame.f_code.co_filename.startswith("<frozen importlib")
            or frame.f_code.co_name == "showtraceback"
        ):
            return True
        frame = frame.f_back
    return False


def _name(path: Any) -> str:
    try:
        return os.path.abspath(os.fsdecode(path))
    except Exception:
        return "*"


def _shorten(access: str) -> str:
    """Not while a statement runs, where following links would count as its own doing."""
    if access[1] != "/":
        return access
    try:
        return f"{access[0]}{zlib.crc32(os.fsencode(os.path.realpath(access[1:]))):x}"
    except ValueError:
        return access[0] + "*"


def is_constant(path: str) -> bool:
    return path.startswith(_CONSTANT_IN_FOLDER if path.startswith(_FOLDER) else _CONSTANT)


def _changes_other_paths(event: str, arguments: tuple[Any, ...]) -> bool:
    """Or has a path that counts from a descriptor."""
    if event in ("os.remove", "os.rmdir"):
        return arguments[1] not in (None, -1)
    return event in ("os.symlink", "os.link") or (
        event == "os.rename" and os.path.isdir(arguments[0])
    )


def _is_source(path: Any) -> bool:
    return isinstance(path, (str, bytes, os.PathLike)) and os.fsdecode(path).endswith(".py")


def _describe(event: str, arguments: tuple[Any, ...]) -> list[str]:
    if (
        event in _PROCESSES
        or len(accesses) >= _MAX_ACCESSES
        or _changes_other_paths(event, arguments)
    ):
        return [_ANYTHING]
    if event in _LISTINGS:
        _current.listed.add(_name(arguments[0] or os.curdir))
        return [ANY_READ]
    if event.startswith("socket."):
        return ["wnetwork"]
    if event != "open":
        return ["w" + _name(each) for each in arguments[:2] if type(each) is not int] or [_ANYTHING]
    flags = arguments[2]
    appends = flags & os.O_APPEND and flags & os.O_ACCMODE == os.O_WRONLY
    way = "a" if appends else "w" if flags & os.O_ACCMODE else "r"
    is_code = way != "r" and _is_source(arguments[0])
    return [way + _name(arguments[0]), *(["wcode"] if is_code else [])]


def _observe(event: str, arguments: tuple[Any, ...]) -> None:
    global _cause
    if event not in _EVENTS:
        return
    if event in _PROCESSES:
        channel.end_burst()
    if observer.is_on and not _cause and (event in _PROCESSES or event.startswith("socket.")):
        _cause = "process" if event in _PROCESSES else "network"
    if _ANYTHING in accesses:
        return
    first = arguments[0] if arguments else None
    if event == "open" and type(first) is int:
        return
    is_file = not event.startswith(("subprocess", "os.posix", "os.system"))
    if is_file and type(first) is str and is_constant(first):
        return
    if not _is_import(sys._getframe(1)):
        accesses.update(_describe(event, arguments))


@dataclass(eq=False, repr=False)
class Observation:
    """Of one execution. What its import statements have done is left out."""

    accesses: set[str] = field(default_factory=set)
    files: str = ""  # a digest of those that it has used, each as it was before
    cause: str = ""  # why a replay need not give the same; see kernel/recovery/loss_message.c
    first_unrepeatable: int = sys.maxsize  # the top-level statement
    may_have_opened: bool = False
    has_received: bool = False  # a value from a file that may have to make room
    paths: list[str] = field(default_factory=list)  # of the files that it has used
    listed: set[str] = field(default_factory=set)  # folders, at the end as short as in `accesses`
    filled: set[str] = field(default_factory=set)  # those of the files that it has written
    absent: list[str] = field(default_factory=list)  # the last paths that it has not found
    written: list[str] = field(default_factory=list)  # the last that it has opened for writing
    seeded: set[str] = field(default_factory=set)  # packages whose import has drawn random bytes


_current = Observation()
_first_uses: dict[str, str] = {}


def begin() -> None:
    global _current, _cause
    _current, _cause = Observation(), ""
    accesses.clear()
    _first_uses.clear()


def _take_log() -> None:
    log = ctypes.addressof(observer) + preload.Observer.log.offset
    text = os.fsdecode(ctypes.string_at(log, min(observer.size, preload.LOG_SIZE)))
    for entry in text.split("\0")[:-1]:
        use, _, path = entry.partition(" ")
        path = os.path.normpath(path)
        if path.endswith((*_CODE, LOCKS)) or "/__pycache__/" in path or is_constant(path + "/"):
            continue
        # What it held before does not matter to a file that is emptied or only appended to.
        _first_uses.setdefault(path, use[:1] if use[:1] in "wa" else use)
        way = {"s": "r", "u": "w"}.get(use[:1], use[:1])
        if len(accesses) < _MAX_ACCESSES or way != "r":
            accesses.add(way + _name(path) if len(accesses) < _MAX_ACCESSES else _ANYTHING)
        else:
            accesses.add(ANY_READ)


def note_unrepeatable(cause: str) -> None:
    global _cause
    _cause = _cause or cause


def note_received() -> None:
    _current.has_received = True


def note_refused_call() -> None:
    """The code would have acted outside the sandbox."""
    accesses.add("wnetwork")
    note_unrepeatable("volatile")


def begin_statement() -> int:
    observer.size = observer.seen = 0
    observer.is_on = True
    return len(sys.modules)


def end_statement(index: int, is_import: bool, modules_before: int) -> None:
    global _cause
    observer.is_on = False
    seen = observer.seen
    if not (seen or observer.size or _cause):
        return
    _current.may_have_opened = True
    if is_import:
        new = list(sys.modules)[modules_before:] if seen & preload.ENTROPY else []
        _current.seeded.update(name.partition(".")[0] for name in new)
    else:
        _take_log()
        if seen & (preload.NETWORK | preload.MUTED_WRITE):
            accesses.add("wnetwork" if seen & preload.NETWORK else _ANYTHING)
        cause = _cause or next((cause for bit, cause in _CAUSES.items() if seen & bit), "")
        if cause and not _current.cause:
            _current.cause, _current.first_unrepeatable = cause, index
    _cause = ""


def finish(written: list[str]) -> Observation:
    """`written` are the files that were open before, and have been written."""
    searched = (
        {os.path.abspath(each) for each in sys.path if type(each) is str} if _first_uses else ()
    )
    uses = [item for item in _first_uses.items() if item[0] not in searched]
    if uses:
        _current.files = hashlib.sha256(ascii(sorted(uses)).encode()).hexdigest()[:32]
    _current.absent = [path for path, use in uses if use[1:3] == "-1"][-_MAX_ACCESSES:]
    _current.written = [path for path, use in uses if use[0] in "wau"][-_MAX_WRITTEN:]
    unused = {"r" + _name(path) for path in _first_uses.keys() & searched}
    found = (accesses - unused) | {"w" + _name(path) for path in written}
    _current.paths = [*(each[1:] for each in found if each[1] == "/"), *dict(uses)]
    parents = {os.path.dirname(each[1:]) for each in found if each[:2] in ("w/", "a/")}
    _current.filled = {_shorten("r" + each)[1:] for each in parents}
    _current.listed = {_shorten("r" + each)[1:] for each in sorted(_current.listed)[:_MAX_ACCESSES]}
    _current.accesses = set(map(_shorten, found))
    return _current


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """On the main thread alone, since two that overlap could leave the observer off."""
    if not observer.is_on or threading.current_thread() is not threading.main_thread():
        yield
        return
    observer.is_on = False
    try:
        yield
    finally:
        observer.is_on = True


class _ClockForOutput:
    """Stands for the module `time` where what it gives is only ever shown."""

    def __getattr__(self, name: str) -> Any:
        member = getattr(time, name)
        return unobserved()(member) if name in ("time", "time_ns") else member


def _replace_clock(module: str) -> Callable[[], None]:
    return lambda: members(sys.modules[module]).update(time=_ClockForOutput())


def install() -> None:
    sys.addaudithook(_observe)
    observer.constant = os.fsencode("\0".join([*_CONSTANT, ""]))
    observer.variable = os.fsencode(_FOLDER + "\0")
    for module in ("logging", "IPython.core.magics.execution"):
        after_import(module, _replace_clock(module))
