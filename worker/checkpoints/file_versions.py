"""Copies the files that are open for writing, and shared memory, for one checkpoint.

Each checkpoint has a folder with a file for each block. A block that has not changed since the last
checkpoint is a further link to the same copy. preload/file_versions.c puts them back.
"""

import contextlib
import ctypes
import mmap
import os
import shutil
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass

from ..runtime import background, descriptors, preload
from ..runtime.descriptors import Descriptor, Mapping, stamp_of
from ..runtime.preload import BLOCK_SIZE, FileVersion, SharedMapping
from . import libraries

_FOLDER = "/run/redoubt/versions"  # as in sandbox/policy/spec.h
_DRAFT = f"{_FOLDER}/draft"
# As in sandbox/snapshots/dump_file.h.
_FOR_DUMP = f"{_FOLDER}/0"
_DUMP_FIFO = f"{_FOR_DUMP}/fifo"
# A database opens these only while it needs them, and acts on one that it finds.
_COMPANIONS = ("-journal", "-wal", "-shm", ".wal")
# Dates move in ticks, so a file that is younger can change again and keep its date.
_TICK_NANOSECONDS = 20_000_000
_MS_SYNC = 4


@dataclass(eq=False, repr=False)
class _Copy:
    blocks: str
    stamp: tuple[int, int] | None  # if it is sure to change with the contents


@contextlib.contextmanager
def _reading(path: str, opened: list[Descriptor]) -> Iterator[int]:
    """Closing a second descriptor would drop the locks that the process has on the file."""
    if readable := [each.fd for each in opened if each.flags & os.O_ACCMODE != os.O_WRONLY]:
        yield readable[0]
        return
    if any(lock[0] == "POSIX" for each in opened for lock in each.list_locks()):
        raise OSError("it is locked")
    with open(path, "rb", buffering=0) as file:
        yield file.fileno()


def _holds(path: str, block: bytes) -> bool:
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read(BLOCK_SIZE) == block
    return False


def _copy_block(fd: int, number: int, path: str, old: _Copy | None) -> None:
    block = os.pread(fd, BLOCK_SIZE, number * BLOCK_SIZE)
    if old and _holds(f"{old.blocks}{number}", block):
        os.link(f"{old.blocks}{number}", path)
        return
    with open(path, "wb") as file:
        # This makes a reflink where the file system has them, and fails from one to another.
        start, size = ctypes.c_int64(number * BLOCK_SIZE), ctypes.c_size_t(len(block))
        copied = preload.library.copy_file_range(
            fd, ctypes.byref(start), file.fileno(), None, size, 0
        )
        file.write(block[max(copied, 0) :])


def _remove_unused() -> None:
    for name in os.listdir(_FOLDER):
        if not background.is_fork(name):
            shutil.rmtree(f"{_FOLDER}/{name}", ignore_errors=True)


def _is_unnamed(path: str) -> bool:
    return path.startswith("/proc/")


def _name_unnamed(opened: dict[str, list[Descriptor]], shared: list[Mapping]) -> set[str]:
    """A dump takes no descriptor along. Returns the unnamed files, whose mappings it renames."""
    inodes = {
        each[0].status.st_ino: path
        for path, each in opened.items()
        if each[0].path.startswith("/")
        and not each[0].is_named
        and stat.S_ISREG(each[0].status.st_mode)
    }
    loose = []
    for each in shared:
        if not each.is_named and each.inode in inodes:
            each.path = inodes[each.inode]
        elif not each.is_named:
            loose.append(each)
    if len({each.inode for each in loose if each.protection & mmap.PROT_WRITE}) < len(loose):
        raise OSError("memory is mapped from a file that is gone")
    return set(inodes.values())


def _is_only_read(mapping: Mapping, written: set[str]) -> bool:
    return mapping.is_named and mapping.path not in written


def _map_again(mapping: Mapping) -> SharedMapping:
    file = FileVersion(os.fsencode(mapping.path), state=preload.DATED)
    return SharedMapping(
        mapping.start, mapping.size, mapping.offset, mapping.protection, file=ctypes.pointer(file)
    )


def _lose_unfinished(versions: "ctypes.Array[FileVersion]") -> None:
    """A fork gets a database with its journal rolled back, which only a copy could undo."""
    sizes = {each.path: each.size for each in versions}
    for each in versions:
        if each.state == preload.DATED and sizes.get(each.path + b"-journal", 0) > 0:
            each.state = preload.LOST


