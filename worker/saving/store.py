"""The files of saved values, which the kernel keeps beside the journal."""

import contextlib
import io
import os
import sys
from collections.abc import Callable
from typing import IO

_UNCOUNTED = sys.maxsize // 2
_folder = "/run/redoubt/saved"
_written_since_count = _UNCOUNTED


def _make_room(wanted: int, limit: int) -> None:
    """The oldest go first. Whoever needs one of them replays instead."""
    files = sorted((e.stat().st_mtime_ns, e.stat().st_size, e.path) for e in os.scandir(_folder))
    used = sum(size for _, size, _ in files)
    for _, size, path in files:
        if used + wanted > limit:
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)
            used -= size


def enter_folder() -> None:
    """For a fork, which so stays with the real folder when the replay overlay goes up."""
    global _folder
    with contextlib.suppress(OSError):
        os.chdir(_folder)
        _folder = "."


def forget_count() -> None:
    """A fork is going to write."""
    global _written_since_count
    _written_since_count = _UNCOUNTED


def write(name: str, size: int, limit: int, fill: Callable[[IO[bytes]], object]) -> bool:
    """`size` is an estimate. A file that is cut short never gets its name."""
    global _written_since_count
    draft = f"{_folder}/draft-{name}"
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
            os.rename(draft, f"{_folder}/{name}")
            return True
    except OSError:
        pass
    with contextlib.suppress(OSError):
        os.remove(draft)
    return False


def admit(name: str, limit: int) -> bool:
    """Counts a file that the host has put there, or removes it if it is too large."""
    if os.path.getsize(path := f"{_folder}/{name}") > limit:
        os.remove(path)
        return False
    _make_room(0, limit)
    return os.path.exists(path)


def reading(name: str) -> io.BufferedReader:
    return open(f"{_folder}/{name}", "rb")
