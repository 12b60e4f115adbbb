"""A session for asyncio. `blocking.Session` is the same for other code."""

from __future__ import annotations

import asyncio
import dataclasses
import math
import os
import uuid
import warnings
from collections.abc import Coroutine, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from redoubt.errors import RedoubtError, StartError
from redoubt.launching import make_keys
from redoubt.link import Gone, Link, Message
from redoubt.mapping import list_items, run_all
from redoubt.outputs import Outputs, read_error
from redoubt.places import Place, Plan, ThisMachine
from redoubt.policy import AnyPath, Policy, spell, values_of
from redoubt.results import CellError, Context, NotebookResult, Result, State, Usage

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from redoubt.cluster import Cluster

T = TypeVar("T")

# A second interrupt stops a cell by force, once the first has had a second.
FORCE_SECONDS = 2
DOUBTS = ("lost", "changed", "unverified")


def _check_code(code: str) -> None:
    if not isinstance(code, str):
        raise TypeError(f"the code has to be a str, not {type(code).__name__}")
    code.encode()  # no message can hold a lone surrogate


def _failure(name: str, message: str) -> CellError:
    return CellError(name, message, f"{name}: {message}")


class AsyncSession:
    """A sandboxed Python whose variables outlive errors, limits, crashes and its kernel.

    It works in `folder`, by default the current one, under the `agent` profile and the config file
    unless the keywords say otherwise. It starts with `async with` or the first call. Calls take
    turns, and cancelling one stops its cell.
    """

    def __init__(
        self,
        *,
        cluster: Cluster | None = None,
        folder: AnyPath = ".",
        **policy: Unpack[Policy],
    ) -> None:
        self._place: Place = cluster or ThisMachine()
        plan = self._place.plan(["--profile=agent", *spell(policy)], os.path.abspath(folder))
        lasting = values_of("session", plan.order.flags)
        flags = ["--apart"] if lasting else ["--apart", "--transient"]
        self._plan: Plan = dataclasses.replace(plan, kernel_flags=flags)
        self._name = uuid.uuid4().hex
        self._keys = make_keys()
        self._link: Link | None = None
        self._closed = False
        self._turn = asyncio.Lock()
        self._unfinished: asyncio.Task[Any] | None = None
        self._executions = 0
        self._names: set[str] = set()
        self._untold: dict[str, set[str]] = {kind: set() for kind in DOUBTS}
        self._outputs = Outputs()

    async def __aenter__(self) -> AsyncSession:
        try:
            async with self._turn:
                await self._reach()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.close()

    @property
    def node(self) -> str | None:
        """On a cluster, the address of the node that the kernel is on."""
        node = self._link.kernel.node if self._link else None
        return node.address if node else None

    async def run(
        self, code: str, *, timeout: float | None = None, cell_id: str | None = None
    ) -> Result:
        """Runs a cell. Its failure is in the result, and raises nothing.

        `timeout`, in seconds, can only shorten the session's. Code that is run with the `cell_id`
        of an earlier cell is an edit of it, and `state.stale` then says what depends on that.
        """
        _check_code(code)
        metadata: dict[str, Any] = {"redoubt": {"keep_alive": True}}
        if timeout is not None:
            if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
                raise ValueError(f"the timeout has to be seconds above 0, not {timeout!r}")
            metadata["redoubt"]["timeout"] = float(timeout)
        if cell_id is not None:
            metadata["cellId"] = str(cell_id)
        return await self._execute({"code": code, "store_history": True}, metadata)

    async def undo(self, execution: int | None = None) -> Result:
        """Takes back the latest cell that changed variables, or all from that execution on.

        Files are not undone. If there is nothing to undo, the result's error is a UsageError.
        """
        code = "%redoubt undo" if execution is None else f"%redoubt undo {execution:d}"
        return await self._execute({"code": code, "store_history": False}, {})

    async def context(self, budget: int = 4000, *, cell_id: str | None = None) -> Context:
        """The variables, the history and the last error, in at most `budget` characters."""
        content = {"budget": budget} | ({} if cell_id is None else {"cell_id": cell_id})
        async with self._turn:
            link = await self._reach()
            try:
                asking = link.ask("redoubt_context_request", content, {}, self._outputs)
                reply = (await self._see_through(asking)).content
            except Gone:
                raise RedoubtError(f"the kernel has ended: {self._cause(link)}") from None
        if error := read_error(reply):
            raise ValueError(error.message)
        return Context(reply["text"], reply["context"])

    async def interrupt(self) -> None:
        """Raises KeyboardInterrupt in the running cell, if there is one."""
        if self._link:
            await self._link.interrupt()

    async def close(self) -> None:
        """Ends the kernel, also in the middle of a cell."""
        self._closed = True
        if link := self._link:
            try:
                await link.shut_down()
            finally:
                link.close()

    @classmethod
    async def map(
        cls,
        snippets: Iterable[str],
        *,
        cluster: Cluster | None = None,
        folder: AnyPath = ".",
        parallel: int | None = None,
        progress: bool = True,
        **policy: Unpack[Policy],
    ) -> list[Result]:
        """Runs each snippet in a session of its own, and returns their results in order."""
        codes = list_items(snippets, policy)
        for code in codes:
            _check_code(code)
        model = cls(cluster=cluster, folder=folder, **policy)
        place, plan = model._place, dataclasses.replace(model._plan, patient=True)

        async def run_one(code: str) -> Result:
            session = cls(cluster=cluster, folder=folder, **policy)
            session._plan = plan
            try:
                async with session:
                    return await session.run(code)
            except StartError as error:
                return Result(error=_failure("StartError", str(error)))

        return await run_all(run_one, codes, place.count_room(plan), parallel, progress)

    @staticmethod
    async def map_notebooks(
        paths: Iterable[AnyPath],
        *,
        cluster: Cluster | None = None,
        parallel: int | None = None,
        progress: bool = True,
        **policy: Unpack[Policy],
    ) -> list[NotebookResult]:
        """Runs each as `redoubt run` does, in its own folder and under the `batch` profile."""
        notebooks = [Path(path).absolute() for path in list_items(paths, policy)]
        for path in notebooks:
            if not path.is_file():
                raise FileNotFoundError(f"there is no notebook {path}")
        place: Place = cluster or ThisMachine()
        plan = place.plan(["--profile=batch", *spell(policy)], os.getcwd())
        plan = dataclasses.replace(plan, patient=True)

        async def run_one(path: Path) -> NotebookResult:
            try:
                return await place.run_notebook(plan, path)
            except StartError as error:
                return NotebookResult(path, False, str(error), b"")

        return await run_all(run_one, notebooks, place.count_room(plan), parallel, progress)

    async def _see_through(self, work: Coroutine[Any, Any, T]) -> T:
        """If the caller is cancelled, the work goes on, and the next call waits for it."""
        task = self._unfinished = asyncio.create_task(work)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return await asyncio.shield(task)

    async def _reach(self) -> Link:
        """A link to a kernel that has just answered."""
        if self._unfinished and not self._unfinished.done():
            await asyncio.wait([self._unfinished])
        while not self._closed:
            if self._link and await self._link.is_alive():
                return self._link
            if not self._closed:
                await self._see_through(self._start())
        raise RedoubtError("the session is closed")

    async def _start(self) -> None:
        previous = self._link.kernel if self._link else None
        kernel = await self._place.start_kernel(self._plan, self._name, self._keys, previous)
        if self._link:
            self._link.close()
        self._link = Link(kernel)
        if self._closed:
            await self.close()
        if kernel.started.log:
            warnings.warn(kernel.started.log, RuntimeWarning, stacklevel=1)
        if kernel.started.executions < self._executions:
            self._untold["lost"] |= self._names
            self._outputs.note(
                "The kernel has ended, and the new one did not find its journal. "
                "Nothing that earlier cells did to the session remains."
            )
            self._executions, self._names = 0, set()

    async def _execute(self, content: dict[str, Any], metadata: dict[str, Any]) -> Result:
        async with self._turn:
            link = await self._reach()
            try:
                result = await self._see_through(self._converse(link, content, metadata))
            except asyncio.CancelledError:
                self._unfinished = asyncio.create_task(self._cut_short(link, self._unfinished))
                raise
            doubts: dict[str, Any] = {kind: sorted(names) for kind, names in self._untold.items()}
            self._untold = {kind: set() for kind in DOUBTS}
            return dataclasses.replace(result, state=dataclasses.replace(result.state, **doubts))

    @staticmethod
    async def _cut_short(link: Link, running: asyncio.Task[Any] | None) -> None:
        while running and not running.done():
            await link.interrupt()
            await asyncio.wait([running], timeout=FORCE_SECONDS)

    async def _converse(
        self, link: Link, content: dict[str, Any], metadata: dict[str, Any]
    ) -> Result:
        outputs, self._outputs = self._outputs, Outputs()
        request = content | {"silent": False, "allow_stdin": False, "stop_on_error": False}
        try:
            reply = await link.ask("execute_request", request, metadata, outputs)
        except Gone:
            message = (
                f"the kernel ended before it replied: {self._cause(link)}. The cell may have run "
                "in part or in full, and is not sent again."
            )
            return Result(outputs.finish(), _failure("KernelDied", message), node=self.node)
        return self._take_in(reply, outputs, counted=content["store_history"])

    def _take_in(self, reply: Message, outputs: Outputs, counted: bool) -> Result:
        details = reply.metadata.get("redoubt", {})
        state = State.of(details)
        execution = reply.content.get("execution_count") if counted else None
        self._names.update(state.writes)
        self._executions = execution or self._executions
        for kind in DOUBTS:
            self._untold[kind].update(getattr(state, kind))
        outputs.add_pages(reply.content)
        error, usage = read_error(reply.content), Usage(**details.get("usage", {}))
        limit = details.get("limit")
        return Result(outputs.finish(), error, state, execution, limit, usage, self.node)

    def _cause(self, link: Link) -> str:
        return "the session was closed" if self._closed else link.kernel.ended.result().cause
