"""Sees whether a call that is made for its effect has changed the members of a library.

It looks at the modules around the function, down to the tables that their classes and objects hold.
That takes milliseconds, so it is left out for calls that are known to be harmless.
"""

import dis
import functools
import inspect
import itertools
import re
import sys
import types
from collections.abc import Iterator
from typing import Any

from ..analysis.read_set import ReadSet
from ..values import kinds
from ..values.known_libraries import STATELESS
from ..values.namespace import Namespace
from .process_state import KEPT_BY_VALUE

_DEPTH = 3
_ONLY_SHOW = {"IPython", "ipywidgets", "logging", "pprint", "rich", "seaborn", "tqdm", "traceback"}
_HARMLESS = re.compile(r"save|dump|write|assert|run$|.*seed|.*[^_]_$|dataclass|wraps|.*cache")
_PLOTTING = "matplotlib.pyplot"


def _list_members(value: Any) -> dict[Any, Any]:
    """It runs no code of theirs."""
    kind = type(value)
    if issubclass(kind, dict):
        return dict(dict.items(value))
    if kind in (list, set):
        return dict(enumerate(value.copy()))
    if issubclass(kind, type):
        return dict(type.__getattribute__(value, "__dict__"))
    if kind in (types.FunctionType, types.ModuleType) or not kind.__dictoffset__:
        return {}
    try:
        return dict(kinds.members(value))
    except AttributeError:
        return {}


def _summarise(members: dict[Any, Any], depth: int, seen: set[int]) -> int:
    parts = []
    for name, value in members.items():
        is_skipped = type(name) is str and (name[:2] == "__" or "cache" in name.lower())
        if is_skipped or type(value) is types.ModuleType:
            continue
        parts.append(id(value))
        if depth and id(value) not in seen and value is not sys.modules:
            seen.add(id(value))
            parts.append(_summarise(_list_members(value), depth - 1, seen))
    return hash(tuple(parts))


def _summarise_module(name: str) -> int:
    library = kinds.library_of(name)
    own = {
        key: value
        for key, value in kinds.members(sys.modules[name]).copy().items()
        if type(value) in (dict, list, set, *kinds.ATOMS)
        or kinds.library_of(_home_of(value)) in (library, "collections", "weakref")
    }
    return _summarise(own, _DEPTH, set())


def _home_of(value: Any) -> str:
    kind = type(value)
    if issubclass(kind, types.ModuleType):
        return str(kinds.members(value).get("__name__"))
    if kind is types.FunctionType:
        return str(value.__globals__.get("__name__"))
    return kinds.module_of(value if issubclass(kind, type) else kind)


def _look_up(owner: Any, name: str) -> Any:
    found = inspect.getattr_static(owner, name, None)
    if type(found) is types.FunctionType and issubclass(type(owner), type):
        return None  # it is called on an instance, which is a value of the user's
    return found.__func__ if type(found) in (classmethod, staticmethod, types.MethodType) else found


def _is_library(value: Any) -> bool:
    is_code = issubclass(type(value), (types.ModuleType, type, types.FunctionType))
    return is_code and kinds.library_of(_home_of(value)) in STATELESS


@functools.lru_cache(maxsize=1024)
def _returns_nothing(code: types.CodeType) -> bool:
    steps = [(each.opname, each.argval) for each in dis.get_instructions(code)]
    return not code.co_flags & inspect.CO_GENERATOR and all(
        before == ("LOAD_CONST", None) if step[0] == "RETURN_VALUE" else step[1] is None
        for before, step in itertools.pairwise(steps)
        if step[0] in ("RETURN_VALUE", "RETURN_CONST")
    )


def _list_in_functions(way: list[Any], words: frozenset[str]) -> Iterator[list[Any]]:
    """Their code shows only words, and not whether a result is used."""
    if type(way[-1]) is types.FunctionType:
        yield from [way] if _returns_nothing(way[-1].__code__) else []
    elif len(way) < _DEPTH:
        is_class = issubclass(type(way[-1]), type)
        for word in words if is_class else words & kinds.members(way[-1]).keys():
            if _is_library(member := _look_up(way[-1], word)):
                yield from _list_in_functions([*way, member], words)


def _list_calls(found: ReadSet, namespace: Namespace) -> Iterator[list[Any]]:
    """Each as the objects on the way to its function."""
    for path in filter(None, found.analysis.commands + found.analysis.decorators):
        if KEPT_BY_VALUE.isdisjoint(path) and _is_library(root := namespace.get(path[0])):
            yield list(itertools.accumulate(path[1:], _look_up, initial=root))
    for key in found.usage.loads:
        if _is_library(root := namespace.get(key)):
            yield from _list_in_functions([root], found.usage.words - KEPT_BY_VALUE)


def _list_modules_around(way: list[Any]) -> set[str]:
    function = way[-1]
    if type(function) is not types.FunctionType or _HARMLESS.match(function.__name__):
        return set()
    home = _home_of(function)
    library = kinds.library_of(home)
    if library in _ONLY_SHOW or _PLOTTING in map(_home_of, way):
        return set()
    used = (function.__globals__.get(name) for name in function.__code__.co_names)
    homes = map(_home_of, (*way[1:], function, *used))
    return {name for name in homes if name in sys.modules and kinds.library_of(name) == library}


class LibraryMembers:
    """For one execution."""

    def __init__(self, found: ReadSet, namespace: Namespace) -> None:
        self._found, self._namespace = found, namespace
        self._before: dict[str, int] = {}

    def look(self) -> None:
        """Before the cell, and after each of its imports."""
        for way in _list_calls(self._found, self._namespace):
            for name in _list_modules_around(way) - self._before.keys():
                self._before[name] = _summarise_module(name)

    def list_changed(self) -> set[str]:
        return {
            kinds.library_of(name)
            for name, before in self._before.items()
            if name in sys.modules and _summarise_module(name) != before
        }
