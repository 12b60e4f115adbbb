"""Chooses which of an execution's values to save, and when."""

import functools
import io
import types
from collections.abc import Callable
from typing import IO

from . import effects, kinds, saving, store
from .effects import Effects
from .facts import Facts
from .namespace import MODULE, Namespace, is_name
from .saving import Unit

# Smaller groups share unit 0, and are on disk before the reply. Each other has a unit of its own.
_SMALL_SIZE = 1 << 20
_SMALL_SECONDS = 0.05
_MAX_UNITS = 32
# What is too large to be followed is many small objects, which pickle far more slowly than arrays.
_BYTES_PER_SECOND, _VAGUE_BYTES_PER_SECOND = 3e8, 2e7
_LEAST_SECONDS, _MOST_SECONDS = 2.0, 20.0
# Their pickling runs on a pool of threads, which a fork does not have.
_THREADED = {"polars"}


class Saver:
    def __init__(self, namespace: Namespace, facts: Facts) -> None:
        self._namespace, self._facts = namespace, facts
        self._later: list[Callable[[], object]] = []
        self._needs_threads = False

    @property
    def is_behind(self) -> bool:
        return bool(self._later)

    @property
    def can_be_delegated(self) -> bool:
        return self.is_behind and not self._needs_threads

    def _make_unit(self, group: set[str], written: set[str]) -> Unit:
        unit = Unit([])
        for key in sorted(group):
            value = self._namespace.get(key)
            is_code = type(value) is types.FunctionType or issubclass(type(value), type)
            if is_code and is_name(key) and key not in written:
                unit.anchors[kinds.ident(value)] = key
                unit.held_by_anchors |= self._facts.of[key].objects
            else:
                unit.keys.append(key)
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
        small, small_units, number = io.BytesIO(), [], 0
        for group in groups:
            if any(key.startswith(MODULE) for key in group):
                continue
            unit = self._make_unit(group, written)
            size = max((self._facts.of[key].size for key in unit.keys), default=0)
            vague = any(self._facts.of[key].vague for key in unit.keys)
            seconds = size / (_VAGUE_BYTES_PER_SECOND if vague else _BYTES_PER_SECOND)
            if size < _SMALL_SIZE and not vague:
                room = min(4 * _SMALL_SIZE, limit - small.tell())
                if saving.dump(small, unit, self._namespace, room, _SMALL_SECONDS):
                    small_units.append(unit)
            elif size < limit and seconds < worth and number + 1 < _MAX_UNITS:
                number += 1
                self._needs_threads |= any(self._facts.of[key].modules & _THREADED for key in group)
                fill = functools.partial(self._dump_large, unit, limit, worth)
                self._later.append(
                    functools.partial(store.write, f"{serial}-{number}", size, limit, fill)
                )
                self._report(unit, number, out)
        data = small.getvalue()
        if data and store.write(f"{serial}-0", len(data), limit, lambda file: file.write(data)):
            for unit in small_units:
                self._report(unit, 0, out)

    def _dump_large(self, unit: Unit, limit: int, worth: float, file: IO[bytes]) -> None:
        seconds = min(max(worth, _LEAST_SECONDS), _MOST_SECONDS)
        saving.dump(file, unit, self._namespace, limit, seconds)

    @staticmethod
    def _report(unit: Unit, number: int, out: Effects) -> None:
        for key in unit.keys:
            out.add(effects.SAVED, key, number=number)
        for key in unit.anchors.values():
            out.add(effects.ANCHOR, key, number=number)

    def catch_up(self) -> None:
        """After the reply, and before any other code runs. A missing file costs a replay."""
        while self._later:
            self._later.pop(0)()
        self._needs_threads = False

    def hand_over(self) -> None:
        """A fork is catching up."""
        self._later.clear()
