"""A session's files, as its cells see them."""

from __future__ import annotations

import base64
import builtins
import errno
import os
import re
import stat
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, Literal, overload

from redoubt.errors import RedoubtError
from redoubt.outputs import read_error
from redoubt.policy import AnyPath
from redoubt.request_runner import RequestRunner

PIECE_SIZE = 8 << 20
MAX_READ_SIZE = 2 << 30
_ERRORS = (
    NameError,
    TypeError,
    ValueError,
    ImportError,
    IsADirectoryError,
    ProcessLookupError,
    OSError,
)


@dataclass(frozen=True)
class FileInfo:
    name: str
    path: str
    """Absolute, in the sandbox."""
    kind: Literal["file", "folder", "link", "other"]
    size: int
    mode: int
    modified: float
    link: str | None = None
    """Where a link leads."""

    @classmethod
    def of(cls, entry: dict[str, Any]) -> FileInfo:
        kinds: dict[int, Any] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
        path, mode = str(entry["path"]), entry["mode"]
        return cls(
            os.path.basename(path),
            path,
            kinds.get(stat.S_IFMT(mode), "other"),
            int(entry["size"]),
            stat.S_IMODE(mode),
            float(entry["modified"]),
            entry["link"] and str(entry["link"]),
        )


def check_reply(reply: dict[str, Any]) -> dict[str, Any]:
    """Raises what the worker has, as far as the same class means the same here."""
    error = read_error(reply)
    if not error:
        return reply
    if type(number := getattr(errno, str(reply.get("errno")), None)) is int:
        raise OSError(number, re.sub(r"^\[Errno \d+\] ", "", error.message))
    kinds: dict[str, type[Exception]] = {kind.__name__: kind for kind in _ERRORS}
    kinds["ModuleNotFoundError"] = ImportError
    raise kinds[error.name](error.message) if error.name in kinds else RedoubtError(str(error))


class AsyncFiles:
    """Paths count from the cells' current folder. A failure raises OSError, as `open` would."""

    def __init__(self, runner: RequestRunner) -> None:
        self._runner = runner

    async def _ask(self, action: str, path: AnyPath, **more: object) -> dict[str, Any]:
        content = {"action": action, "path": os.fsdecode(path), "encoding": "base64", **more}
        return check_reply(await self._runner.ask("redoubt_file_request", content))

    async def read_pieces(self, path: AnyPath) -> AsyncIterator[bytes]:
        """For one that is too large for memory."""
        offset = 0
        while True:
            reply = await self._ask("read", path, offset=offset, limit=PIECE_SIZE)
            yield (piece := base64.b64decode(reply["content"]))
            if len(piece) < PIECE_SIZE:
                return
            offset += len(piece)

    @overload
    async def read(self, path: AnyPath, encoding: None = None) -> bytes: ...
    @overload
    async def read(self, path: AnyPath, encoding: str) -> str: ...
    async def read(self, path: AnyPath, encoding: str | None = None) -> bytes | str:
        """Its bytes, or with an encoding its text."""
        pieces = []
        async for piece in self.read_pieces(path):
            pieces.append(piece)
            if len(pieces) * PIECE_SIZE > MAX_READ_SIZE + PIECE_SIZE:
                raise ValueError(f"{os.fsdecode(path)} has more than {MAX_READ_SIZE >> 30} GiB")
        data = b"".join(pieces)
        return data.decode(encoding) if encoding else data

    async def write(self, path: AnyPath, content: str | bytes) -> None:
        """Creates or replaces it, and its folders. Text is written as UTF-8."""
        if not isinstance(content, str | bytes | bytearray | memoryview):
            raise TypeError(f"the content has to be a str or bytes, not {type(content).__name__}")
        data = memoryview(content.encode() if isinstance(content, str) else content).cast("B")
        for start in range(0, len(data) or 1, PIECE_SIZE):
            piece = base64.b64encode(data[start : start + PIECE_SIZE]).decode()
            await self._ask("write", path, content=piece, append=start > 0)

    async def list(self, path: AnyPath = ".", depth: int = 1) -> builtins.list[FileInfo]:
        """What is in a folder, by name, down to that depth."""
        return [
            FileInfo.of(each) for each in (await self._ask("list", path, depth=depth))["entries"]
        ]

    async def stat(self, path: AnyPath) -> FileInfo:
        """Of a link itself."""
        return FileInfo.of((await self._ask("stat", path))["entry"])

    async def make_folder(self, path: AnyPath) -> FileInfo:
        """With those above it. It raises FileExistsError if it is there."""
        return FileInfo.of((await self._ask("make_folder", path))["entry"])

    async def move(self, path: AnyPath, target: AnyPath) -> FileInfo:
        return FileInfo.of((await self._ask("move", path, target=os.fsdecode(target)))["entry"])

    async def remove(self, path: AnyPath) -> None:
        """A folder too, with all that is in it."""
        await self._ask("remove", path)
