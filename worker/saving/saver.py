"""Chooses which of an execution's values to save and to fingerprint whole, and where."""

import contextlib
import functools
import io
import os
import types
from collections.abc import Callable, Iterable
from typing import IO, Any

from redoubt_protocol import Effect, Frame

from ..protocol import channel
from ..protocol.effects import UNKNOWN, Effects
from ..runtime import forking
from ..values import fingerprint, kinds, library_values
from ..values.bytecode import NOTHING
from ..values.namespace import MISSING, MODULE, Namespace, is_name
from ..values.value_cache import ValueCache
from . import pickling, store
from .pickling import Unit

# Smaller groups share unit 0, and are on disk before the reply, or unit 1 if their fingerprints
# have yet to be taken. Each other has a unit of its own.
_SMALL_SIZE = 1 << 20
_SMALL_SECONDS = 0.05
_MAX_UNITS = 32
# What is too large to be followed is many small objects, which pickle far more slowly than arrays.
_BYTES_PER_SECOND, _VAGUE_BYTES_PER_SECOND = 3e8, 2e7
_LEAST_SECONDS, _MOST_SECONDS = 2.0, 20.0
_PRINTS_PER_FRAME = 40
# Not the least, since it also counts against other programs, and an undo may be waiting.
_SESSION_PRIORITY = b"5"


