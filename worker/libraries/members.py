"""Sees whether an execution has changed the members of a library.

It looks at the library's tables that the cell has at hand. For a call that is made for its effect,
and for a new subclass, it also looks at the modules around the function, down to the tables that
their classes and objects hold. That takes milliseconds, so it is left out where it is known to be
needless.
"""

import collections
import dis
import functools
import inspect
import itertools
import re
import sys
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..analysis.read_set import ReadSet
from ..values import kinds, library_objects
from ..values.bytecode import SETS
from ..values.kinds import ATOMS, ident
from ..values.known_libraries import STATELESS
from ..values.namespace import Namespace
from ..values.value_cache import ValueCache
from .patches import Patches
from .process_state import is_kept
from .settings import Settings

_DEPTH, _DEPTH_OF_ITEMS = 3, 8
_ONLY_SHOW = {"IPython", "ipywidgets", "logging", "pprint", "rich", "seaborn", "tqdm", "traceback"}
_HARMLESS = re.compile(r"save|dump|write|assert|run$|.*seed|.*[^_]_$|dataclass|wraps|.*cache")
_KEEP_NO_SUBCLASSES = {"abc", "collections", "enum", "pydantic", "sklearn", "traitlets", "typing"}
_PLOTTING = "matplotlib.pyplot"


def _list_members(value: Any) -> dict[Any, Any]:
    """It runs no code of theirs."""
    kind = type(value)
    if issubclass(kind, dict):
        return dict(dict.items(value))
    if kind in (list, set, collections.deque):
        return dict(enumerate(value.copy()))
    if kind in library_objects.STREAMS:
        return {} if value.closed else {value.tell(): hash(value.getvalue())}
    if kind in (types.FunctionType, types.ModuleType):
        return {}
    try:
        return dict(library_objects.attributes_of(value))
    except AttributeError:
        return {}


def _summarise(members: dict[Any, Any], depth: int, seen: set[int]) -> int:
    parts: list[object] = []
    for name, value in members.items():
        is_skipped = type(name) is str and (name[:2] == "__" or "cache" in name.lower())
        if is_skipped or type(value) is types.ModuleType:
            continue
        parts.append(repr(value) if type(value) in (int, float) else ident(value))
        if depth and type(value) not in ATOMS and ident(value) not in seen:
            seen.add(ident(value))
            parts.append(_summarise(_list_members(value), depth - 1, seen))
    return hash(tuple(parts))


def _summarise_module(name: str) -> int:
    library = kinds.library_of(name)
    own = {
        key: value
        for key, value in kinds.members(sys.modules[name]).copy().items()
        if type(value) in (dict, list, set, *ATOMS)
        or kinds.library_of(_home_of(value)) in (library, "collections", "weakref")
    }
    return _summarise(own, _DEPTH, {ident(sys.modules)})


def _summarise_object(value: Any, depth: int) -> tuple[int, list[int]]:
    members = _list_members(value)
    keys = [hash(key) if type(key) in ATOMS else ident(key) for key in members]
    return _summarise(members, depth, {ident(sys.modules)}), keys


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


def _list_procedures(way: list[Any], words: frozenset[str]) -> Iterator[list[Any]]:
    """The functions that return nothing, whatever is done with that."""
    if type(way[-1]) is types.FunctionType:
        yield from [way] if _returns_nothing(way[-1].__code__) else []
    elif words and len(way) < _DEPTH:
        is_class = issubclass(type(way[-1]), type)
        for word in words if is_class else words & kinds.members(way[-1]).keys():
            if _is_library(member := _look_up(way[-1], word)):
                yield from _list_procedures([*way, member], words)


def _list_hooks(base: Any) -> Iterator[list[Any]]:
    """The functions of libraries that hear of each new subclass."""
    if issubclass(type(base), type):
        hooks = [(each, "__init_subclass__") for each in type.__getattribute__(base, "__mro__")]
        for owner, name in [*hooks, (type(base), "__new__"), (type(base), "__init__")]:
            hook: Any = _list_members(owner).get(name)
            hook = hook.__func__ if type(hook) in (classmethod, staticmethod) else hook
            if _is_library(hook) and kinds.library_of(_home_of(hook)) not in _KEEP_NO_SUBCLASSES:
                yield [base, owner, hook]


