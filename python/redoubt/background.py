"""An event loop in a thread of its own, for callers that have none or must not lend theirs."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

# By process, since a fork has none of its parent's threads.
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def _find_loop() -> asyncio.AbstractEventLoop:
    if os.getpid() not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(os.getpid(), loop) is loop:
            threading.Thread(target=loop.run_forever, name="redoubt", daemon=True).start()
        else:
            loop.close()
    return _loops[os.getpid()]


def wait(work: Coroutine[Any, Any, T]) -> T:
    """Runs it there, and blocks meanwhile. Ctrl-C cancels it."""
    future = asyncio.run_coroutine_threadsafe(work, _find_loop())
    try:
        return future.result()
    finally:
        future.cancel()
