"""The kernel's requests for a restore pass, other than those to replay a cell."""

import gc
import os
from typing import Any

from ..checkpoints import external_resources
from ..checkpoints.checkpoint_manager import CheckpointManager
from ..ipython import cells
from ..output import comms
from ..protocol.effects import Effects
from ..protocol.encoding import Json, decode_json, mend_text
from ..runtime import background, open_files
from ..tracking import audit
from ..tracking.tracker import Tracker
from .restorer import Restorer

VERBS = ("open", "load", "skip", "detach", "close")


class Passes:
    """A request that `resumes` leaves the namespace as it is, as for a restored worker."""

    def __init__(self, shell: Any, tracker: Tracker, checkpoints: CheckpointManager) -> None:
        self.restorer = Restorer(shell, tracker)
        self._shell, self._tracker, self._checkpoints = shell, tracker, checkpoints
        self._folder = os.getcwd()
        self._older_work: set[object] = set()
        self._open_files: open_files.OpenFiles | None = None

    def enter_overlay(self) -> None:
        self._open_files = open_files.OpenFiles()

    def detach_files(self) -> None:
        if self._open_files:
            self._open_files.detach()

    def leave_overlay(self) -> set[int]:
        """Once it is down, if it has been up. Returns the descriptors that fit no real file."""
        files, self._open_files = self._open_files, None
        unfit = files.connect(self._folder) if files else set()
        if files:
            self._tracker.holders.renew()
        return unfit

    def prepare_step(self, options: Json, facts: memoryview) -> list[str]:
        names = [] if options["resumes"] else self.restorer.prepare_step(facts, options["sees_all"])
        open_files.reenter_folder()
        return names

    def serve(self, options: Json, code: memoryview, facts: memoryview) -> tuple[Json, bytes]:
        """The reply, and the effects."""
        verb = options["do"]
        if verb == "open":
            self._open(options, facts)
            return {}, b""
        if verb == "close":
            return {}, self._close(options, facts)
        if verb == "detach":
            return {"ended": self._detach(options, facts)}, b""
        names = self.prepare_step(options, facts)
        self._remember(mend_text(decode_json(code)), options["count"])
        if verb == "load":
            return {}, self.restorer.load(names, options["forks"])
        audit.begin()
        return {}, self.restorer.end_step(set(), options["forks"])

    def _open(self, options: Json, facts: memoryview) -> None:
        self._older_work = background.list_working()
        self._tracker.background.note_started(set())
        self._tracker.lost.disarm()
        self._tracker.holders.renew()
        if options["overlaid"]:
            self.enter_overlay()
        if options["resync"]:
            comms.manager.resend_widgets()
        self.restorer.take_effects(facts)
        if not options["resumes"]:
            self.restorer.open()
        self._shell.is_replaying = True

    def _detach(self, options: Json, facts: memoryview) -> bool:
        if not options["resumes"]:
            self.restorer.prepare_state(facts)
        open_files.reenter_folder()
        ended = background.outwait(self._older_work)
        if not options["resumes"]:
            self.restorer.drop_unkept(facts)
        if self._open_files and self._open_files.list_new():
            gc.collect()
        self.detach_files()
        return ended

    def _close(self, options: Json, facts: memoryview) -> bytes:
        self._shell.is_replaying = False
        self._shell.displayhook.replayed_source = None
        self._shell.execution_count = options["counter"]
        unfit, out = self.leave_overlay(), Effects()
        if not options["resumes"]:
            self.restorer.close(facts)
        self.restorer.verify(facts, out)
        external_resources.report(self._tracker, external_resources.Ended(unfit), out)
        self._checkpoints.report_take_over(out)
        return out.encode()

    def _remember(self, code: str, count: int) -> None:
        """So that the functions among saved values have their source, and their globals known."""
        source = cells.transform(self._shell, code)
        self._shell.compile.cache(source, count, raw_code=code)
        self._tracker.analyse(source)
