"""The worker's open files and shared memory, as /proc shows them."""

import contextlib
import fcntl
import mmap
import os
import re
import stat
from dataclasses import dataclass

from redoubt_protocol import Child

_MAPPING = re.compile(rb"^(\w+)-(\w+) .(.).s (\w+) \S+ (\d+) *(.*)", re.M)
_IS_SHARED = re.compile(rb"s [0-9a-f]{8}")
_OWN = "/memfd:stdout"


@dataclass(eq=False, repr=False)
class Descriptor:
    fd: int
    path: str
    status: os.stat_result
    flags: int

    @property
    def is_named(self) -> bool:
        """Whether it is a file or a folder that can be opened again by its path."""
        mode = self.status.st_mode
        return (stat.S_ISREG(mode) or stat.S_ISDIR(mode)) and self.status.st_nlink > 0

    @property
    def writes_file(self) -> bool:
        return stat.S_ISREG(self.status.st_mode) and bool(self.flags & os.O_ACCMODE)

    @property
    def only_appends(self) -> bool:
        return self.flags & (os.O_ACCMODE | os.O_APPEND) == os.O_WRONLY | os.O_APPEND

    def list_locks(self) -> list[list[str]]:
        """The words of each, as in /proc/locks."""
        with open(f"/proc/self/fdinfo/{self.fd}") as details:
            return [line.split()[2:] for line in details if line.startswith("lock:")]


@dataclass(eq=False, repr=False)
class Mapping:
    start: int
    size: int
    offset: int
    protection: int
    inode: int
    path: str

    @property
    def is_named(self) -> bool:
        return self.path.startswith("/") and not self.path.endswith(" (deleted)")


def stamp_of(status: os.stat_result) -> tuple[int, int]:
    """Without the date's last bit, which the launcher flips when it publishes a file."""
    return status.st_size, status.st_mtime_ns | 1


def list_open() -> list[Descriptor]:
    found = []
    for fd in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            path = os.readlink(f"/proc/self/fd/{fd}")
            if not Child.REQUESTS <= fd <= Child.DRAINED and not path.startswith(_OWN):
                found.append(Descriptor(fd, path, os.fstat(fd), fcntl.fcntl(fd, fcntl.F_GETFL)))
    return found


def list_shared() -> list[Mapping]:
    with open("/proc/self/maps", "rb") as maps:
        text = maps.read()
    starts = (text.rfind(b"\n", 0, each.start()) + 1 for each in _IS_SHARED.finditer(text))
    found = [match.groups() for start in starts if (match := _MAPPING.match(text, start))]
    return [
        Mapping(
            int(start, 16),
            int(end, 16) - int(start, 16),
            int(offset, 16),
            mmap.PROT_READ | (mmap.PROT_WRITE if writes == b"w" else 0),
            int(inode),
            os.fsdecode(path),
        )
        for start, end, writes, offset, inode, path in found
        if not os.fsdecode(path).startswith(_OWN)
    ]
