"""A session for asyncio. `blocking.Session` is the same for other code."""

from __future__ import annotations

import asyncio
import dataclasses
import json
import math
import os
import re
import uuid
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from redoubt import reseeding, values
from redoubt.changes import AsyncChanges
from redoubt.errors import RedoubtError, StartError, starting
from redoubt.executors import Executor, Plan, ThisMachine
from redoubt.files import AsyncFiles
from redoubt.listener import OnOutput
from redoubt.mapping import choose_parallel, list_items, run_all
from redoubt.outputs import read_error
from redoubt.policy import AnyPath, Policy, spell
from redoubt.request_runner import RESUME, RequestRunner
from redoubt.results import CellError, CommandResult, Context, NotebookResult, Result, Snapshot
from redoubt.snippets import open_mapper
from redoubt.tools import Toolbox, Tools

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _check_code(code: str) -> None:
    if not isinstance(code, str):
        raise TypeError(f"the code has to be a str, not {type(code).__name__}")
    code.encode()  # no message can hold a lone surrogate


def _check_name(name: str) -> None:
    if not isinstance(name, str):
        raise TypeError(f"a snapshot's name has to be a str, not {name!r}")
    if not re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII):
        raise ValueError(
            f"a snapshot's name has to be 1 to 100 letters, digits, '_', '.' and '-', and not "
            f"start with one of the last two, unlike {name!r}"
        )