class FileVersions:
    def __init__(self, for_dump: bool = False) -> None:
        """A dump's copies are made by preload/file_versions.c, while the threads stand still."""
        self._for_dump = for_dump
        self._newest: dict[str, _Copy] = {}
        self._drafted: dict[str, _Copy] = {}
        self._room = 0

    def plan(self, room: int, real_folders: tuple[str, ...]) -> preload.Checkpoint:
        """`room` is how much may be copied. What lies in `real_folders` is never written."""
        opened: dict[str, list[Descriptor]] = {}
        for each in descriptors.list_open():
            path = each.path if each.is_named else f"/proc/self/fd/{each.fd}"
            opened.setdefault(path, []).append(each)
        written = {path for path, each in opened.items() if any(d.writes_file for d in each)}
        named = {path: opened[path][0].status for path in written if not _is_unnamed(path)}
        shared = descriptors.list_shared()
        if self._for_dump:
            written |= _name_unnamed(opened, shared)
        writable = [each for each in shared if each.protection & mmap.PROT_WRITE]
        written |= {each.path for each in writable if each.is_named}
        written |= {p + end for p in written if not _is_unnamed(p) for end in _COMPANIONS}
        written.update(*(paths for _, paths in libraries.list_closed_databases()))
        self._room, self._drafted = room, {}
        shutil.rmtree(_DRAFT, ignore_errors=True)
        paths = sorted(
            written, key=lambda path: opened[path][0].status.st_size if path in opened else 0
        )
        versions = (FileVersion * len(paths))()
        for index, path in enumerate(paths):
            inodes = {each.status.st_ino for each in opened.get(path, ())}
            mapped = [each for each in writable if each.path == path or each.inode in inodes]
            versions[index] = self._copy(path, index, opened.get(path, []), mapped)
            if known := named.get(path):
                versions[index].device, versions[index].inode = known.st_dev, known.st_ino
            if versions[index].state == preload.COPIED and path.startswith(real_folders):
                versions[index].state = preload.COMPARED
            writable = [each for each in writable if each not in mapped]
        mappings = [self._copy_memory(each) for each in writable] + [
            SharedMapping(
                each.start,
                each.size,
                each.offset,
                each.protection,
                file=ctypes.pointer(versions[paths.index(each.path)]),
            )
            for each in shared
            if each.path in written
        ]
        if self._for_dump:
            mappings += [_map_again(each) for each in shared if _is_only_read(each, written)]
            _lose_unfinished(versions)
        table = (SharedMapping * len(mappings))(*mappings)
        return preload.Checkpoint(versions, len(versions), table, len(table), _FOLDER.encode())

    def _copy(
        self, path: str, index: int, opened: list[Descriptor], mapped: list[Mapping]
    ) -> FileVersion:
        try:
            status = os.stat(path)
        except OSError:
            return FileVersion(os.fsencode(path), size=-1, state=preload.COPIED)
        is_racy = bool(mapped) or time.time_ns() - status.st_mtime_ns < _TICK_NANOSECONDS
        version = FileVersion(os.fsencode(path), *stamp_of(status), status.st_mode & 0o777)
        version.state, version.is_racy = preload.DATED, is_racy
        with contextlib.suppress(OSError):
            if stat.S_ISREG(status.st_mode) and status.st_size <= self._room:
                if not self._for_dump:
                    self._copy_blocks(path, f"{_DRAFT}/{index}-", status, opened)
                self._drafted[path] = _Copy(f"{index}-", None if is_racy else stamp_of(status))
                self._room -= status.st_size
                version.state = preload.COPIED
                return version
        for each in mapped:  # a write to a mapping sets the date only if the page was clean
            preload.library.msync(ctypes.c_void_p(each.start), ctypes.c_size_t(each.size), _MS_SYNC)
        return version

    def _copy_blocks(
        self, path: str, blocks: str, status: os.stat_result, opened: list[Descriptor]
    ) -> None:
        old, numbers = self._newest.get(path), range(-(-status.st_size // BLOCK_SIZE))
        os.makedirs(_DRAFT, exist_ok=True)
        if old and old.stamp == stamp_of(status) and os.path.exists(f"{old.blocks}0"):
            for number in numbers:
                os.link(f"{old.blocks}{number}", f"{blocks}{number}")
        elif numbers:
            with _reading(path, opened) as fd:
                for number in numbers:
                    _copy_block(fd, number, f"{blocks}{number}", old)

    def _copy_memory(self, mapping: Mapping) -> SharedMapping:
        found = SharedMapping(mapping.start, mapping.size)
        if mapping.size <= self._room:
            with contextlib.suppress(OSError), open("/proc/self/mem", "rb") as memory:
                memory.seek(mapping.start)
                found.contents = memory.read(mapping.size)
                self._room -= mapping.size
        return found

    @contextlib.contextmanager
    def offer_to_forks(self) -> Iterator[str]:
        """Makes the folder from which the launcher takes the copies. Yields the dump's FIFO."""
        try:
            shutil.rmtree(_FOR_DUMP, ignore_errors=True)
            os.mkdir(_FOR_DUMP)
            os.mkfifo(_DUMP_FIFO)
            yield _DUMP_FIFO
        finally:
            shutil.rmtree(_FOR_DUMP, ignore_errors=True)

    def keep(self, pid: int) -> None:
        """In the worker, once that checkpoint has been taken with the last plan."""
        with contextlib.suppress(OSError):
            if self._drafted:
                shutil.rmtree(f"{_FOLDER}/{pid}", ignore_errors=True)
                os.rename(_DRAFT, f"{_FOLDER}/{pid}")
            _remove_unused()
        self._newest = {
            path: _Copy(f"{_FOLDER}/{pid}/{copy.blocks}", copy.stamp)
            for path, copy in self._drafted.items()
        }
