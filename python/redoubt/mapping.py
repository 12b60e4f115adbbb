"""Runs many items, some at a time, behind a progress bar."""

import asyncio
import os
import resource
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from redoubt.policy import Policy
from redoubt.progress import Progress
from redoubt.results import NotebookResult, Result

Item = TypeVar("Item")
Outcome = TypeVar("Outcome", Result, NotebookResult)

DESCRIPTORS_PER_SESSION = 24


def list_items(items: Iterable[Item], policy: Policy) -> list[Item]:
    """In the caller's thread, since a generator may be slow, or use a session itself."""
    if isinstance(items, str | bytes | os.PathLike):
        raise TypeError("give a list, also of a single item")
    if policy.get("session"):
        raise ValueError("each item has a session of its own, so they cannot share a name")
    return list(items)


def choose_parallel(room: int, parallel: int | None) -> int:
    if parallel is None:
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        return max(min(room, descriptors // DESCRIPTORS_PER_SESSION), 1)
    if not isinstance(parallel, int) or parallel < 1:
        raise ValueError(f"parallel has to be a whole number from 1 on, not {parallel!r}")
    return parallel


async def run_all(
    run_one: Callable[[Item], Awaitable[Outcome]], items: list[Item], parallel: int, shown: bool
) -> list[Outcome]:
    outcomes: dict[int, Outcome] = {}
    waiting = iter(enumerate(items))
    progress = Progress(len(items), shown)

    async def work() -> None:
        for index, item in waiting:
            outcomes[index] = await run_one(item)
            progress.advance(failed=not outcomes[index].ok)

    with progress:
        workers = [asyncio.create_task(work()) for _ in range(min(parallel, len(items)))]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
    return [outcomes[index] for index in range(len(items))]
