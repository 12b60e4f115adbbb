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
        self._set_back: list[bytes] | None = None  # the same, unless it has come from a dump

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
        real = (os.path.join(self._folder, os.fsdecode(path)) for *_, path in effects.decode(facts))
        real_folders = tuple(f"{os.path.normpath(each)}/" for each in real)
        try:
            if options["dump"]:
                return reply if self._write_dump(options, real_folders) else None
            if options["checkpoint"]:
                reply["checkpoint"] = self._take_checkpoint(options, real_folders)
        except OSError as error:
            return reply | {"blocker": str(error)}
        return None if reply.get("checkpoint") == 0 else reply

    def _plan(
        self, versions: FileVersions, options: Json, real_folders: tuple[str, ...]
    ) -> preload.Checkpoint:
        if not preload.library:
            raise OSError(forking.NO_LIBRARY)
        # A fork would hold on to free memory, and to use it again would then mean copying it.
        if self._memory > _TRIM_ABOVE and (trim := getattr(preload.library, "malloc_trim", None)):
            trim(None)
        plan = versions.plan(options["file_room"], real_folders)
        copied = plan.versions[: plan.version_count]
        self._tracker.stores.stamp({os.fsdecode(each.path) for each in copied})
        plan.folder = os.fsencode(open_files.current_folder(self._folder))
        plan.fallback_folder = os.fsencode(self._folder)
        plan.last_process = background.find_last_process()
        record = calls.prepare_hold() if options["holds"] else b""
        plan.call, plan.call_size = record, len(record)
        return plan

    def _write_dump(self, options: Json, real_folders: tuple[str, ...]) -> bool:
        versions, worker = FileVersions(for_dump=True), os.getpid()
        plan = self._plan(versions, options, real_folders)
        with versions.offer_to_forks() as fifo:
            if forking.write_dump(plan, fifo):
                return True
        self._set_back = None
        self._note_take_over(plan, worker)
        return False

    def _take_checkpoint(self, options: Json, real_folders: tuple[str, ...]) -> int:
        plan, worker = self._plan(self._versions, options, real_folders), os.getpid()
        if pid := forking.take_checkpoint(plan):
            self._versions.keep(pid)
            return pid
        self._set_back = [
            each.path
            for each in plan.versions[: plan.version_count]
            if each.is_set_back and each.state != preload.LOST
        ]
        self._note_take_over(plan, worker)
        return 0

    def _note_take_over(self, plan: preload.Checkpoint, worker: int) -> None:
        versions = plan.versions[: plan.version_count]
        self._ended = external_resources.Ended(
            _list_dead_descriptors(),
            [each.start for each in plan.mappings[: plan.mapping_count] if each.is_lost],
            [os.fsdecode(each.path) for each in versions if each.state == preload.LOST],
            self._tracker.stores.list_changed(),
            processes=bool(plan.last_process),
            pid=os.getpid() != worker,
        )
        libraries.forget_helpers()
        libraries.reseed_tls()

    def report_take_over(self, out: Effects) -> None:
        """Once, in a restored worker that has caught up: what has not outlasted the death."""
        ended, self._ended = self._ended, None
        if not ended:
            return
        external_resources.report(self._tracker, ended, out)
        if ended.processes:
            out.add(Effect.FLAG, "processes")
        if self._set_back is None:
            return
        for path in self._set_back:
            if not path.startswith(b"/proc/"):
                out.add(Effect.FLAG, "file", path.removeprefix(os.fsencode(self._folder + "/")))
        if self._tracker.background.is_running:
            out.add(Effect.FLAG, "tasks")
