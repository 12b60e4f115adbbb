"""Carries the current folder and open files across a move of the shield.

A replay works on throw-away copies of the session's files. What it leaves open must afterwards be
the real files, or later writes would vanish.
"""

import contextlib
import fcntl
import io
import os
import stat
from collections.abc import Iterable
from typing import Any

from . import channel

_WRITERS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def flush_appends(values: Iterable[Any]) -> None:
    """Text left in a buffer could be appended by a fatal cell, and once more after the replay."""
    for file in [value for value in values if type(value) in _WRITERS]:
        with contextlib.suppress(Exception):  # as from the fileno() of a closed gzip file
            if fcntl.fcntl(file, fcntl.F_GETFL) & os.O_APPEND:
                file.flush()


def current_folder(default: str) -> str:
    try:
        return os.getcwd()
    except OSError:  # it has been deleted
        return default


def enter_folder(folder: str, fallback: str) -> None:
    for each in (fallback, folder):
        with contextlib.suppress(OSError):
            os.chdir(each)


def reenter_folder() -> None:
    with contextlib.suppress(OSError):
        os.chdir(os.getcwd())


def is_named(status: os.stat_result) -> bool:
    """Whether it is a file or a folder that can be opened again by a path."""
    return (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)) and status.st_nlink > 0


def list_open() -> set[tuple[int, int]]:
    found = set()
    for fd in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            found.add((fd, os.fstat(fd).st_ino))
    return found


class OpenFiles:
    """Made while the shield is still up, when paths can be read off the descriptors."""

    def __init__(self, older: set[tuple[int, int]]) -> None:
        self._paths: dict[int, str] = {}
        self._folder = current_folder(".")
        for fd in map(int, os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError):
                status = os.fstat(fd)
                new = (fd, status.st_ino) not in older
                if fd > channel.DRAINED_FD and is_named(status) and new:
                    self._paths[fd] = os.readlink(f"/proc/self/fd/{fd}")

    def reopen(self, fallback_folder: str) -> None:
        """A file that only the replay made stays as it is: its name comes back as different."""
        enter_folder(self._folder, fallback_folder)
        for fd, path in self._paths.items():
            with contextlib.suppress(OSError):
                real = os.open(path, fcntl.fcntl(fd, fcntl.F_GETFL) | os.O_NONBLOCK)
                try:
                    os.lseek(real, os.lseek(fd, 0, os.SEEK_CUR), os.SEEK_SET)
                    os.dup2(real, fd, inheritable=os.get_inheritable(fd))
                finally:
                    os.close(real)
