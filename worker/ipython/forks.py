"""A child that a cell forks may print and display, but never goes on as a second worker."""

import asyncio
import faulthandler
import os
import signal
import sys
import traceback
from typing import NoReturn

from ..output import streams
from ..protocol import channel


def end_child(error: BaseException | None = None) -> NoReturn:
    """Exit as a script would that ended here."""
    status = 0
    if isinstance(error, SystemExit) and isinstance(error.code, int | None):
        status = error.code or 0
    elif isinstance(error, SystemExit):
        print(error.code, file=sys.stderr)
        status = 1
    elif error is not None:
        traceback.print_exception(error)
        status = 1
    streams.flush()
    os._exit(status & 0xFF)


def guard(loop: asyncio.AbstractEventLoop) -> None:
    def detach() -> None:
        if channel.copying:
            return
        faulthandler.disable()  # its report would be taken for the worker's
        if getattr(signal.getsignal(signal.SIGINT), "__module__", "").startswith("redoubt_worker"):
            signal.signal(signal.SIGINT, signal.default_int_handler)
        loop.stop()  # for a child of a callback or task, which would return into the loop

    os.register_at_fork(after_in_child=detach)