class Saver:
    def __init__(self, namespace: Namespace, facts: ValueCache) -> None:
        # The keys whose fingerprint a quick look could not take, each with its execution's serial.
        self.unhashed: dict[str, int] = {}
        self.is_urgent = False  # those are to be taken before any other code runs
        self._namespace, self._values = namespace, facts
        self._later: list[Callable[[], object]] = []
        self._to_save: set[str] = set()  # the keys in those files
        self._prints: dict[str, str | None] = {}  # while it catches up

    @property
    def is_behind(self) -> bool:
        return bool(self._later) or (self.is_urgent and bool(self.unhashed))

    def _get(self, key: str) -> Any:
        value = self._namespace.get(key)
        if value is MISSING and key.startswith(MODULE):
            return library_values.find_state_of(key.removeprefix(MODULE), MISSING)
        return value

    def take_prints(self, values: dict[str, Any], may_fork: bool) -> dict[str, str | None]:
        """Whole ones, in a fork where that is needed and allowed."""
        found: dict[str, str | None] = {}
        rest = {}
        for key in values:
            value = self._get(key) if key.startswith(MODULE) else values[key]
            try:
                found[key] = (
                    None if value is MISSING else fingerprint.take_quick(value, _SMALL_SECONDS)
                )
            except fingerprint.NeedsMoreError:
                rest[key] = value

        def take_rest() -> dict[str, str | None]:
            return {key: fingerprint.take_whole(value) for key, value in rest.items()}

        if rest and may_fork:
            with contextlib.suppress(OSError):
                return found | forking.compute_apart(take_rest, with_native_threads=True)
        return found | take_rest()

    def _make_unit(self, group: set[str], written: set[str]) -> Unit:
        unit = Unit([])
        for key in sorted(group):
            value = self._namespace.get(key)
            is_code = type(value) is types.FunctionType or issubclass(type(value), type)
            if is_code and is_name(key) and key not in written:
                unit.anchors[kinds.ident(value)] = key
                unit.held_by_anchors |= self._values.of[key].objects
            else:
                unit.keys.append(key)
                unit.has_columns |= bool(self._values.of[key].memory.columns)
                unit.has_functions |= self._values.of[key].usage is not NOTHING
        return unit

    def save(
        self,
        groups: list[set[str]],
        written: set[str],
        serial: int,
        limit: int,
        worth: float,
        out: Effects,
    ) -> None:
        """`worth` is the time that a large group may take to be saved."""
        small, small_units, number = io.BytesIO(), [], 1
        unhashed_units: list[Unit] = []
        for group in groups:
            unit = self._make_unit(group, written)
            facts = [self._values.of[key] for key in unit.keys]
            if not facts or any(key.startswith(MODULE) for key in group):
                continue
            size, vague = max(each.size for each in facts), any(each.vague for each in facts)
            seconds = size / (_VAGUE_BYTES_PER_SECOND if vague else _BYTES_PER_SECOND)
            if size < _SMALL_SIZE and not vague and all(each.print != UNKNOWN for each in facts):
                room = min(4 * _SMALL_SIZE, limit - small.tell())
                if pickling.dump(small, unit, self._namespace, room, _SMALL_SECONDS):
                    small_units.append(unit)
            elif size < _SMALL_SIZE:
                unhashed_units.append(unit)
                self._report(unit, 1, out)
            elif size < limit and seconds < worth and number + 1 < _MAX_UNITS:
                number += 1
                self._put_off(f"{serial}-{number}", [unit], size, limit, worth)
                self._report(unit, number, out)
        if unhashed_units:
            self._put_off(f"{serial}-1", unhashed_units, _SMALL_SIZE, limit, worth)
        data = small.getvalue()
        if data and store.write(f"{serial}-0", len(data), limit, lambda file: file.write(data)):
            for unit in small_units:
                self._report(unit, 0, out)

    def _put_off(self, name: str, units: list[Unit], size: int, limit: int, worth: float) -> None:
        def fill(file: IO[bytes]) -> None:
            seconds = min(max(worth, _LEAST_SECONDS), _MOST_SECONDS)
            for unit in units:
                if all(self._prints.get(key, True) for key in unit.keys):
                    pickling.dump(file, unit, self._namespace, limit - file.tell(), seconds)

        self._to_save.update(*(unit.keys for unit in units))
        self._later.append(functools.partial(store.write, name, min(size, limit), limit, fill))

    @staticmethod
    def _report(unit: Unit, number: int, out: Effects) -> None:
        for key in unit.keys:
            out.add(Effect.SAVED, key, number=number)
        for key in unit.anchors.values():
            out.add(Effect.ANCHOR, key, number=number)

    def _send_prints(self, keys: Iterable[str]) -> None:
        out = Effects()
        for key in keys:
            value = self._get(key)
            self._prints[key] = found = None if value is MISSING else fingerprint.take_whole(value)
            serial = self.unhashed.pop(key)
            if found:
                out.add(Effect.FINGERPRINT, key, found, serial)
        channel.send(Frame.FINGERPRINTS, 0, out.encode())

    def _print_all(self, wanted: Iterable[str]) -> None:
        """The smallest first, since a kill may come at any time."""
        facts = self._values.of
        keys = sorted(wanted, key=lambda key: facts[key].size if key in facts else 0)
        step = 1 if len(keys) < _PRINTS_PER_FRAME else _PRINTS_PER_FRAME
        for start in range(0, len(keys), step):
            self._send_prints(keys[start : start + step])

    def _save_rest(self) -> None:
        self._print_all(self._to_save & self.unhashed.keys())
        while self._later:
            self._later.pop(0)()
        self._to_save, self._prints = set(), {}

    def catch_up(self) -> None:
        """After the reply, and before any other code runs. A missing file costs a replay."""
        if self._later:
            self._save_rest()
        self.is_urgent = False

    def delegate(self, priority: int) -> int:
        """Leaves all that to a fork, and returns its pid."""

        def work() -> None:
            os.nice(priority)
            # A fork has a session of its own, and Linux may share out the processors by those.
            with contextlib.suppress(OSError), open("/proc/self/autogroup", "wb", 0) as group:
                group.write(_SESSION_PRIORITY)
            store.enter_folder()
            self._save_rest()
            self._print_all(self.unhashed)

        store.forget_count()
        pid = forking.start_saver(work, self._needs_threads())
        channel.announce_fork(pid)
        self.unhashed, self.is_urgent, self._later, self._to_save = {}, False, [], set()
        return pid

    def _needs_threads(self) -> bool:
        """polars and its like do their work on a pool."""
        facts = [self._values.of.get(key) for key in self.unhashed]
        return bool(self._later) or any(not fact or fact.uses_native_code for fact in facts)
