"""Reads the kernel's frames: on the loop, and in a thread while a cell keeps the loop from it."""

import _thread
import asyncio
import contextlib
import os
import select
from collections.abc import Callable

from redoubt_protocol import Child

from ..protocol import channel

Received = tuple[int, int, memoryview]


class Listener:
    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        on_frame: Callable[[Received | None], None],
        take_at_once: Callable[[Received], bool],
    ) -> None:
        """`on_frame` gets, on the loop, what `take_at_once` has not taken, and None at the end."""
        self._loop, self._on_frame, self._take_at_once = loop, on_frame, take_at_once
        self._reading, self._running = _thread.allocate_lock(), _thread.allocate_lock()
        self._stop = -1  # an eventfd, while there is a thread

    def listen_on_loop(self) -> None:
        self._loop.add_reader(Child.REQUESTS, self._receive)

    def _receive(self) -> None:
        if channel.in_forked_child():
            return
        if self._stop >= 0 or not self._reading.acquire(blocking=False):
            self._loop.remove_reader(Child.REQUESTS)
            return
        frame = None
        try:
            frame = channel.receive()
        except EOFError:
            self._loop.remove_reader(Child.REQUESTS)
        finally:
            self._reading.release()
        self._on_frame(frame)

    def start_thread(self) -> None:
        """Also from a signal handler, where `threading` might wait for a lock of the cell's."""
        if not self._running.acquire(blocking=False):
            return
        try:
            self._stop = os.eventfd(0)
            _thread.start_new_thread(self._listen, ())
        except (OSError, RuntimeError):  # at a limit; requests then wait for the cell
            self._running.release()

    def _listen(self) -> None:
        try:
            poller = select.poll()
            for fd in (Child.REQUESTS, self._stop):
                poller.register(fd, select.POLLIN)
            with self._reading, contextlib.suppress(EOFError):
                while self._stop not in dict(poller.poll()):
                    if not self._take_at_once(frame := channel.receive()):
                        self._loop.call_soon_threadsafe(self._on_frame, frame)
        finally:
            self._running.release()

    def stop_thread(self) -> None:
        if self._stop < 0:
            return
        os.eventfd_write(self._stop, 1)
        with self._running:
            os.close(self._stop)
            self._stop = -1
        self.listen_on_loop()
