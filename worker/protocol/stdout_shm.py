"""Takes a burst of printing into memory that init shares; see sandbox/init/stdout_shm.h."""

import mmap
import os
import threading
import time
from collections.abc import Callable

from redoubt_protocol import Child, Record

from . import channel

_TAKEN, _RIVALED, _TEXT = range(3)
# A burst is so many writes in so short a time, with no text on fd 1 or 2 between them.
_BURST_WRITES = 128
_BURST_SECONDS = 0.01


class StdoutShm:
    def __init__(self, on_text: Callable[[str], None]) -> None:
        """`on_text` gets what it has held, as it closes."""
        self._memory = mmap.mmap(Child.SHM, 0)
        os.close(Child.SHM)
        self._memory.seek(0, os.SEEK_END)
        # It raises ValueError, and takes nothing, once the shared buffer is full or closed.
        self.put = self._memory.write
        self._on_text = on_text
        self._opening = threading.Lock()
        self._writes, self._since = 0, 0.0

    def note_write(self, request: int) -> bool:
        """For each that has gone the other way. Returns whether it has opened for that request."""
        self._writes += 1
        if self._writes < _BURST_WRITES:
            return False
        now = time.monotonic()
        is_burst = now - self._since < _BURST_SECONDS and not self._memory[_RIVALED]
        self._writes, self._since, self._memory[_RIVALED] = 0, now, 0
        return is_burst and self._open(request)

    def _open(self, request: int) -> bool:
        if not self._opening.acquire(blocking=False):
            return False
        try:
            if self._memory[_TAKEN]:
                return False
            self._memory[_TAKEN] = 1
            channel.tell_init(Record.OPEN_SHM, request)
            channel.close_shm = self._close
            self._memory.seek(_TEXT)
            return True
        finally:
            self._opening.release()

    def _close(self) -> None:
        end = self._memory.tell()
        self._memory.seek(0, os.SEEK_END)
        self._since = time.monotonic()
        text = self._memory[_TEXT:end].partition(b"\0")[0]
        if not channel.in_forked_child():
            channel.tell_init(Record.CLOSE_SHM)
        channel.close_shm = None
        self._on_text(text.decode(errors="replace"))
