"""A session for asyncio. `blocking.Session` is the same for other code."""

from __future__ import annotations

import dataclasses
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from redoubt.errors import StartError, starting
from redoubt.executors import Executor, Plan, ThisMachine
from redoubt.mapping import list_items, run_all
from redoubt.outputs import read_error
from redoubt.policy import AnyPath, Policy, spell
from redoubt.request_runner import RequestRunner
from redoubt.results import CellError, Context, NotebookResult, Result

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _check_code(code: str) -> None:
    if not isinstance(code, str):
        raise TypeError(f"the code has to be a str, not {type(code).__name__}")
    code.encode()  # no message can hold a lone surrogate


_CLEAN_EXITS = [f"SystemExit: {status}" for status in ("", 0, None, False)]


def _metadata(timeout: float | None, cell_id: str | None) -> dict[str, Any]:
    metadata: dict[str, Any] = {"redoubt": {"keep_alive": True}}
    if timeout is not None:
        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise ValueError(f"the timeout has to be seconds above 0, not {timeout!r}")
        metadata["redoubt"]["timeout"] = float(timeout)
    if cell_id is not None:
        metadata["cellId"] = str(cell_id)
    return metadata


def _plan(
    cluster: Executor | None, profile: str, folder: AnyPath, policy: Policy
) -> tuple[Executor, Plan]:
    if not isinstance(cluster, Executor | None):
        raise TypeError(f"cluster has to be a redoubt.Cluster, not {cluster!r}")
    place: Executor = cluster or ThisMachine()
    return place, place.plan([f"--profile={profile}", *spell(policy)], os.path.abspath(folder))


class AsyncSession:
    """A sandboxed Python whose variables outlive errors, limits, crashes and its kernel.

    It works in `folder`, by default the current one, under the `agent` profile and the config file
    unless the keywords say otherwise. It starts with `async with` or the first call. Calls take
    turns, and cancelling one stops its cell.
    """

    def __init__(
        self,
        *,
        cluster: Executor | None = None,
        folder: AnyPath = ".",
        **policy: Unpack[Policy],
    ) -> None:
        self._runner = RequestRunner(*_plan(cluster, "agent", folder, policy))

    async def __aenter__(self) -> AsyncSession:
        await self._runner.open()
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.close()

    @property
    def node(self) -> str | None:
        """On a cluster, the address of the node that the kernel is on."""
        return self._runner.node

    async def run(
        self, code: str, *, timeout: float | None = None, cell_id: str | None = None
    ) -> Result:
        """Runs a cell. Its failure is in the result, and raises nothing.

        `timeout`, in seconds, can only shorten the session's. Code that is run with the `cell_id`
        of an earlier cell is an edit of it, and `state.stale` then says what depends on that.
        """
        _check_code(code)
        metadata = _metadata(timeout, cell_id)
        return await self._runner.execute({"code": code, "store_history": True}, metadata)

    async def undo(self, execution: int | None = None) -> Result:
        """Takes back the latest cell that changed variables, or all from that execution on.

        Files are not undone. If there is nothing to undo, the result's error is a UsageError.
        """
        if execution is not None and type(execution) is not int:
            raise TypeError(f"the execution has to be its count, not {execution!r}")
        code = "%redoubt undo" if execution is None else f"%redoubt undo {execution:d}"
        return await self._runner.execute({"code": code, "store_history": False}, {})

    async def context(self, budget: int = 4000, *, cell_id: str | None = None) -> Context:
        """The variables, the history and the last error, in at most `budget` characters."""
        content = {"budget": budget} | ({} if cell_id is None else {"cell_id": cell_id})
        reply = await self._runner.ask("redoubt_context_request", content)
        if error := read_error(reply):
            raise ValueError(error.message)
        return Context(reply["text"], reply["context"])

    async def interrupt(self) -> None:
        """Raises KeyboardInterrupt in the running cell, if there is one."""
        await self._runner.interrupt()

    async def close(self) -> None:
        """Ends the kernel, also in the middle of a cell."""
        await self._runner.close()

    @staticmethod
    async def map(
        snippets: Iterable[str],
        *,
        cluster: Executor | None = None,
        folder: AnyPath = ".",
        parallel: int | None = None,
        progress: bool = True,
        **policy: Unpack[Policy],
    ) -> list[Result]:
        """Runs each snippet in a session of its own, and returns their results in order."""
        codes = list_items(snippets, policy)
        for code in codes:
            _check_code(code)
        place, plan = _plan(cluster, "agent", folder, policy)
        plan = dataclasses.replace(plan, patient=True)

        async def run_one(code: str) -> Result:
            runner = RequestRunner(place, plan)
            try:
                result = await runner.execute(
                    {"code": code, "store_history": True}, _metadata(None, None)
                )
                has_exited = str(result.error) in _CLEAN_EXITS
                return dataclasses.replace(result, error=None) if has_exited else result
            except StartError as error:
                return Result(error=CellError.of("StartError", str(error)))
            finally:
                await runner.close()

        return await run_all(run_one, codes, place.count_room(plan), parallel, progress)

    @staticmethod
    async def map_notebooks(
        paths: Iterable[AnyPath],
        *,
        cluster: Executor | None = None,
        parallel: int | None = None,
        progress: bool = True,
        **policy: Unpack[Policy],
    ) -> list[NotebookResult]:
        """Runs each as `redoubt run` does, in its own folder and under the `batch` profile."""
        notebooks = [Path(path).absolute() for path in list_items(paths, policy)]
        for path in notebooks:
            if not path.is_file():
                raise FileNotFoundError(f"there is no notebook {path}")
        place, plan = _plan(cluster, "batch", ".", policy)
        plan = dataclasses.replace(plan, patient=True)

        async def run_one(path: Path) -> NotebookResult:
            try:
                with starting():
                    return await place.run_notebook(plan, path)
            except StartError as error:
                return NotebookResult(path, False, str(error), b"")

        return await run_all(run_one, notebooks, place.count_room(plan), parallel, progress)
