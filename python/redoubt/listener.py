"""Runs the user's own code while a cell does: its tools, and the callback for its output."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable, Coroutine
from typing import Any

from redoubt import background, tools
from redoubt.results import Output

OnOutput = Callable[[Output], object]

# The journal keeps them.
MAX_ANSWERS_SIZE = 64 << 20

_running: contextvars.ContextVar[tuple["Listener", ...]] = contextvars.ContextVar("in", default=())


class Listener:
    """For one request."""

    def __init__(self, toolbox: tools.Toolbox, on_output: OnOutput | None) -> None:
        self.failure: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        """What the callback has raised."""
        self._toolbox, self._on_output = toolbox, on_output
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._is_muted = False
        self._answered = 0

    @property
    def is_calling(self) -> bool:
        """Whether the present code is its own, which the cell is waiting for."""
        return not self._is_muted and self in _running.get()

    def mute(self) -> None:
        self._is_muted = True
        for task in self._tasks.values():
            task.cancel()

    def _start(self, kind: str, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        if older := self._tasks.get(kind):
            older.cancel()
        token = _running.set((*_running.get(), self))
        self._tasks[kind] = asyncio.create_task(work)
        _running.reset(token)
        return self._tasks[kind]

    async def show(self, output: Output) -> None:
        async def call(function: OnOutput) -> None:
            try:
                is_blocking = background.has_caller()
                result = (
                    await background.call(lambda: function(output))
                    if is_blocking
                    else function(output)
                )
                if inspect.isawaitable(result):
                    await result
            except Exception as error:
                self.failure.set_result(error)

        if self._on_output and not self._is_muted and not self.failure.done():
            await asyncio.wait([self._start("output", call(self._on_output))])

    def serve(self, call: Any, reply: Callable[[str], object]) -> None:
        async def answer() -> None:
            if self._answered > MAX_ANSWERS_SIZE:
                text = tools.refuse(
                    f"the tool calls of this cell have passed {MAX_ANSWERS_SIZE >> 20} MiB"
                )
            else:
                try:
                    text = await self._toolbox.answer(call)
                except asyncio.CancelledError:
                    if self._is_muted or self._tasks["tool"] is not asyncio.current_task():
                        raise
                    text = tools.refuse("the tool has been cancelled")
            self._answered += len(text)
            reply(text)

        if not self._is_muted:
            self._start("tool", answer())
