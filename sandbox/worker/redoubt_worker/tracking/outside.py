"""Notices a cell touching files, processes or the network, through Python's audit events."""

import os
import sys
import zlib
from typing import Any

from .. import channel
from .kinds import CELL_MARK, WORKER_FOLDER

_EVENTS = frozenset(
    {"open", "os.listdir", "os.scandir", "os.mkdir", "os.remove", "os.rename", "os.rmdir"}
    | {"os.truncate", "os.symlink", "os.link", "os.chmod", "sqlite3.connect", "os.system"}
    | {"subprocess.Popen", "os.posix_spawn", "os.fork", "os.forkpty", "socket.connect"}
    | {"socket.sendto", "socket.getaddrinfo", "socket.bind", "sqlite3.connect/handle"}
)
# What libraries read for themselves is the same each time.
_CONSTANT = (
    *(prefix + tail for prefix in (sys.prefix, sys.base_prefix) for tail in ("/", "/lib/")),
    *("/usr/", "/etc/", "/sys/", "/proc/", "/var/lib/redoubt/", "/dev/null", ":memory:"),
    WORKER_FOLDER,
)
# The working folder may lie within one of those, as /usr/src/app does.
_FOLDER = os.getcwd() + "/"
_CONSTANT_IN_FOLDER = tuple(each for each in _CONSTANT if not _FOLDER.startswith(each))

_LISTINGS = ("os.listdir", "os.scandir")
_PROCESSES = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "os.forkpty")
ANY_READ = "r*"
_ANYTHING = "w*"
_MAX_ACCESSES = 32

# Each is r, w or a, for reading, writing or appending, and a checksum of the place or "*".
# "wnetwork" stands for the network, and "wcode" goes with each write to a Python source file.
accesses: set[str] = set()
# While it is a list, it gets each SQLite connection that is made.
connections: list[Any] | None = None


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
        return f"{zlib.crc32(os.fsencode(os.path.realpath(path))):x}"
    except Exception:
        return "*"


def _is_constant(path: str) -> bool:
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
    if event not in _EVENTS:
        return
    if event == "sqlite3.connect/handle":
        if connections is not None:
            connections.append(arguments[0])
        return
    if event in _PROCESSES:
        channel.end_burst()
    if _ANYTHING in accesses:
        return
    first = arguments[0] if arguments else None
    if event == "open" and type(first) is int:
        return
    is_file = not event.startswith(("subprocess", "os.posix", "os.system"))
    if is_file and type(first) is str and _is_constant(first):
        return
    if not _is_import(sys._getframe(1)):
        accesses.update(_describe(event, arguments))


def has_file(connection: Any) -> bool:
    """For SQLite's. It raises an error if the connection is closed."""
    return bool(connection.execute("pragma database_list").fetchone()[2])


def install() -> None:
    sys.addaudithook(_observe)
