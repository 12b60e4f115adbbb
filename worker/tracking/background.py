"""The threads and tasks that cells have started, and the keys whose objects they may hold."""

import asyncio
import threading
from typing import Any

from ..values.kinds import package_of

_MAX_GROUPS = 20


def _is_of_session(thread: threading.Thread) -> bool:
    """Python makes up an object for a thread that it did not start, and never drops it."""
    kind = type(thread)
    return package_of(kind) != "tqdm" and kind.__name__ not in ("_DummyThread", "SubshellThread")


class Background:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._known: set[Any] = set()
        self.groups: list[tuple[set[Any], set[str]]] = []  # threads and tasks, and their keys

    def _list_running(self) -> set[Any]:
        threads = filter(_is_of_session, threading.enumerate())
        return {*threads, *asyncio.all_tasks(self._loop)} - {asyncio.current_task(self._loop)}

    def _list_live(self) -> list[set[str]]:
        running = self._list_running() if self.groups else set()
        return [keys for started, keys in self.groups if started & running]

    @property
    def is_running(self) -> bool:
        return bool(self._list_live())

    def list_held(self) -> set[str]:
        return set().union(*self._list_live())

    def take_held(self) -> set[str]:
        """What threads and tasks may have changed since the last execution."""
        keys = set().union(*(keys for _, keys in self.groups))
        self.groups = [group for group in self.groups if group[0] & self._known]
        return keys

    def begin(self) -> None:
        """Where there were none, one that the loop has started since counts as the cell's."""
        if len(self._known) != 1:
            self._known = self._list_running()

    def ignore_started(self) -> None:
        self._known = self._list_running()

    def note_started(self, keys: set[str]) -> bool:
        """Returns whether a new thread or task runs, which is taken to hold those keys."""
        before, self._known = self._known, self._list_running()
        if started := self._known - before:
            self.groups.append((started, keys))
        if len(self.groups) > _MAX_GROUPS:
            oldest, second, *rest = self.groups
            self.groups = [((oldest[0] | second[0]) & self._known, oldest[1] | second[1]), *rest]
        return bool(started)
