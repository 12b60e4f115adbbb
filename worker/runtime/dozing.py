"""Has init stop an idle sandbox, so that nothing needs to watch it; see sandbox/init/doze.h."""

import asyncio
import os
import signal
import time
from collections.abc import Callable
from typing import Any

from ..protocol import channel
from . import background

_IDLE_SECONDS = 1.0
_OWN_DESCRIPTORS = 2  # the loop's own socket, and the requests


def _has_nothing_ahead(loop: Any) -> bool:
    timers = signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF
    return (
        not loop._ready
        and all(handle.cancelled() for handle in loop._scheduled)
        and len(loop._selector.get_map()) == _OWN_DESCRIPTORS
        and not any(signal.getitimer(timer)[0] for timer in timers)
        and signal.getsignal(signal.SIGCONT) == signal.SIG_DFL
        and len(os.listdir("/proc/self/task")) == 1
        and not background.list_processes()
    )


class Dozer:
    def __init__(self, loop: asyncio.AbstractEventLoop, is_busy: Callable[[], bool]) -> None:
        self._loop, self._is_busy = loop, is_busy
        self._active = 0.0
        self._is_looking = False

    def note_activity(self) -> None:
        self._active = time.monotonic()
        if not self._is_looking:
            self._is_looking = True
            self._loop.call_later(_IDLE_SECONDS, self._look)

    def _look(self) -> None:
        left = self._active + _IDLE_SECONDS - time.monotonic()
        if left > 0 or self._is_busy():
            self._loop.call_later(left if left > 0 else _IDLE_SECONDS, self._look)
            return
        self._is_looking = False
        try:
            may_doze = not channel.in_forked_child() and _has_nothing_ahead(self._loop)
        except (OSError, AttributeError):
            may_doze = False
        if may_doze:
            channel.doze()
