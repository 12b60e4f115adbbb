"""The files of saved values, which the kernel keeps beside the journal."""

import contextlib
import fcntl
import io
import os
import sys
from collections.abc import Callable, Iterator
from typing import IO

_FOLDER = "/run/redoubt/saved"
_UNCOUNTED = sys.maxsize // 2
_written_since_count = _UNCOUNTED


def _make_room(wanted: int, limit: int) -> None:
    """The oldest go first. Whoever needs one of them replays instead."""
    files = sorted((e.stat().st_mtime_ns, e.stat().st_size, e.path) for e in os.scandir(_FOLDER))
    used = sum(size for _, size, _ in files)
    for _, size, path in files:
        if used + wanted > limit:
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)
            used -= size


@contextlib.contextmanager
def _lock(how: int) -> Iterator[None]:
    # Not the folder itself, which is another one beneath the shield.
    folder = os.open("/proc", os.O_RDONLY)
    try:
        fcntl.flock(folder, how)
        yield
    finally:
        os.close(folder)


def pledge() -> contextlib.AbstractContextManager[None]:
    """A fork that is made in this block is going to write, and `reading` waits for its end."""
    global _written_since_count
    _written_since_count = _UNCOUNTED
    return _lock(fcntl.LOCK_SH)


def write(name: str, size: int, limit: int, fill: Callable[[IO[bytes]], object]) -> bool:
    """`size` is an estimate. A file that is cut short never gets its name."""
    global _written_since_count
    draft = f"{_FOLDER}/draft-{name}"
    try:
        # Listing them costs more than a small value does, so room is made for many at once.
        if _written_since_count + size > limit // 8:
            _make_room(min(size + limit // 8, limit), limit)
            _written_since_count = 0
        with open(draft, "wb") as file:
            fill(file)
            written = file.tell()
        _written_since_count += written
        if written:
            os.rename(draft, f"{_FOLDER}/{name}")
            return True
    except OSError:
        pass
    with contextlib.suppress(OSError):
        os.remove(draft)
    return False


@contextlib.contextmanager
def reading(name: str) -> Iterator[io.BufferedReader]:
    with _lock(fcntl.LOCK_EX), open(f"{_FOLDER}/{name}", "rb") as file:
        yield file