def _list_calls(found: ReadSet, namespace: Namespace) -> Iterator[list[Any]]:
    """Each as the objects on the way to its function."""

    def resolve(path: Sequence[str]) -> list[Any]:
        return list(itertools.accumulate(path[1:], _look_up, initial=namespace.get(path[0])))

    analysis = found.analysis
    for_effect = set(map(tuple, analysis.commands + analysis.decorators))
    for path in {tuple(path) for _, path, assigns in analysis.effects if not assigns}:
        root = namespace.get(path[0])
        if _is_library(root) and not is_kept(kinds.library_of(_home_of(root)), path):
            way = resolve(path)
            yield from [way] if path in for_effect else _list_procedures(way, frozenset())
    for base in filter(None, analysis.bases):
        yield from _list_hooks(resolve(base)[-1])
    for key in found.usage.loads:
        if _is_library(root := namespace.get(key)):
            yield from _list_procedures([root], found.usage.words)


def _list_modules_around(way: list[Any]) -> set[str]:
    function = way[-1]
    if type(function) is not types.FunctionType or _HARMLESS.match(function.__name__):
        return set()
    library = kinds.library_of(_home_of(function))
    if (
        is_kept(library, [function.__name__])
        or library in _ONLY_SHOW
        or _PLOTTING in map(_home_of, way)
    ):
        return set()
    used = (function.__globals__.get(name) for name in function.__code__.co_names)
    homes = map(_home_of, (*way[1:], function, *used))
    return {name for name in homes if name in sys.modules and kinds.library_of(name) == library}


def find_objects(found: ReadSet, namespace: Namespace) -> list[library_objects.Held]:
    """Those of libraries that the code names."""
    analysis = found.analysis
    roots = [namespace.get(key) for key in found.usage.loads.union(*analysis.names)]
    roots += [sys.modules[name] for name in analysis.imports if name in sys.modules]
    return library_objects.find(roots, found.usage.words)


class LibraryMembers:
    """For one execution."""

    def __init__(self, found: ReadSet, namespace: Namespace, values: ValueCache) -> None:
        self._found, self._namespace = found, namespace
        self._modules: dict[str, int] = {}
        self._objects: dict[library_objects.Held, tuple[int, object]] = {}  # with the depth
        self.settings = Settings(found, namespace)
        self._patches = Patches(found, namespace)
        held = library_objects.held
        for key in found.keys & values.of.keys() if held and found.analysis.active else ():
            self._look_at_tables(held[number] for number in values.of[key].objects & held.keys())

    def _look_at(self, held: library_objects.Held, depth: int = _DEPTH - 1) -> None:
        if held not in self._objects:
            self._objects[held] = depth, _summarise_object(held.value, depth)

    def _look_at_tables(self, objects: Iterable[library_objects.Held]) -> None:
        """A library's other objects fill caches as they are used, so they count only if the code
        could set something in them, or in their items."""
        words = self._found.usage.words
        for each in objects:
            setters = (_look_up(each.value, word) for word in words if word.startswith("set"))
            if each.is_given or library_objects.is_table(each.value) or any(map(callable, setters)):
                self._look_at(each)
            elif hasattr(type(each.value), "__setitem__") and any(
                word.startswith(SETS) for word in words
            ):
                self._look_at(each, _DEPTH_OF_ITEMS)

    def look(self) -> None:
        """Before the cell, and after each of its imports."""
        analysis = self._found.analysis
        if not analysis.active:
            return
        self._look_at_tables(find_objects(self._found, self._namespace))
        self.settings.look()
        self._patches.look()
        for each in library_objects.held.values():
            if each.is_given and each.library in library_objects.CALLED_BY_ALL:
                self._look_at(each)
        for path in filter(None, analysis.commands):
            if held := library_objects.held.get(ident(self._namespace.get(path[0]))):
                self._look_at(held)
        for way in _list_calls(self._found, self._namespace):
            for name in _list_modules_around(way) - self._modules.keys():
                self._modules[name] = _summarise_module(name)

    def list_changed_objects(self) -> list[library_objects.Held]:
        return [
            held
            for held, (depth, before) in self._objects.items()
            if _summarise_object(held.value, depth) != before
        ]

    def list_changed(self) -> set[str]:
        """Once, after the cell."""
        self.settings.compare()
        modules = {
            kinds.library_of(name)
            for name, before in self._modules.items()
            if name in sys.modules and _summarise_module(name) != before
        }
        return modules | self.settings.changed | self._patches.take_changed()
