"""Sees each request of a session through, whatever becomes of the kernel or the caller."""

import asyncio
import contextlib
import dataclasses
import uuid
import warnings
from collections.abc import Coroutine
from typing import Any, TypeVar

from redoubt.client import Client, Gone, Message
from redoubt.errors import RedoubtError, starting
from redoubt.executors import Executor, Plan
from redoubt.launching import make_keys
from redoubt.listener import Listener, OnOutput
from redoubt.outputs import Outputs, read_error, read_result
from redoubt.policy import values_of
from redoubt.results import CellError, Result
from redoubt.tools import Toolbox

T = TypeVar("T")

# A second interrupt stops a cell by force, once the first has had a second.
FORCE_SECONDS = 2
RESUME = "--resume"
DOUBTS = ("lost", "changed", "unverified")


class RequestRunner:
    def __init__(
        self, place: Executor, plan: Plan, origin: str = "", toolbox: Toolbox | None = None
    ) -> None:
        """`origin` is the flag that says what the first kernel goes on from."""
        self._is_named = bool(values_of("session", plan.options.flags))
        self._origin = origin
        self._place, self._plan = place, plan
        self.toolbox = toolbox or Toolbox(None)
        self._listener: Listener | None = None
        self._name = uuid.uuid4().hex
        self._keys = make_keys()
        self._client: Client | None = None
        self._closed = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = asyncio.Lock()
        self._unfinished: asyncio.Task[Any] | None = None
        # What a new kernel has to find in the journal.
        self._executions = 0
        self._names: set[str] = set()
        # What the next result is to carry.
        self._untold: dict[str, set[str]] = {kind: set() for kind in DOUBTS}
        self._outputs = Outputs()

    @property
    def node(self) -> str | None:
        node = self._client.kernel.node if self._client else None
        return node.address if node else None

    @property
    def _turn(self) -> asyncio.Lock:
        if self._listener and self._listener.is_calling:
            raise RedoubtError(
                "a tool or a callback cannot use the session whose cell waits for it"
            )
        return self._lock

    async def open(self) -> None:
        try:
            async with self._turn:
                await self._reach()
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        if self._origin == RESUME and not self._is_named and not self._closed:
            # Only its kernel knows where the state is, which nobody could ask for any more.
            with contextlib.suppress(RedoubtError):
                async with self._turn:
                    await self._reach()
        self._closed = True
        if self._client and self._loop is not asyncio.get_running_loop():
            self._client.kernel.stop()
        elif client := self._client:
            try:
                await client.shut_down()
            finally:
                client.close()

    async def interrupt(self) -> None:
        if self._client:
            await self._client.interrupt()

    async def ask(self, kind: str, content: dict[str, Any]) -> dict[str, Any]:
        """For a request that runs nothing."""
        async with self._turn:
            return await self._see_through(self._exchange(await self._reach(), kind, content))

    async def _exchange(self, client: Client, kind: str, content: dict[str, Any]) -> dict[str, Any]:
        try:
            return (await client.ask(kind, content, {}, self._outputs)).content
        except Gone:
            raise RedoubtError(f"the kernel has ended: {self._cause(client)}") from None

    async def _ask_for(self, client: Client, verb: str, content: dict[str, Any]) -> dict[str, Any]:
        reply = await self._exchange(client, f"redoubt_{verb}_request", content)
        if error := read_error(reply):
            raise RedoubtError(
                f"cannot {'review changes' if verb == 'changes' else verb}: {error.message}"
            )
        return reply

    async def insist(self, verb: str, **content: object) -> dict[str, Any]:
        async with self._turn:
            return await self._see_through(self._ask_for(await self._reach(), verb, content))

    async def pause(self) -> None:
        async def ask_and_wait(client: Client) -> None:
            await self._ask_for(client, "pause", {})
            self._origin = RESUME
            await client.await_end()
            client.close()

        async with self._turn:
            if self._origin != RESUME or self._closed:
                await self._see_through(ask_and_wait(await self._reach()))

    async def fork(self, count: int) -> list["RequestRunner"]:
        """They have not been started."""
        reply = await self.insist("fork", count=count, transient=True)
        own = [flag for flag in self._plan.options.flags if not flag.startswith("--session=")]
        options = dataclasses.replace(self._plan.options, flags=[*own, f"--files={reply['files']}"])
        near = self._client.kernel.node if self._client else None
        plan = dataclasses.replace(self._plan, options=options, near=near)
        return [
            RequestRunner(self._place, plan, f"--fork={each}", self.toolbox)
            for each in reply["forks"]
        ]

    async def adopt(self, fork: "RequestRunner") -> None:
        reply = await fork.insist("fork", count=1, transient=True, memory=False)
        await self.insist("adopt", fork=reply["forks"][0])

    async def _see_through(self, work: Coroutine[Any, Any, T]) -> T:
        """If the caller is cancelled, the work goes on, and the next call waits for it."""
        task = self._unfinished = asyncio.create_task(work)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return await asyncio.shield(task)

    async def _reach(self) -> Client:
        """A client to a kernel that has just answered."""
        self._loop = self._loop or asyncio.get_running_loop()
        if self._loop is not asyncio.get_running_loop():
            raise RedoubtError("an AsyncSession stays with its first event loop; use a Session")
        if self._unfinished and not self._unfinished.done():
            await asyncio.wait([self._unfinished])
        while not self._closed:
            if self._client and await self._client.is_alive():
                return self._client
            if not self._closed:
                await self._see_through(self._start())
        raise RedoubtError("the session is closed")

    async def _start(self) -> None:
        previous = self._client.kernel if self._client else None
        flags = [*self._plan.kernel_flags, "--apart", *self.toolbox.list_flags()]
        flags += filter(None, ["" if self._is_named else "--transient", self._origin])
        plan = dataclasses.replace(self._plan, kernel_flags=flags)
        with starting():
            kernel = await self._place.start_kernel(plan, self._name, self._keys, previous)
            self._origin = ""
            client = Client(kernel, bool(self.toolbox))
        if self._client:
            self._client.close()
        self._client = client
        if self._closed:
            await self.close()
        if kernel.started.log:
            warnings.warn(kernel.started.log, RuntimeWarning, stacklevel=1)
        if kernel.started.executions < self._executions:
            self._untold["lost"] |= self._names
            self._outputs.note(
                "The kernel has ended, and the new one could not go on from its journal. "
                "It starts empty."
            )
            self._executions, self._names = 0, set()

    async def execute(
        self,
        content: dict[str, Any],
        metadata: dict[str, Any],
        on_output: OnOutput | None = None,
        keeps_news: bool = False,
    ) -> Result:
        """With `keeps_news`, nobody sees the result, so the next one has its text and doubts."""
        async with self._turn:
            client = await self._reach()
            listener = self._listener = Listener(self.toolbox, on_output)
            running = asyncio.create_task(self._converse(client, content, metadata, listener))
            self._unfinished = running
            ends: list[asyncio.Future[Any]] = [running, listener.failure]
            try:
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
                if listener.failure.done():
                    raise listener.failure.result()
            except BaseException:
                self._unfinished = asyncio.create_task(self._cut_short(client, running))
                raise
            finally:
                listener.mute()
            result = running.result()
            if keeps_news:
                for output in result.outputs:
                    if output["output_type"] == "stream":
                        self._outputs.add("stream", output, len(output["text"]))
                return result
            doubts: dict[str, Any] = {kind: sorted(names) for kind, names in self._untold.items()}
            self._untold = {kind: set() for kind in DOUBTS}
            return dataclasses.replace(result, state=dataclasses.replace(result.state, **doubts))

    @staticmethod
    async def _cut_short(client: Client, running: asyncio.Task[Any]) -> None:
        while not running.done():
            await client.interrupt()
            await asyncio.wait([running], timeout=FORCE_SECONDS)

    async def _converse(
        self, client: Client, content: dict[str, Any], metadata: dict[str, Any], listener: Listener
    ) -> Result:
        outputs, self._outputs = self._outputs, Outputs()
        request = content | {"silent": False, "allow_stdin": False, "stop_on_error": False}
        if self.toolbox:
            metadata = metadata | {"redoubt": metadata.get("redoubt", {}) | {"tools": True}}
        try:
            reply = await client.ask("execute_request", request, metadata, outputs, listener)
        except Gone:
            message = (
                f"the kernel ended before it replied: {self._cause(client)}. The cell may have run "
                "in part or in full, and is not sent again."
            )
            return Result(outputs.finish(), CellError.of("KernelDied", message), node=self.node)
        return self._take_in(reply, outputs, counted=content["store_history"])

    def _take_in(self, reply: Message, outputs: Outputs, counted: bool) -> Result:
        result = read_result(reply.content, reply.metadata.get("redoubt", {}), outputs, self.node)
        result = result if counted else dataclasses.replace(result, execution=None)
        self._names.update(result.state.writes)
        self._executions = result.execution or self._executions
        for kind in DOUBTS:
            self._untold[kind].update(getattr(result.state, kind))
        return result

    def _cause(self, client: Client) -> str:
        return "the session was closed" if self._closed else client.kernel.ended.result().cause
