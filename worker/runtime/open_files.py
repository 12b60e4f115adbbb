"""Carries the current folder and open files across a move of the replay overlay.

A replay works on throw-away copies of the session's files. What it leaves open must afterwards be
the real files, or later writes would vanish. But a handle that has left its copy with other
contents than the real file has does not fit that file, and is lost.
"""

import contextlib
import ctypes
import fcntl
import io
import mmap
import os
import stat
from collections.abc import Iterable
from typing import Any

from . import descriptors, preload
from .descriptors import Descriptor, Mapping, stamp_of

_WRITERS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
_MAP_FIXED = 0x10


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


def reenter_folder() -> None:
    with contextlib.suppress(OSError):
        os.chdir(os.getcwd())


def _have_same_contents(one: str, other: str) -> bool:
    with open(one, "rb") as first, open(other, "rb") as second:
        while (block := first.read(preload.BLOCK_SIZE)) == second.read(preload.BLOCK_SIZE):
            if not block:
                return True
    return False


def _fits(copy: Descriptor) -> bool:
    real = os.stat(copy.path)
    if copy.only_appends or stat.S_ISDIR(real.st_mode):
        return True
    if not copy.writes_file and stamp_of(real) == stamp_of(copy.status):
        return True
    return real.st_size == copy.status.st_size and _have_same_contents(
        f"/proc/self/fd/{copy.fd}", copy.path
    )


def _lock(fd: int, kind: str, _: str, access: str, *rest: str) -> None:
    how = (fcntl.LOCK_EX if access == "WRITE" else fcntl.LOCK_SH) | fcntl.LOCK_NB
    start, end = rest[-2:]
    if kind == "FLOCK":
        fcntl.flock(fd, how)
    else:
        fcntl.lockf(fd, how, 0 if end == "EOF" else int(end) - int(start) + 1, int(start))


def _map_again(mapping: Mapping, fd: int) -> None:
    call = preload.library["mmap"]
    call.restype = ctypes.c_void_p
    place = ctypes.c_void_p(mapping.start), ctypes.c_size_t(mapping.size)
    flags, offset = mmap.MAP_SHARED | _MAP_FIXED, ctypes.c_int64(mapping.offset)
    if call(*place, mapping.protection, flags, fd, offset) != mapping.start:
        raise OSError("the file cannot be mapped")


def _connect(copy: Descriptor) -> None:
    real = os.open(copy.path, copy.flags | os.O_NONBLOCK)
    try:
        os.lseek(real, os.lseek(copy.fd, 0, os.SEEK_CUR), os.SEEK_SET)
        os.dup2(real, copy.fd, inheritable=os.get_inheritable(copy.fd))
    finally:
        os.close(real)


class OpenFiles:
    """Made once the replay overlay is up. Files that are open then are real, and so are muted."""

    def __init__(self) -> None:
        older = descriptors.list_open()
        self._older = {(each.fd, each.status.st_ino) for each in older}
        self._older_mappings = {(each.start, each.inode) for each in descriptors.list_shared()}
        self._muted = [each.fd for each in older if each.writes_file and each.fd < preload.MAX_FD]
        self._copies: list[tuple[Descriptor, list[list[str]]]] = []
        self._mappings: list[Mapping] = []
        self._folder = "."
        for fd in self._muted:
            preload.observer.muted[fd] = True
        reenter_folder()

    def list_new(self) -> list[Descriptor]:
        found = descriptors.list_open()
        return [each for each in found if (each.fd, each.status.st_ino) not in self._older]

    def detach(self) -> None:
        """While the replay overlay is still up, when paths can be read off the descriptors."""
        self._folder = current_folder(".")
        self._copies = [(each, each.list_locks()) for each in self.list_new() if each.is_named]
        self._mappings = [
            each
            for each in descriptors.list_shared()
            if each.is_named and (each.start, each.inode) not in self._older_mappings
        ]
        for fd in self._muted:
            preload.observer.muted[fd] = False

    def connect(self, fallback_folder: str) -> set[int]:
        """After it has come down. Returns the descriptors that stay with their copies."""
        for folder in (fallback_folder, self._folder):
            with contextlib.suppress(OSError):
                os.chdir(folder)
        unfit = {copy.fd for copy, _ in self._copies}
        connected = []
        for copy, locks in self._copies:
            with contextlib.suppress(OSError):
                if _fits(copy):
                    _connect(copy)
                    connected.append((copy, locks))
        # Last, since closing any descriptor of a file drops the locks on its ranges.
        for copy, locks in connected:
            with contextlib.suppress(OSError):
                for lock in locks:
                    _lock(copy.fd, *lock)
                for mapping in self._mappings:
                    if mapping.path == copy.path and copy.writes_file:
                        _map_again(mapping, copy.fd)
                unfit.discard(copy.fd)
        return unfit
