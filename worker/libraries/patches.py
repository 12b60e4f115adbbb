"""Sees an execution set an attribute of a library's module, class or object, under whatever name.

A function may be handed any of those that the cell has at hand, so all of them are looked at.
"""

import gc
import sys
import types
from collections.abc import Iterator
from typing import Any

from ..analysis.read_set import ReadSet
from ..values import library_objects
from ..values.bytecode import SETS, usage_of
from ..values.kinds import ATOMS, ident
from ..values.library_objects import CODE, attributes_of
from ..values.namespace import MISSING, MODULE, Namespace

_DEPTH = 4
_MAX_HELD = 500  # of the objects within the cell's values
# With these, code can set an attribute that it does not spell out.
_BY_TEXT = frozenset({"setattr", "delattr", "__setattr__", "vars", "__dict__", "patch"})
_WRAPPERS = (property, classmethod, staticmethod)


def _code_of(value: Any) -> Any:
    return value if issubclass(type(value), CODE) else type(value)


def list_owners(
    value: Any, words: frozenset[str], seen: set[int], depth: int = _DEPTH
) -> Iterator[tuple[Any, str]]:
    """The libraries' things that code with these words can take from it, each with its library."""
    if ident(value) in seen:
        return
    seen.add(ident(value))
    is_class = issubclass(type(value), type)
    for other in type.__getattribute__(value, "__bases__") if is_class else [type(value)]:
        yield from list_owners(other, words, seen, depth)
    if library := library_objects.library_of_owner(value):
        yield value, library
        members = attributes_of(value)
        for word in words & members.keys() if depth else ():
            yield from list_owners(members[word], words, seen, depth - 1)


def _list_code_within(values: list[Any]) -> Iterator[Any]:
    """Breadth first, with the class of each object."""
    for value in values:
        yield (code := _code_of(value))
        size = len(value) if type(value) in (list, tuple, dict, set) else 0
        if code is not value and len(values) + size < _MAX_HELD:
            values += [each for each in gc.get_referents(value) if type(each) not in ATOMS]


def _sets_by_itself(owner: Any, name: str) -> bool:
    functions = (
        each.__func__ if type(each) in (classmethod, staticmethod) else each
        for each in list(attributes_of(owner).values())
    )
    usages = (usage_of(each.__code__) for each in functions if type(each) is types.FunctionType)
    return any(name in usage.stores or SETS + name in usage.words for usage in usages)


def _is_users(value: Any) -> bool:
    if type(value) in _WRAPPERS:
        return any(map(_is_users, gc.get_referents(value)))
    return library_objects.library_of_code(_code_of(value)) in (None, "unittest")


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
        members = attributes_of(owner)
        names = members.keys() if self._is_by_text else self._named & members.keys()
        return {name: members[name] for name in list(names)}

    def _list_roots(self) -> list[Any]:
        found = self._found
        values = [
            sys.modules.get(key[len(MODULE) :])
            if key.startswith(MODULE)
            else self._namespace.get(key)
            for key in found.keys.union(*found.analysis.names)
        ]
        if "modules" in found.usage.words:
            values += [sys.modules.get(text) for text in found.usage.texts]
        return [*values, *_list_code_within(values.copy())]

    def look(self) -> None:
        """Before the cell, and after each of its imports."""
        seen: set[int] = set()
        for root in self._list_roots() if self._named or self._is_by_text else ():
            for owner, library in list_owners(root, self._found.usage.words, seen):
                if ident(owner) not in self._before:
                    self._before[ident(owner)] = owner, library, self._pick(owner)

    def _is_patch(self, owner: Any, name: str, old: Any, new: Any) -> bool:
        """Libraries also set up their own members and each other's, at their first use."""
        if owner is sys and name.startswith("last_"):  # the error, which is tracked like a name
            return False
        if _is_users(new):
            return True
        if (old is None or old is MISSING) and _sets_by_itself(owner, name):
            return False
        if name not in self._named:
            return (type(new) in ATOMS or new is MISSING) and str(name)[:1] != "_"
        is_submodule = old is MISSING and issubclass(type(new), types.ModuleType)
        wraps = type(new) is types.FunctionType and vars(new).get("__wrapped__") is old
        return not (is_submodule or wraps)

    def take_changed(self) -> set[str]:
        """After the cell: the libraries."""
        changed = set()
        while self._before:
            owner, library, before = self._before.popitem()[1]
            now = self._pick(owner)
            for name in before.keys() | now.keys():
                old, new = before.get(name, MISSING), now.get(name, MISSING)
                if old is not new and self._is_patch(owner, name, old, new):
                    changed.add(library)
        return changed
