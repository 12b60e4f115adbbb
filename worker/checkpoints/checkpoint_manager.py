"""Carries out the kernel's request to fork, and makes a worker of a checkpoint that is woken."""

import asyncio
import contextlib
import mmap
import os
import time

from redoubt_protocol import Effect

from ..protocol import calls, effects
from ..protocol.effects import Effects
from ..protocol.encoding import Json
from ..runtime import background, forking, open_files, preload
from ..tracking.tracker import Tracker
from . import external_resources, libraries
from .file_versions import FileVersions

_MEASURING_SECONDS = 0.02
_LEAST_PRIORITY = 19
_TRIM_ABOVE = 256 << 20  # in a smaller worker, trimming costs more than it saves


def _measure_memory() -> int:
    """What a copy may come to hold alone."""
    try:
        fd = os.open("/proc/self/statm", os.O_RDONLY)
    except OSError:  # cells have used up the descriptors
        return 0
    _, resident, of_files, *_ = os.read(fd, 200).split()
    os.close(fd)
    return (int(resident) - int(of_files)) * mmap.PAGESIZE


def _list_dead_descriptors() -> set[int]:
    found, fd = set(), -1
    while (fd := preload.library.redoubt_next_dead_descriptor(fd)) >= 0:
        found.add(fd)
    return found


class CheckpointManager:
    def __init__(self, tracker: Tracker, loop: asyncio.AbstractEventLoop) -> None:
        self._tracker, self._loop = tracker, loop
        self._folder = os.getcwd()
        self._versions = FileVersions()
        self._memory, self._measured = 0, 0.0
        self._ended: external_resources.Ended | None = None  # in a restored worker
        self._set_back: list[bytes] = []  # the same

    def measure_memory(self) -> int:
        """Not anew after each quick cell, in which it cannot have grown by much."""
        if (now := time.monotonic()) - self._measured > _MEASURING_SECONDS:
            self._memory, self._measured = _measure_memory(), now
        return self._memory

    def fork(self, options: Json, facts: memoryview) -> Json | None:
        """Call it while the loop stands still. Returns the reply, or None in a restored worker."""
        saver = self._tracker.saver
        reply: Json = {}
        if options["saver"] and (saver.is_behind or saver.unhashed):
            with contextlib.suppress(OSError):
                reply["saver"] = saver.delegate(_LEAST_PRIORITY)
        saver.catch_up()
        if not options["checkpoint"]:
            return reply
        real = (os.path.join(self._folder, os.fsdecode(path)) for *_, path in effects.decode(facts))
        try:
            pid = self._take_checkpoint(
                options, tuple(f"{os.path.normpath(each)}/" for each in real)
            )
        except OSError as error:
            return reply | {"blocker": str(error)}
        return reply | {"checkpoint": pid} if pid else None

    def _take_checkpoint(self, options: Json, real_folders: tuple[str, ...]) -> int:
        if not preload.library:
            raise OSError(forking.NO_LIBRARY)
        # A fork would hold on to free memory, and to use it again would then mean copying it.
        if self._memory > _TRIM_ABOVE and (trim := getattr(preload.library, "malloc_trim", None)):
            trim(None)
        plan, worker = self._versions.plan(options["file_room"], real_folders), os.getpid()
        plan.folder = os.fsencode(open_files.current_folder(self._folder))
        plan.fallback_folder = os.fsencode(self._folder)
        plan.last_process = background.find_last_process()
        record = calls.prepare_hold() if options["holds"] else b""
        plan.call, plan.call_size = record, len(record)
        if pid := forking.take_checkpoint(plan):
            self._versions.keep(pid)
            return pid
        self._versions.keep_inodes()
        versions = plan.versions[: plan.version_count]
        self._set_back = [
            each.path for each in versions if each.is_set_back and each.state != preload.LOST
        ]
        self._ended = external_resources.Ended(
            _list_dead_descriptors(),
            [each.start for each in plan.mappings[: plan.mapping_count] if each.is_lost],
            [os.fsdecode(each.path) for each in versions if each.state == preload.LOST],
            processes=bool(plan.last_process),
            pid=os.getpid() != worker,
        )
        libraries.forget_helpers()
        return 0

    def report_take_over(self, out: Effects) -> None:
        """Once, in a restored worker that has caught up: what has not outlasted the death."""
        ended, self._ended = self._ended, None
        if not ended:
            return
        external_resources.report(self._tracker, ended, out)
        for path in self._set_back:
            if not path.startswith(b"/proc/"):
                out.add(Effect.FLAG, "file", path.removeprefix(os.fsencode(self._folder + "/")))
        if ended.processes:
            out.add(Effect.FLAG, "processes")
        if self._tracker.background.is_running:
            out.add(Effect.FLAG, "tasks")
