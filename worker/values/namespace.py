"""The user's namespace as keys: its names, each result as Out[N], and each module as `module M`."""

import itertools
import operator
import re
import sys
from typing import Any

from ..protocol.effects import MAX_KEY_SIZE
from . import figures, kinds
from .kinds import ident

MISSING: Any = object()
MODULE = "module "
# The exception that %debug and %tb look at. kernel/recovery/restore_report.c has the same key.
LAST_ERROR = "Out[-1]"
FIGURES = "Out[-2]"  # those that pyplot has open
UNDERSCORES = ("_", "__", "___")

_IPYTHONS_OWN = re.compile(
    r"_i{1,3}|_i?\d+|_exit_code|_dh|__(builtins?|doc|name|file|spec|loader|package|session"
    r"|annotations|conditional_annotations|annotate|warningregistry|nonzero|vsc_ipynb_file)__"
)


def result_key(count: int) -> str:
    return f"Out[{count}]"


def is_name(key: str) -> bool:
    return not key.startswith(("Out[", MODULE))


def _put_error(error: Any) -> None:
    parts = {
        "type": type(error),
        "value": error,
        "traceback": getattr(error, "__traceback__", None),
        "exc": error,
    }
    for name, part in parts.items():
        if error is MISSING:
            vars(sys).pop(f"last_{name}", None)
        else:
            setattr(sys, f"last_{name}", part)


class Namespace:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self.names: dict[str, Any] = shell.user_ns
        self._base = dict(self.names)  # what each interpreter starts with
        self._seen: tuple[list[str], list[int]] = [], []  # the names, and their idents
        self._figures: figures.Figures = {}
        self.take_changes()

    @property
    def results(self) -> dict[int, Any]:
        results: dict[int, Any] = self._shell.history_manager.output_hist
        return results

    def get(self, key: str) -> Any:
        if key == LAST_ERROR:
            return getattr(sys, "last_value", MISSING)
        if key == FIGURES:
            if list((now := figures.list_open()).items()) != list(self._figures.items()):
                self._figures = now
            return self._figures or MISSING
        if key.startswith("Out["):
            return self.results.get(int(key[4:-1]), MISSING)
        if key.startswith(MODULE):
            name = key.removeprefix(MODULE)
            found = kinds.members(sys.modules[name]) if kinds.is_local(name) else None
            return MISSING if found is None else [i for i in found.items() if i[0][:2] != "__"]
        value = self.names.get(key, MISSING)
        if key in UNDERSCORES:
            return MISSING if value is getattr(self._shell.displayhook, key) else value
        own = key[:1] == "_" and _IPYTHONS_OWN.fullmatch(key)
        return MISSING if own or value is self._base.get(key, MISSING) else value

    def put(self, key: str, value: Any) -> None:
        """MISSING removes it."""
        if key == LAST_ERROR:
            _put_error(value)
        elif key == FIGURES:
            self._figures = {} if value is MISSING else value
            figures.set_open(self._figures)
        elif key.startswith("Out["):
            self._put_result(int(key[4:-1]), value)
        elif key.startswith(MODULE) or (value is MISSING and self.get(key) is MISSING):
            return
        elif value is not MISSING:
            self.names[key] = value
        elif key in UNDERSCORES:
            self.names[key] = getattr(self._shell.displayhook, key)
        elif key in self._base:
            self.names[key] = self._base[key]
        else:
            del self.names[key]

    def _put_result(self, count: int, value: Any) -> None:
        tables: list[Any] = [self.results, self.names, self._shell.user_ns_hidden]
        for table, key in zip(tables, (count, f"_{count}", f"_{count}"), strict=True):
            if value is MISSING:
                table.pop(key, None)
            else:
                table[key] = value

    def keys(self) -> list[str]:
        names = [name for name in list(self.names) if self._is_key(name)]
        held = [name for name in names if self.get(name) is not MISSING]
        held += [key for key in (LAST_ERROR, FIGURES) if self.get(key) is not MISSING]
        return held + [result_key(count) for count in self.results if type(count) is int]

    def point_underscores(self, recent: tuple[int, ...]) -> None:
        """At those results, the newest first, unless the user has taken the names."""
        hook = self._shell.displayhook
        for name, count in zip(UNDERSCORES, (*recent, 0, 0, 0), strict=False):
            taken = self.get(name) is not MISSING
            setattr(hook, name, self.results.get(count, ""))
            if not taken:
                self.names[name] = self._shell.user_ns_hidden[name] = getattr(hook, name)

    @staticmethod
    def _is_key(name: object) -> bool:
        return type(name) is str and len(name) < MAX_KEY_SIZE // 4 and is_name(name)

    def take_changes(self) -> set[str]:
        """The names that have come, gone or been rebound since the last call."""
        snapshot = self.names.copy()  # a thread may be changing it
        names, idents = list(snapshot), list(map(ident, snapshot.values()))
        (old_names, old_idents), self._seen = self._seen, (names, idents)
        if names[: len(old_names)] == old_names:
            rebound = itertools.compress(names, map(operator.ne, idents, old_idents))
            changed = {*rebound, *names[len(old_names) :]}
        else:
            pairs = {*zip(names, idents, strict=True)} ^ {*zip(old_names, old_idents, strict=True)}
            changed = {name for name, _ in pairs}
        return set(filter(self._is_key, changed))