MAX_FORKS = 64
_LEAST_BUDGET = 200
_TOOLS_FRAME = 60  # the heading of their list, and the count of those that it lacks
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
    turns, and cancelling one stops its cell. With `resume`, it goes on from where the `session` of
    that name was paused. Cells can call the `tools` by their names.
    """

    def __init__(
        self,
        *,
        cluster: Executor | None = None,
        folder: AnyPath = ".",
        resume: bool = False,
        tools: Tools | None = None,
        **policy: Unpack[Policy],
    ) -> None:
        if resume and not policy.get("session"):
            raise ValueError('resume needs the name of a session, as in session="NAME"')
        toolbox = Toolbox(tools)
        place, plan = _plan(cluster, "agent", folder, policy)
        self._begin(RequestRunner(place, plan, RESUME if resume else "", toolbox))

    @classmethod
    def _of(cls, runner: RequestRunner) -> AsyncSession:
        return object.__new__(cls)._begin(runner)

    def _begin(self, runner: RequestRunner) -> AsyncSession:
        self._runner = runner
        self.files = AsyncFiles(runner)
        self._snapshots: dict[str, Snapshot] = {}
        return self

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
        self,
        code: str,
        *,
        timeout: float | None = None,
        cell_id: str | None = None,
        on_output: OnOutput | None = None,
    ) -> Result:
        """Runs a cell. Its failure is in the result, and raises nothing.

        `timeout`, in seconds, can only shorten the session's. Code that is run with the `cell_id`
        of an earlier cell is an edit of it, and `state.stale` then says what depends on that.
        `on_output`, plain or async, gets each output as it comes. If it raises, the cell stops.
        """
        _check_code(code)
        metadata = _metadata(timeout, cell_id)
        if on_output is not None and not callable(on_output):
            raise TypeError(f"on_output has to be a function, not {on_output!r}")
        return await self._runner.execute(
            {"code": code, "store_history": True}, metadata, on_output
        )

    async def shell(
        self, command: str, *, timeout: float | None = None, on_output: OnOutput | None = None
    ) -> CommandResult:
        """Runs it in bash, as a cell: in the cells' folder and environment, and with no input."""
        _check_code(command)
        code = f"%%shell\n{command or ':'}\n"
        return CommandResult.of(await self.run(code, timeout=timeout, on_output=on_output))

    async def set(self, name: str, value: object) -> None:
        """Binds a copy of a JSON value, bytes, an array, a frame or a series, as a cell does."""
        await values.put(self._runner, name, value)

    async def get(self, name: str) -> Any:
        """A copy of such a value. Raises NameError if there is none, TypeError for another."""
        return await values.take(self._runner, name)

    async def changes(self) -> AsyncChanges:
        """Those that are held under `files="guarded"`, to diff, apply or discard."""
        return await AsyncChanges.of(self._runner)

    async def undo(self, execution: int | None = None) -> Result:
        """Takes back the latest cell that changed anything, or all from that execution on.

        If there is nothing to undo, the result's error is a UsageError.
        """
        if execution is not None and type(execution) is not int:
            raise TypeError(f"the execution has to be its count, not {execution!r}")
        code = "%redoubt undo" if execution is None else f"%redoubt undo {execution:d}"
        return await self._runner.execute({"code": code, "store_history": False}, {})

    async def snapshot(self, name: str | None = None) -> Snapshot:
        """Keeps the variables, threads, files and packages. It replaces one of the same name."""
        name = f"snapshot-{uuid.uuid4().hex[:8]}" if name is None else name
        _check_name(name)
        await self._command(f"%redoubt snapshot {name}")
        self._snapshots[name] = Snapshot(name)
        return self._snapshots[name]

    async def rollback(self, snapshot: Snapshot | str) -> Result:
        """Returns to it. All snapshots stay, also the later ones."""
        return await self._command(f"%redoubt rollback {self._name_of(snapshot)}", rollback=True)

    async def delete_snapshot(self, snapshot: Snapshot | str) -> None:
        """Frees its place, its memory and its files."""
        await self._command(f"%redoubt snapshot --delete {self._name_of(snapshot)}")

    def _name_of(self, snapshot: Snapshot | str) -> str:
        name = snapshot.name if isinstance(snapshot, Snapshot) else snapshot
        _check_name(name)
        if isinstance(snapshot, Snapshot) and self._snapshots.get(name) is not snapshot:
            raise RedoubtError(f"the snapshot {name} has been replaced, or is another session's")
        return name

    async def _command(self, code: str, **metadata: bool) -> Result:
        content = {"code": code, "store_history": False}
        result = await self._runner.execute(content, {"redoubt": metadata})
        if result.error:
            raise RedoubtError(result.error.message or result.error.name)
        return result

    async def fork(self, n: int = 1, *, reseed: bool = False) -> list[AsyncSession]:
        """Starts n sessions from the present state. Each has its own sandbox, limits and files.

        Their random generators go on as they were, unless `reseed`.
        """
        if type(n) is not int or not 1 <= n <= MAX_FORKS:
            raise ValueError(f"n has to be a whole number from 1 to {MAX_FORKS}, not {n!r}")

        async def start(fork: AsyncSession) -> None:
            fork._snapshots = dict(self._snapshots)
            await fork._runner.open()
            if reseed:
                await fork._command(reseeding.make_cell())

        forks = [AsyncSession._of(each) for each in await self._runner.fork(n)]
        try:
            for outcome in await asyncio.gather(*map(start, forks), return_exceptions=True):
                if outcome:
                    raise outcome
        except BaseException:
            await asyncio.gather(*(fork.close() for fork in forks))
            raise
        return forks

    async def adopt(self, fork: AsyncSession) -> None:
        """Makes the variables and files of a fork this session's. The fork stays open."""
        if not isinstance(fork, AsyncSession):
            raise TypeError(f"this takes one of the sessions that fork() has given, not {fork!r}")
        await self._runner.adopt(fork._runner)

    async def pause(self) -> None:
        """Keeps the state on disk, and ends all processes. The next call goes on from there."""
        await self._runner.pause()

    async def context(self, budget: int = 4000, *, cell_id: str | None = None) -> Context:
        """The variables, the history and the last error, in at most `budget` characters."""
        text, tools = "", None
        if self._runner.toolbox and type(budget) is int and budget > 2 * _LEAST_BUDGET:
            text, tools = self._runner.toolbox.list_for_context(budget // 2 - _TOOLS_FRAME)
            budget -= len(json.dumps(tools)) + _TOOLS_FRAME
        content = {"budget": budget} | ({} if cell_id is None else {"cell_id": cell_id})
        reply = await self._runner.ask("redoubt_context_request", content)
        if error := read_error(reply):
            raise ValueError(error.message)
        return Context(text + reply["text"], reply["context"] | ({"tools": tools} if text else {}))

    async def interrupt(self) -> None:
        """Raises KeyboardInterrupt in the running cell, if there is one."""
        await self._runner.interrupt()

    async def close(self) -> None:
        """Ends the kernel, also in the middle of a cell."""
        await self._runner.close()

    @staticmethod
    async def exec(
        code: str,
        *,
        cluster: Executor | None = None,
        folder: AnyPath = ".",
        **policy: Unpack[Policy],
    ) -> CommandResult:
        """Runs a script once, in plain Python in a fresh sandbox, as `redoubt exec` does."""
        _check_code(code)
        place, plan = _plan(cluster, "agent", folder, policy)
        with starting():
            return await place.run_once(plan, code.encode())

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
        count = choose_parallel(place.count_room(plan), parallel)

        async def run_in_kernel(code: str) -> Result:
            runner = RequestRunner(place, plan)
            try:
                return await runner.execute(
                    {"code": code, "store_history": True}, _metadata(None, None)
                )
            except StartError as error:
                return Result(error=CellError.of("StartError", str(error)))
            finally:
                await runner.close()

        async def run_each(run: Callable[[str], Awaitable[Result]]) -> list[Result]:
            async def run_one(code: str) -> Result:
                result = await run(code)
                has_exited = str(result.error) in _CLEAN_EXITS
                return dataclasses.replace(result, error=None) if has_exited else result

            return await run_all(run_one, codes, count, progress)

        if cluster or not codes:
            return await run_each(run_in_kernel)
        async with open_mapper(plan.options, with_template=len(codes) > count) as mapper:
            return await run_each(mapper.run)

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

        return await run_all(
            run_one, notebooks, choose_parallel(place.count_room(plan), parallel), progress
        )
