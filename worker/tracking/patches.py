"""Sees an execution set an attribute of a library's module, class or object, by whatever way.

A function may be handed any of those that the cell has at hand, so all of them are looked at.
"""

import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

from ..analysis.read_set import ReadSet
from ..values import kinds, library_objects
from ..values.bytecode import SETS
from ..values.namespace import MISSING, MODULE, Namespace

_DEPTH = 4
# With these, code can set an attribute that it does not spell out.
_BY_TEXT = frozenset({"setattr", "delattr", "__setattr__", "vars", "__dict__", "patch"})
_METHODS = (types.FunctionType, property, classmethod, staticmethod)


def _members_of(owner: Any) -> Mapping[str, Any]:
    if issubclass(type(owner), type):
        found: Mapping[str, Any] = type.__getattribute__(owner, "__dict__")
        return found
    return kinds.members(owner) if type(owner).__dictoffset__ else {}


def _list_owners(
    value: Any, words: frozenset[str], depth: int, seen: set[int]
) -> Iterator[tuple[Any, str]]:
    """Each with its library."""
    if kinds.ident(value) in seen:
        return
    seen.add(kinds.ident(value))
    is_class = issubclass(type(value), type)
    for other in type.__getattribute__(value, "__bases__") if is_class else [type(value)]:
        yield from _list_owners(other, words, depth, seen)
    is_code = issubclass(type(value), library_objects.CODE)
    library = (library_objects.library_of_code if is_code else library_objects.library_of)(value)
    if library:
        yield value, library
        members = _members_of(value)
        for word in words & members.keys() if depth else ():
            yield from _list_owners(members[word], words, depth - 1, seen)


def _library_of(value: Any) -> str | None:
    is_code = issubclass(type(value), library_objects.CODE)
    return library_objects.library_of_code(value if is_code else type(value))


class Patches:
    """For one execution."""

    def __init__(self, found: ReadSet, namespace: Namespace) -> None:
        self._found, self._namespace = found, namespace
        words = found.usage.words
        self._named = {word[1:] for word in words if word.startswith(SETS)}
        self._is_by_text = not words.isdisjoint(_BY_TEXT)
        if self._is_by_text:
            self._named.update(text.rpartition(".")[2] for text in found.usage.texts)
        # They keep the old members alive, whose addresses could else be used again.
        self._before: dict[int, tuple[Any, str, dict[str, Any]]] = {}

    def _pick(self, owner: Any) -> dict[str, Any]:
        members = _members_of(owner)
        names = members.keys() if self._is_by_text else self._named & members.keys()
        return {name: members[name] for name in list(names)}

    def look(self) -> None:
        """Before the cell, and after each of its imports."""
        if not (self._named or self._is_by_text):
            return
        found, seen = self._found, set[int]()
        for key in found.keys.union(*found.analysis.names):
            name = key.removeprefix(MODULE)
            root = self._namespace.get(key) if name == key else sys.modules.get(name)
            for owner, library in _list_owners(root, found.usage.words, _DEPTH, seen):
                if kinds.ident(owner) not in self._before:
                    self._before[kinds.ident(owner)] = owner, library, self._pick(owner)

    def _is_patch(self, library: str, name: str, old: Any, new: Any) -> bool:
        """Libraries also set up their own members, at their first use."""
        if _library_of(new) != library:
            return name in self._named or str(name)[:1] != "_" or type(new) in _METHODS
        is_submodule = old is MISSING and issubclass(type(new), types.ModuleType)
        wraps = type(new) is types.FunctionType and vars(new).get("__wrapped__") is old
        return name in self._named and not (is_submodule or wraps)

    def list_changed(self) -> set[str]:
        changed = set()
        for owner, library, before in self._before.values():
            now = self._pick(owner)
            for name in before.keys() | now.keys():
                old, new = before.get(name, MISSING), now.get(name, MISSING)
                if old is not new and self._is_patch(library, name, old, new):
                    changed.add(library)
        return changed
