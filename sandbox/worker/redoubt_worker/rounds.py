"""The kernel's orders for a round of restoring, other than those to replay a cell."""

import os
from typing import Any

from . import background, cells, comms, files
from .checkpoints.keeper import Keeper
from .encoding import Json, decode_json, mend_text
from .tracking.restorer import Restorer
from .tracking.tracker import Tracker

VERBS = ("open", "load", "skip", "detach", "close")


class Rounds:
    """An order that `resumes` is for a checkpoint's heir, whose namespace is left as it is."""

    def __init__(self, shell: Any, tracker: Tracker, keeper: Keeper) -> None:
        self.restorer = Restorer(shell, tracker)
        self._shell, self._tracker, self._keeper = shell, tracker, keeper
        self._folder = os.getcwd()
        self._older_files: set[tuple[int, int]] = set()
        self._older_work: set[object] = set()
        self._open_files: files.OpenFiles | None = None

    def prepare_step(self, order: Json, facts: memoryview) -> list[str]:
        names = [] if order["resumes"] else self.restorer.prepare_step(facts, order["sees_all"])
        files.reenter_folder()
        return names

    def serve(self, order: Json, arguments: list[memoryview]) -> tuple[Json, bytes]:
        """The reply, and the effects."""
        verb, (*code, facts) = order["do"], arguments
        if verb == "open":
            return {}, self._open(order, facts)
        if verb == "close":
            return {}, self._close(order, facts)
        if verb == "detach":
            return {"ended": self._detach(order, facts)}, b""
        loaded = all(map(self.restorer.load, self.prepare_step(order, facts)))
        self.restorer.end_step()
        self._remember(mend_text(decode_json(code[0])), order["count"])
        return {"status": "ok" if loaded else "error"}, b""

    def _open(self, order: Json, facts: memoryview) -> bytes:
        self._older_work = background.list_working()
        if order["resumes"]:
            # The cells to come use its open files, so those go beneath the shield too.
            self._older_files = set()
            files.OpenFiles(self._older_files).reopen(self._folder)
        else:
            self._older_files = files.list_open()
            files.reenter_folder()
            self.restorer.open()
        if order["resumes"] and order["resync"]:
            comms.manager.resend_widgets()
        self.restorer.store_inputs(facts)
        # Replayed cells are in the history already.
        self._shell.history_manager.store_inputs = lambda *arguments: None
        return self._keeper.losses.encode() if order["resumes"] else b""

    def _detach(self, order: Json, facts: memoryview) -> bool:
        self.prepare_step(order, facts)
        ended = background.outwait(self._older_work)
        self.restorer.end_transactions()
        self._open_files = files.OpenFiles(self._older_files)
        return ended

    def _close(self, order: Json, facts: memoryview) -> bytes:
        del self._shell.history_manager.store_inputs
        self._shell.displayhook.replayed_source = None
        self._shell.execution_count = order["counter"]
        if self._open_files:
            self._open_files.reopen(self._folder)
        self._open_files = None
        if not order["resumes"]:
            self.restorer.close(facts)
        return self.restorer.verify(facts)

    def _remember(self, code: str, count: int) -> None:
        """So that the functions among saved values have their source, and their globals known."""
        source = cells.transform(self._shell, code)
        self._shell.compile.cache(source, count, raw_code=code)
        self._tracker.analyse(source)
