"""Makes the use of a name that could not be restored raise StateLost.

The namespace stays a plain dict, and the name stays out of it. So Python goes on to the builtins,
and there meets a key with the name's hash, which raises the error when it is compared.
"""

import builtins
import functools
import operator
import re
import sys
from collections.abc import Iterable
from typing import Any

from ..values.namespace import MISSING, is_name

_WAITS = (
    "{} is still to be restored, and this cell has reached it in a way that its code does not show."
    "\nRun the cell again."
)


class StateLost(Exception):
    """A name could not be restored after a crash, a kill or an undo."""

    __module__ = "builtins"


class _Trap(str):
    owner: "LostNames"

    def __hash__(self) -> int:
        return str.__hash__(self)

    def __eq__(self, other: object) -> bool:
        if type(other) is str and str.__eq__(self, other):
            self.owner.spring(other, sys._getframe(1).f_globals)
        return self is other


class LostNames:
    def __init__(self, names: dict[str, Any]) -> None:
        self.texts: dict[str, str] = {}  # by key
        self.met: str | None = None  # the name that the current cell has last run into
        self._names = names
        self._offered: set[str] = set()
        self._traps: dict[str, _Trap] = {}
        vars(builtins)["StateLost"] = StateLost

    def spring(self, name: str, scope: dict[str, Any]) -> None:
        if scope is self._names:
            self.met = name
            raise StateLost(self.texts.get(name) or _WAITS.format(name))

    def arm(self, waiting: Iterable[str]) -> None:
        table = vars(builtins)
        for name in filter(is_name, {*self.texts, *waiting} - self._traps.keys()):
            # It has to come before a builtin that the name has shadowed.
            shadowed = table.pop(name, MISSING)
            trap = self._traps[name] = _Trap(name)
            trap.owner, table[trap] = self, None
            if shadowed is not MISSING:
                table[name] = shadowed

    def disarm(self, names: Iterable[str] | None = None) -> None:
        table = vars(builtins)
        removed = list(self._traps) if names is None else [n for n in names if n in self._traps]
        for name in removed:
            table.pop(self._traps.pop(name), None)
        if removed and not self._traps:
            # Lookups are quick again only in a new table. No thread can run between the two calls.
            refill = functools.partial(table.update, list(table.items()))
            any(map(operator.methodcaller("__call__"), (table.clear, refill)))

    def forget(self, keys: set[str]) -> None:
        """They have been bound or deleted."""
        if self.texts or self._traps:
            for key in self.texts.keys() & keys:
                del self.texts[key]
            self.disarm(keys)

    def offer_deletion(self, names: Iterable[str]) -> None:
        """A lost name can be deleted as it could have been, so it is bound until then."""
        self._offered = self.texts.keys() & names if self.texts else set()
        self._names.update(dict.fromkeys(self._offered, self))
        self.disarm(self._offered)

    def take_deleted(self) -> set[str]:
        """After the cell."""
        offered, self._offered = self._offered, set()
        if spared := {name for name in offered if self._names.get(name) is self}:
            for name in spared:
                del self._names[name]
            self.arm(())
        return {name for name in offered - spared if name not in self._names}

    def find_among(self, keys: Iterable[str]) -> StateLost | None:
        lost = sorted(self.texts.keys() & keys)
        return StateLost(self.texts[lost[0]]) if lost else None

    def find_cause_of(self, error: BaseException, keys: set[str]) -> StateLost | None:
        """For a lookup that has gone past the builtins, as that of a table in a query does."""
        if not self.texts or isinstance(error, StateLost):
            return None
        words = {w for text in error.args if type(text) is str for w in re.findall(r"\w+", text)}
        words |= {f"Out[{number}]" for number in error.args if type(number) is int}
        return self.find_among((words & keys) - self._names.keys())
