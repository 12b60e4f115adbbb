"""The worker's descriptors across a copy's sleep.

A copy that kept them would keep a pipe from ending, a port from being freed and a lock from being
released. So each number gets a dead socket, and the heir opens again what can be.
"""

import contextlib
import fcntl
import os
import socket
import stat
from dataclasses import dataclass

from .. import channel, files


def _identify(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


_OUTPUTS = {_identify(os.fstat(fd)) for fd in (channel.STDOUT_FD, channel.STDERR_FD)}


@dataclass(eq=False, repr=False)
class _Descriptor:
    status: os.stat_result
    flags: int
    inheritable: bool
    path: str
    offset: int | None = None
    locked: bool = False

    @property
    def is_named_file(self) -> bool:
        return files.is_named(self.status)

    @property
    def is_connection(self) -> bool:
        mode = self.status.st_mode
        return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or self.path.startswith("/dev/pt")


def _describe(fd: int) -> _Descriptor:
    path = os.readlink(f"/proc/self/fd/{fd}")
    found = _Descriptor(os.fstat(fd), fcntl.fcntl(fd, fcntl.F_GETFL), os.get_inheritable(fd), path)
    with contextlib.suppress(OSError):
        found.offset = os.lseek(fd, 0, os.SEEK_CUR)
    if found.is_named_file:
        with open(f"/proc/self/fdinfo/{fd}", "rb") as details:
            found.locked = b"lock:" in details.read()
    return found


def _is_unchanged(old: os.stat_result, new: os.stat_result) -> bool:
    return (old.st_size, old.st_mtime_ns) == (new.st_size, new.st_mtime_ns)


def _is_same_file(old: os.stat_result, new: os.stat_result) -> bool:
    """A file that has been published is another one, with the same date."""
    return _is_unchanged(old, new) or _identify(old) == _identify(new)


class Descriptors:
    """Made in the worker, before the fork."""

    def __init__(self) -> None:
        self._all: dict[int, _Descriptor] = {}
        for fd in map(int, os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError):
                own = channel.REQUESTS_FD <= fd <= channel.DRAINED_FD
                if not own and _identify(os.fstat(fd)) not in _OUTPUTS:
                    self._all[fd] = _describe(fd)
        self.severed = {fd for fd, each in self._all.items() if each.is_connection}
        self.moved: set[int] = set()
        self._folder = files.current_folder("/")

    def release(self) -> None:
        """In the copy."""
        os.chdir("/")
        # A library's hook may have closed some after the fork.
        for fd in [fd for fd in self._all if not os.path.lexists(f"/proc/self/fd/{fd}")]:
            del self._all[fd]
            self.severed.discard(fd)
        dead, peer = socket.socketpair()
        peer.close()
        with dead:
            for fd, each in self._all.items():
                if each.is_connection or each.is_named_file:
                    os.dup2(dead.fileno(), fd, each.inheritable)

    def find_overtaken(self) -> list[int]:
        """The files that have been written since. What the copy has buffered would garble them."""
        found = []
        for fd, each in self._all.items():
            with contextlib.suppress(OSError):
                writes = each.is_named_file and each.flags & os.O_ACCMODE
                if not writes or _is_unchanged(each.status, now := os.stat(each.path)):
                    continue
                found.append(fd)
                if not each.flags & os.O_APPEND:
                    self.moved.add(fd)
                if each.offset == each.status.st_size:
                    each.offset = now.st_size
        return found

    def count_event_sets(self) -> int:
        return sum(each.path == "anon_inode:[eventpoll]" for each in self._all.values())

    def restore(self, fallback_folder: str) -> None:
        """In the heir. It adds to `severed`."""
        files.enter_folder(self._folder, fallback_folder)
        for fd, each in self._all.items():
            if each.is_named_file and (not self._reopen(fd, each) or each.locked):
                self.severed.add(fd)
            if each.offset is not None:
                with contextlib.suppress(OSError):
                    os.lseek(fd, each.offset, os.SEEK_SET)

    @staticmethod
    def _reopen(fd: int, old: _Descriptor) -> bool:
        try:
            if not _is_same_file(old.status, os.stat(old.path)):
                return False
            new = os.open(old.path, old.flags)
        except OSError:
            return False
        os.dup2(new, fd, old.inheritable)
        os.close(new)
        return True
