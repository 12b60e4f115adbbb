"""The changes to the project that a `guarded` session holds back."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from redoubt.errors import RedoubtError
from redoubt.policy import AnyPath
from redoubt.request_runner import RequestRunner


@dataclass(frozen=True)
class Change:
    path: str
    """From the session's folder."""
    kind: Literal["new", "changed", "deleted"]
    conflict: bool = False
    """Whether the real file has been changed too."""

    def __fspath__(self) -> str:
        return self.path


class Listing:
    """It is like a list of `Change`s, as they were when it was made."""

    def __init__(self, changes: Sequence[Change]) -> None:
        self._changes = changes

    def __iter__(self) -> Iterator[Change]:
        return iter(self._changes)

    def __len__(self) -> int:
        return len(self._changes)

    def __getitem__(self, index: int) -> Change:
        return self._changes[index]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.list()})"

    def list(self) -> list[Change]:
        return list(self._changes)


async def _review(
    runner: RequestRunner, action: str, paths: Sequence[AnyPath] = (), token: str = ""
) -> dict[str, Any]:
    words = [os.fsdecode(path) for path in paths]
    reply = await runner.insist("changes", action=action, paths=words, token=token)
    if reply["failures"]:
        done = reply["text"] if action in ("apply", "discard") else ""
        raise RedoubtError(
            f"cannot {action} " + "\n".join(reply["failures"]) + f"\n{done}".rstrip()
        )
    return reply


class AsyncChanges(Listing):
    """Each call takes paths or `Change`s. Without any it takes all, if they are still the same."""

    def __init__(self, runner: RequestRunner, reply: dict[str, Any]) -> None:
        words = reply["listed"]
        rows = zip(words[1::3], words[::3], map(bool, words[2::3]), strict=True)
        super().__init__([Change(*row) for row in rows])
        self._runner, self._token = runner, reply["token"]

    @classmethod
    async def of(cls, runner: RequestRunner) -> AsyncChanges:
        return cls(runner, await _review(runner, "list"))

    async def diff(self, *paths: AnyPath) -> str:
        """As `redoubt changes diff` prints it."""
        return str((await _review(self._runner, "diff", paths))["text"])

    async def apply(self, *paths: AnyPath) -> None:
        """To the real folder. It raises RedoubtError for those that stay held, after the rest."""
        await self._settle("apply", paths)

    async def discard(self, *paths: AnyPath) -> None:
        await self._settle("discard", paths)

    async def _settle(self, action: str, paths: Sequence[AnyPath]) -> None:
        is_current = bool(paths) and (await _review(self._runner, "list"))["token"] == self._token
        if paths or self._token != "0":
            await _review(self._runner, action, paths, "" if paths else self._token)
        if is_current or not paths:
            self._token = (await _review(self._runner, "list"))["token"] if paths else "0"
