"""An event loop in a thread of its own, for callers that have none or must not lend theirs."""

import asyncio
import contextvars
import os
import queue
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")
Jobs = queue.SimpleQueue[Callable[[], None] | None]

# By process, since a fork has none of its parent's threads.
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_caller: contextvars.ContextVar[Jobs | None] = contextvars.ContextVar("caller", default=None)


def _find_loop() -> asyncio.AbstractEventLoop:
    if os.getpid() not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(os.getpid(), loop) is loop:
            threading.Thread(target=loop.run_forever, name="redoubt", daemon=True).start()
        else:
            loop.close()
    return _loops[os.getpid()]


def wait(work: Coroutine[Any, Any, T]) -> T:
    """Runs it there, and blocks meanwhile, but for its `call`s. Ctrl-C cancels it."""
    jobs: Jobs = queue.SimpleQueue()
    token = _caller.set(jobs)
    try:
        future = asyncio.run_coroutine_threadsafe(work, _find_loop())
    finally:
        _caller.reset(token)
    try:
        future.add_done_callback(lambda _: jobs.put(None))
        while job := jobs.get():
            job()
        return future.result()
    finally:
        future.cancel()


def has_caller() -> bool:
    return _caller.get() is not None


async def call(function: Callable[[], T]) -> T:
    """On the thread that waits, whose objects the user's function may need; else on another."""
    jobs, context = _caller.get(), contextvars.copy_context()
    if not jobs:
        return await asyncio.to_thread(function)
    outcome: Future[T] = Future()

    def job() -> None:
        if outcome.set_running_or_notify_cancel():
            context.run(_caller.set, None)
            try:
                outcome.set_result(context.run(function))
            except Exception as error:
                outcome.set_exception(error)

    jobs.put(job)
    return await asyncio.wrap_future(outcome)
