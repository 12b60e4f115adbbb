"""SIGINT, delivered as KeyboardInterrupt to a request's code and never to the worker's own."""

import asyncio
import signal
import time
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar

T = TypeVar("T")

# A client that signals every process reaches the worker twice: directly, and through the kernel.
_ECHO_SECONDS = 0.05


class Interrupts:
    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        on_interrupt: Callable[[], None],
        interrupt_others: Callable[[], None],
    ) -> None:
        """The latter is for when the main thread runs no request."""
        self._interrupt_others = interrupt_others
        self._loop = loop
        self._on_interrupt = on_interrupt
        self._armed = False
        self._suspended: asyncio.Task[Any] | None = None
        self._cancelled = False
        self._last = 0.0

    def install(self) -> None:
        """For each request anew, since cells and debuggers set handlers of their own."""
        signal.signal(signal.SIGINT, self._on_signal)

    def _on_signal(self, number: int, frame: object) -> None:
        now = time.monotonic()
        if now - self._last < _ECHO_SECONDS:
            return
        if not (self._armed or self._suspended):
            self._interrupt_others()
            return
        self._last = now
        self._on_interrupt()
        if self._suspended:
            self._loop.call_soon_threadsafe(self._wake, self._suspended)
        # While a cell is suspended, a task that it waits for may be what blocks the loop.
        if self._armed or asyncio.current_task(self._loop) not in (None, self._suspended):
            raise KeyboardInterrupt

    def _wake(self, task: "asyncio.Task[Any]") -> None:
        if task is self._suspended:
            self._cancelled = task.cancel()

    def call(self, function: Callable[..., T], *args: object) -> T:
        outer = self._armed
        try:
            self._armed = True
            return function(*args)
        finally:
            self._armed = outer

    def forget_echo(self) -> None:
        self._last = 0.0

    @types.coroutine
    def drive(
        self, coroutine: Coroutine[Any, Any, T], on_suspend: Callable[[], None]
    ) -> Generator[Any, Any, T]:
        """Await `coroutine`. An interrupt raises KeyboardInterrupt in it, running or suspended."""
        step: Callable[[Any], Any] = coroutine.send
        value: object = None
        while True:
            try:
                awaited = self.call(step, value)
            except StopIteration as stop:
                result: T = stop.value
                return result
            self._suspended = asyncio.current_task()
            on_suspend()
            try:
                step, value = coroutine.send, (yield awaited)
            except BaseException as error:
                step, value = coroutine.throw, self._translate(error)
            self._suspended = None

    def _translate(self, error: BaseException) -> BaseException:
        cancelled, self._cancelled = self._cancelled, False
        if not cancelled or not isinstance(error, asyncio.CancelledError):
            return error
        if uncancel := getattr(self._suspended, "uncancel", None):  # from Python 3.11
            uncancel()
        return KeyboardInterrupt()
