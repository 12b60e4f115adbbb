"""Lets a cell call asyncio.run(), although the session's own loop is running around it."""

import asyncio
import functools
from typing import Any


def allow_asyncio_run(loop: asyncio.AbstractEventLoop) -> None:
    original = asyncio.run

    @functools.wraps(original)
    def run(*args: Any, **kwargs: Any) -> Any:
        # Inside a task it is the mistake that it always is.
        if asyncio._get_running_loop() is not loop or asyncio.current_task(loop):
            return original(*args, **kwargs)
        asyncio._set_running_loop(None)
        try:
            return original(*args, **kwargs)
        finally:
            asyncio.set_event_loop(loop)
            asyncio._set_running_loop(loop)

    asyncio.run = run
