"""The files and the held changes of a `Session`. Each call is described in its async form."""

from __future__ import annotations

import builtins
from collections.abc import Coroutine
from typing import Any, Protocol, TypeVar, overload

from redoubt.changes import AsyncChanges, Listing
from redoubt.files import AsyncFiles, FileInfo
from redoubt.policy import AnyPath

T = TypeVar("T")


class Wait(Protocol):
    def __call__(self, work: Coroutine[Any, Any, T]) -> T: ...


class Files:
    """Paths count from the cells' current folder. A failure raises OSError, as `open` would."""

    def __init__(self, files: AsyncFiles, wait: Wait) -> None:
        self._files, self._wait = files, wait

    @overload
    def read(self, path: AnyPath, encoding: None = None) -> bytes: ...
    @overload
    def read(self, path: AnyPath, encoding: str) -> str: ...
    def read(self, path: AnyPath, encoding: str | None = None) -> bytes | str:
        """Its bytes, or with an encoding its text."""
        data = self._wait(self._files.read(path))
        return data.decode(encoding) if encoding else data

    def write(self, path: AnyPath, content: str | bytes) -> None:
        self._wait(self._files.write(path, content))

    def list(self, path: AnyPath = ".", depth: int = 1) -> builtins.list[FileInfo]:
        return self._wait(self._files.list(path, depth))

    def stat(self, path: AnyPath) -> FileInfo:
        return self._wait(self._files.stat(path))

    def make_folder(self, path: AnyPath) -> FileInfo:
        return self._wait(self._files.make_folder(path))

    def move(self, path: AnyPath, target: AnyPath) -> FileInfo:
        return self._wait(self._files.move(path, target))

    def remove(self, path: AnyPath) -> None:
        self._wait(self._files.remove(path))


class Changes(Listing):
    """Each call takes paths or `Change`s. Without any it takes all, if they are still the same."""

    def __init__(self, changes: AsyncChanges, wait: Wait) -> None:
        super().__init__(changes.list())
        self._held, self._wait = changes, wait

    def diff(self, *paths: AnyPath) -> str:
        return self._wait(self._held.diff(*paths))

    def apply(self, *paths: AnyPath) -> None:
        self._wait(self._held.apply(*paths))

    def discard(self, *paths: AnyPath) -> None:
        self._wait(self._held.discard(*paths))
