"""Carries out the kernel's plan for bringing keys back, around the values that are still alive."""

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

from ..encoding import decode_json, mend_text
from . import effects, outside, saving
from .effects import UNKNOWN, Effects
from .namespace import MISSING
from .tracker import Tracker

_VERIFY_SECONDS = 10.0
_GLANCE_SECONDS = 0.05


class Restorer:
    """A round is: open, any steps, close and verify. The last step only sets the state."""

    def __init__(self, shell: Any, tracker: Tracker) -> None:
        self._shell, self._tracker, self._namespace = shell, tracker, tracker.namespace
        self._live: dict[str, Any] = {}
        self._made: dict[str, Any] = {}
        self._outputs: list[str] = []
        self._unset: list[str] = []

    def _clear(self) -> dict[str, Any]:
        keys = self._namespace.keys()
        values = {key: self._namespace.get(key) for key in keys}
        for key in keys:
            self._namespace.put(key, MISSING)
        return values

    def open(self) -> None:
        """Steps bind old versions of names, so the live ones are put aside."""
        self._live, self._made = self._clear(), {}
        self._tracker.hidden.rewind()
        outside.connections = []

    def store_inputs(self, facts: memoryview) -> None:
        for _, count, code in effects.decode(facts):
            self._shell.pad_inputs(int(count))
            self._shell.history_manager.store_inputs(int(count), mend_text(decode_json(code)))

    def prepare_step(self, facts: memoryview, sees_all: bool) -> list[str]:
        """Gives it the names and state that it had the first time. Returns the files to load."""
        if sees_all:
            self._clear()
        self._outputs, files = [], []
        for tag, key, data in effects.decode(facts):
            if tag == effects.STATE:
                self._tracker.hidden.expect(key, data)
            elif tag == effects.LOAD:
                files.append(key)
            elif tag == effects.KEEP:
                self._outputs.append(key)
            else:
                source = {effects.FRESH: self._made, effects.BORROWED: self._live}.get(tag, {})
                self._namespace.put(key, source.get(key, MISSING))
        self._unset = self._tracker.hidden.apply()
        self._namespace.point_underscores(self._tracker.hidden.recent)
        return files

    def end_step(self) -> None:
        self._made |= {key: self._namespace.get(key) for key in self._outputs}

    def load(self, name: str) -> bool:
        try:
            values = saving.load(name, self._namespace)
        except Exception:
            return False
        self._made |= values
        return True

    def end_transactions(self) -> None:
        """An open one would carry the replay's pages into the real file. Its names are lost."""
        connections, outside.connections = outside.connections or [], None
        for connection in connections:
            with contextlib.suppress(Exception):
                if connection.in_transaction and outside.has_file(connection):
                    connection.close()
                    for key, value in list(self._made.items()):
                        if any(each is connection for each in (value, *gc.get_referents(value))):
                            del self._made[key]

    def close(self, facts: memoryview) -> None:
        """Puts the live names back, but for those that an undo has taken, and adds the kept."""
        values = self._live
        for tag, key, _ in effects.decode(facts):
            values[key] = self._made.get(key, MISSING) if tag == effects.KEEP else MISSING
        self._clear()
        for key, value in values.items():
            self._namespace.put(key, value)
        gone = {key for key, value in values.items() if value is MISSING}
        self._tracker.facts.update(dict.fromkeys(gone & self._tracker.facts.of.keys()), set())
        self._live, self._made = {}, {}
        self._namespace.point_underscores(self._tracker.hidden.recent)
        self._namespace.take_changes()

    def verify(self, facts: memoryview) -> bytes:
        """Returns the fingerprint of each key that is kept. One that is missing is lost."""
        tracker, out = self._tracker, Effects()
        entries = list(effects.decode(facts))
        kept = {key: data for tag, key, data in entries if tag == effects.KEEP}
        tracker.waiting = {key for tag, key, _ in entries if tag == effects.WAITING}
        checkable = [key for key, data in kept.items() if data != UNKNOWN.encode()]
        seen = tracker.observe_all(checkable, _VERIFY_SECONDS, set())
        seen |= tracker.observe_all([k for k in kept if k not in seen], _GLANCE_SECONDS, set())
        tracker.facts.update(seen, set(seen))
        haunted = tracker.list_haunted()  # they go on with the object that this one replaces
        for key, fact in seen.items():
            if fact:
                unsure = key in haunted and fact.mutable
                out.add(effects.BOUND, key, UNKNOWN if unsure else fact.print)
        for key in self._unset:
            out.add(effects.STATE, key)
        self._unset = []
        return out.encode()

    @contextlib.contextmanager
    def placeholders(self) -> Iterator[None]:
        """For completion, which offers the waiting names without their values."""
        names = [key for key in self._tracker.waiting if key.isidentifier()]
        names = [name for name in names if name not in self._namespace.names]
        self._namespace.names.update(dict.fromkeys(names))
        try:
            yield
        finally:
            for name in names:
                self._namespace.names.pop(name, None)
