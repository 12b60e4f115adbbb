"""The kernel's orders for a round of restoring, but for the cells that it has replayed."""

import os
from typing import Any

from . import background, cells, files
from .encoding import Json, decode_json
from .tracking.restorer import Restorer
from .tracking.tracker import Tracker

VERBS = ("open", "load", "skip", "detach", "close")


class Rounds:
    def __init__(self, shell: Any, tracker: Tracker) -> None:
        self.restorer = Restorer(shell, tracker)
        self._shell, self._tracker = shell, tracker
        self._folder = os.getcwd()
        self._older_files: set[tuple[int, int]] = set()
        self._older_work: set[object] = set()
        self._open_files: files.OpenFiles | None = None

    def prepare_step(self, order: Json, facts: memoryview) -> list[str]:
        names = self.restorer.prepare_step(facts, order.get("sees_all", False))
        files.reenter_folder()
        return names

    def serve(self, order: Json, arguments: list[memoryview]) -> tuple[Json, bytes]:
        """The reply, and the effects."""
        verb, (*code, facts) = order["do"], arguments
        if verb == "open":
            self._older_files, self._older_work = files.list_open(), background.list_working()
            files.reenter_folder()
            self.restorer.open(facts)
            # Replayed cells are in the history already.
            self._shell.history_manager.store_inputs = lambda *arguments: None
        elif verb == "close":
            del self._shell.history_manager.store_inputs
            self._shell.displayhook.replayed_source = None
            self._shell.execution_count = order["counter"]
            if self._open_files:
                self._open_files.reopen(self._folder)
            return {}, self.restorer.close(facts)
        elif verb == "detach":
            self.prepare_step(order, facts)
            ended = background.outwait(self._older_work)
            self.restorer.end_transactions()
            self._open_files = files.OpenFiles(self._older_files)
            return {"ended": ended}, b""
        else:
            loaded = all(map(self.restorer.load, self.prepare_step(order, facts)))
            self.restorer.end_step()
            self._remember(decode_json(code[0]), order["count"])
            return {"status": "ok" if loaded else "error"}, b""
        return {}, b""

    def _remember(self, code: str, count: int) -> None:
        """So that the functions among saved values have their source, and their globals known."""
        source = cells.transform(self._shell, code)
        self._shell.compile.cache(source, count, raw_code=code)
        self._tracker.analyse(source)
