"""Notices a cell touching files, processes or the network, through Python's audit events."""

import sys
from typing import Any

_EVENTS = frozenset(
    {"open", "os.listdir", "os.scandir", "os.mkdir", "os.remove", "os.rename", "os.rmdir"}
    | {"os.truncate", "os.symlink", "os.link", "os.chmod", "sqlite3.connect", "os.system"}
    | {"subprocess.Popen", "os.posix_spawn", "os.fork", "os.forkpty", "socket.connect"}
    | {"socket.sendto", "socket.getaddrinfo", "socket.bind", "sqlite3.connect/handle"}
)
# What libraries read for themselves is the same each time.
_CONSTANT = (sys.prefix, sys.base_prefix, "/usr/", "/etc/", "/sys/", "/proc/", "/.redoubt")
_CONSTANT_TOO = ("/var/lib/redoubt/", "/dev/null", ":memory:")

touched = False
# While it is a list, it gets each SQLite connection that is made.
connections: list[Any] | None = None


def _is_import(frame: Any) -> bool:
    while frame and "ipykernel_" not in frame.f_code.co_filename:
        if (
            frame.f_code.co_filename.startswith("<frozen importlib")
            or frame.f_code.co_name == "showtraceback"
        ):
            return True
        frame = frame.f_back
    return False


def _observe(event: str, arguments: tuple[Any, ...]) -> None:
    global touched
    if event not in _EVENTS:
        return
    if event == "sqlite3.connect/handle":
        if connections is not None:
            connections.append(arguments[0])
        return
    if touched:
        return
    first = arguments[0] if arguments else None
    if event == "open" and type(first) is int:
        return
    is_file = not event.startswith(("subprocess", "os.posix", "os.system"))
    if is_file and type(first) is str and first.startswith(_CONSTANT + _CONSTANT_TOO):
        return
    touched = not _is_import(sys._getframe(1))


def install() -> None:
    sys.addaudithook(_observe)
