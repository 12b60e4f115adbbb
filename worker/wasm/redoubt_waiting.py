"""Waiting that blocks and that SIGINT ends: select, sleep and asyncio's loop.

Pyodide's own would either spin or return to Node's event loop, as the worker's code cannot.
"""

import _thread
import asyncio
import functools
import math
import select
import selectors
import sys
import time
from typing import Any

descriptors = __import__("redoubt_host").descriptors  # see descriptors.mjs

_select = select.select


def _wait(seconds: float | None) -> None:
    """It may return early."""
    descriptors.wait(math.inf if seconds is None else seconds * 1000)
    if descriptors.takeSignal():
        _thread.interrupt_main()


@functools.wraps(time.sleep)
def _sleep(seconds: float, /) -> None:
    if not seconds >= 0:
        raise ValueError("sleep length must be non-negative")
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        _wait(left)


@functools.wraps(_select)
def _select_patiently(reading: Any, writing: Any, other: Any, timeout: float | None = None) -> Any:
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    while not any(ready := _select(reading, writing, other, 0)):
        if (left := deadline - time.monotonic()) <= 0:
            break
        _wait(left)
    return ready


class _Selector(selectors.SelectSelector):
    def select(self, timeout: float | None = None) -> Any:
        if (ready := super().select(0)) or timeout == 0:
            return ready
        _wait(timeout)
        return super().select(0)


class _Loop(asyncio.SelectorEventLoop):
    """There is no pair of sockets for it to wake itself with."""

    def __init__(self) -> None:
        super().__init__(_Selector())

    def _make_self_pipe(self) -> None:
        pass

    def _close_self_pipe(self) -> None:
        pass

    def _write_to_self(self) -> None:
        descriptors.wake()


def install() -> None:
    vars(time).update(sleep=_sleep)
    vars(select).update(select=_select_patiently)
    vars(asyncio).update(run=asyncio.runners.run)
    events = sys.modules["asyncio.events"]
    policy = events._BaseDefaultEventLoopPolicy()
    policy._loop_factory = _Loop
    events._set_event_loop_policy(policy)
    events._set_running_loop(None)
