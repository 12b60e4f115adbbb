"""The objects that a library holds and that cells have too, like `html.entities.html5`.

To change one is to change the library, and a copy of one would be no part of it.
"""

import collections
import enum
import gc
import importlib
import io
import logging
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from . import kinds
from .kinds import ATOMS, ident

_DEPTH = 4  # of a path from a name
_MAX_ITEMS = 100
_PASSING = 2  # the references that it takes to count an object's
_FIXED = (tuple, frozenset, enum.Enum, property, types.BuiltinFunctionType, types.MethodType)
CODE = (types.ModuleType, type, types.FunctionType)
STREAMS = (io.StringIO, io.BytesIO)
# Any code may have these write to what they have been given.
CALLED_BY_ALL = frozenset({"builtins", "logging", "sys", "warnings"})


@dataclass(eq=False, repr=False)
class Held:
    value: Any
    library: str
    place: tuple[str, str] | None = None  # if it is a module's member: their names
    is_given: bool = False  # a cell has made it


held: dict[int, Held] = {}


def is_table(value: Any) -> bool:
    return issubclass(type(value), (dict, list, set))


def attributes_of(owner: Any) -> Mapping[str, Any]:
    """Without those that it inherits. It runs no code of theirs."""
    if issubclass(type(owner), type):
        found: Mapping[str, Any] = type.__getattribute__(owner, "__dict__")
        return found
    return kinds.members(owner) if type(owner).__dictoffset__ else {}


def _list_attributes(owner: Any) -> Iterator[Mapping[str, Any]]:
    """With those of a class's bases."""
    is_class = issubclass(type(owner), type)
    return map(attributes_of, type.__getattribute__(owner, "__mro__")[:-1] if is_class else [owner])


def library_of_code(code: Any) -> str | None:
    if issubclass(type(code), type):
        module: object = kinds.module_of(code)
    elif type(code) is types.FunctionType:
        module = code.__globals__.get("__name__")
    else:
        module = kinds.members(code).get("__name__")
    return kinds.find_library(module)


def library_of_owner(owner: Any) -> str | None:
    """Of a module, a class, a function, or an object that is held."""
    return library_of_code(owner) if issubclass(type(owner), CODE) else library_of(owner)


def _note(value: Any, library: str, place: tuple[str, str] | None = None) -> bool:
    kind = type(value)
    if kind in ATOMS or issubclass(kind, _FIXED + CODE) or hasattr(kind, "__get__"):
        return False
    if any(number == ident(value) for number, _ in kinds.shared_objects()):
        return False
    known = held.setdefault(ident(value), Held(value, library))
    known.place = known.place or place
    return True


def _follow(owner: Any, words: frozenset[str], depth: int, seen: set[int]) -> Iterator[Held]:
    library = library_of_owner(owner)
    if not library or not depth or ident(owner) in seen:
        return
    seen.add(ident(owner))
    if type(owner) is types.FunctionType:  # it may return one of its module's
        for word in owner.__code__.co_names if owner.__name__.startswith("get_") else ():
            _note(owner.__globals__.get(word), library)
        return
    is_module = issubclass(type(owner), types.ModuleType)
    members = [
        (table[word], (table["__name__"], word) if is_module else None)
        for table in _list_attributes(owner)
        for word in words & table.keys()
        if word[:2] != "__"
    ]
    if type(owner) in (dict, list) and len(owner) < _MAX_ITEMS:
        members += [(item, None) for item in gc.get_referents(owner) if is_table(item)]
    for member, place in members:
        if _note(member, library, place):
            yield held[ident(member)]
        yield from _follow(member, words, depth - 1, seen)


def find(roots: Iterable[Any], words: frozenset[str]) -> list[Held]:
    """Notes those that code with these words can take from these modules, classes and objects."""
    seen: set[int] = set()
    return [each for root in roots for each in _follow(root, words, _DEPTH, seen)]


def note_if_single(value: Any) -> bool:
    """One that its class's own module has, however the cell has come by it."""
    module = kinds.module_of(type(value))
    library = library_of_code(type(value)) if module != "builtins" else None
    return bool(library) and any(
        _note(value, kinds.library_of(module), (name, word))
        for name in {module, str(library)} & sys.modules.keys()
        for word, member in kinds.members(sys.modules[name]).copy().items()
        if member is value
    )


def _can_be_filled(value: Any) -> bool:
    return is_table(value) or type(value) in (*STREAMS, collections.deque)


def note_filled(values: Iterable[Any], library: str) -> None:
    """What a handler or a hook of the library's may write to."""
    for value in filter(_can_be_filled, values):
        held.setdefault(ident(value), Held(value, library, is_given=True))


def has_other_holder(name: str, names: dict[str, Any]) -> bool:
    """The caller must have the value in no variable."""
    value = names.get(name)
    own = [each is value for each in list(names.values())].count(True) + _PASSING
    return sys.getrefcount(value) > own


def note_given(name: str, names: dict[str, Any], library: str) -> None:
    """After a setter has had that name's value, which it may have kept."""
    kind = type(names.get(name))
    if issubclass(kind, logging.Handler):
        note_filled([kinds.members(names[name]).get("stream")], library)
    if (_can_be_filled(names.get(name)) or kinds.is_users(kind)) and has_other_holder(name, names):
        held.setdefault(ident(names[name]), Held(names[name], library, is_given=True))


def note_item(name: str, names: dict[str, Any], library: str) -> None:
    """After that name has got an item of the library's, which may be its own or a new one."""
    if name in names and has_other_holder(name, names):
        _note(names[name], library)


def look_up(module: str, name: str) -> Any:
    value = getattr(importlib.import_module(module), name)
    _note(value, kinds.library_of(module), (module, name))
    return value


def drop_unused() -> None:
    for number in [n for n, each in held.items() if sys.getrefcount(each.value) <= _PASSING]:
        del held[number]


def library_of(value: Any) -> str | None:
    known = held.get(ident(value))
    return known.library if known and not known.is_given else None
