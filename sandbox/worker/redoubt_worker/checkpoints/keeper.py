"""Carries out the kernel's order to fork, and makes a worker of a checkpoint that is woken."""

import asyncio
import contextlib
import mmap
import os
import signal
import time

from .. import background, channel
from ..encoding import Json
from ..tracking import effects, store
from ..tracking.effects import Effects
from ..tracking.tracker import Tracker
from . import copying, libraries, loops, ties
from .descriptors import Descriptors
from .threads import Threads

# A scribe that takes longer is waiting for a thread that it does not have.
_SCRIBE_SECONDS = 60
_MEASURING_SECONDS = 0.02
_MAX_SCRIBES = 16  # as many as init keeps


def _measure_memory() -> int:
    """What a copy may come to hold alone."""
    try:
        fd = os.open("/proc/self/statm", os.O_RDONLY)
    except OSError:  # cells have used up the descriptors
        return 0
    _, resident, of_files, *_ = os.read(fd, 200).split()
    os.close(fd)
    return (int(resident) - int(of_files)) * mmap.PAGESIZE


class Keeper:
    def __init__(self, tracker: Tracker, loop: asyncio.AbstractEventLoop) -> None:
        self.losses = Effects()  # of an heir
        self._tracker, self._loop = tracker, loop
        self._folder = os.getcwd()
        self._threads = Threads()
        self._scribes: list[int] = []
        self._memory, self._measured = 0, 0.0

    def measure_memory(self) -> int:
        """Not anew after each quick cell, in which it cannot have grown by much."""
        if (now := time.monotonic()) - self._measured > _MEASURING_SECONDS:
            self._memory, self._measured = _measure_memory(), now
        return self._memory

    def has_scribes(self) -> bool:
        self._scribes = [pid for pid in self._scribes if os.path.exists(f"/proc/{pid}")]
        return bool(self._scribes)

    def fork(self, order: Json) -> Json | None:
        """Call it while the loop stands still. Returns the reply, or None in an heir."""
        saver = self._tracker.saver
        reply: Json = {}
        if order["scribe"] and saver.can_be_delegated:
            with contextlib.suppress(OSError):
                reply["scribe"] = self._start_scribe()
        saver.catch_up()
        if not order["checkpoint"]:
            return reply
        try:
            taken = self._take_checkpoint()
        except OSError as error:
            taken = {"hindrance": f"forking failed: {error}"}
        return None if taken is None else reply | taken

    def _start_scribe(self) -> int:
        descriptors = Descriptors()
        with store.pledge(), copying.stillness():
            if pid := copying.split(descriptors.release):
                self._tracker.saver.hand_over()
                self._scribes = [*self._scribes[-_MAX_SCRIBES:], pid]
                return pid
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
                signal.alarm(_SCRIBE_SECONDS)
                self._tracker.saver.catch_up()
            finally:
                os._exit(0)

    def _take_checkpoint(self) -> Json | None:
        def prepare() -> None:
            descriptors.release()
            # When memory runs out, the worker must be the one to die.
            copying.set_own("oom_score_adj", b"0")

        if hindrance := self._threads.prepare_fork():
            return {"hindrance": hindrance}
        copying.give_back_free_memory()
        descriptors, had_children = Descriptors(), bool(background.list_processes())
        with copying.stillness():
            pid = copying.split(prepare)
            if not pid:
                copying.park()
                self._revive(descriptors, had_children)
                return None
        if hindrance := self._threads.check_after_fork():
            os.kill(pid, signal.SIGKILL)
            return {"hindrance": hindrance}
        return {"checkpoint": pid}

    def _revive(self, descriptors: Descriptors, had_children: bool) -> None:
        try:
            copying.set_own("oom_score_adj", b"1000")
            channel.take_over()
            found = ties.Ties()
            for fd in descriptors.find_overtaken():
                found.drop_buffered(fd)
            descriptors.restore(self._folder)
            for loop in found.list_loops() if descriptors.count_event_sets() > 1 else [self._loop]:
                descriptors.severed -= loops.renew(loop)
            asyncio.set_event_loop(self._loop)
            self.losses = Effects()
            found.report(self._tracker, descriptors, had_children, self.losses)
            if had_children:
                self.losses.add(effects.FLAG, "processes")
            if asyncio.all_tasks(self._loop):
                self.losses.add(effects.FLAG, "tasks")
            libraries.forget_helpers()
        except BaseException:
            os._exit(1)  # the kernel turns to the other ways
