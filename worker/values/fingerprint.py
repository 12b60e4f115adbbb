"""The fingerprint of one value: 128 bits of the SHA-256 of a pickle of its state.

A quick one runs none of the user's code, and follows only the kinds that are known to give their
state without side effects. A whole one also asks any other library's objects for theirs.
"""

import abc
import copyreg
import enum
import functools
import gc
import hashlib
import io
import itertools
import logging
import math
import pickle
import sys
import time
import types
import typing
from typing import Any

from . import kinds, library_values, sources
from .bytecode import script_globals, usage_of
from .kinds import (
    ATOMS,
    USER_MODULE,
    frame_extras,
    home_of,
    ident,
    is_made_for_user,
    is_users,
    loaded,
    members,
    package_of,
    shared_objects,
)
from .library_objects import attributes_of, library_of_owner
from .library_values import OpaqueError
from .reachability import explore

# What a fingerprint starts with; kernel/history has the same. A loose one follows the order of a
# set of objects, so it may differ for an equal value. A partial one leaves a figure out, and only
# serves to check a load.
EXACT, LOOSE, PARTIAL = _GRADES = "", "~", "%"

_BYTES_PER_SECOND = 1e9
_SEARCH_SECONDS = 1.0
_PLAIN_TYPES = (
    complex,
    range,
    slice,
    type(...),
    functools.partial,
    types.SimpleNamespace,
    io.BytesIO,
    io.StringIO,
)
_STATELESS_BASES = (object, abc.ABC, typing.Generic, enum.Enum)
_CONTAINERS: tuple[Any, ...] = (list, tuple, set, frozenset)
_FIELD_TYPES = (types.MemberDescriptorType, types.GetSetDescriptorType)
_MAX_ATTRIBUTE_SIZE = 1000


class NeedsMoreError(Exception):
    """The value is too large for the time, or of a kind that a quick fingerprint leaves alone."""


class _Checksum:
    def __init__(self, seconds: float) -> None:
        self.deadline = time.thread_time() + seconds
        self.hash = hashlib.sha256()

    def afford(self, size: int) -> None:
        if time.thread_time() + size / _BYTES_PER_SECOND > self.deadline:
            raise NeedsMoreError

    def write(self, data: Any) -> None:
        view = data.raw() if isinstance(data, pickle.PickleBuffer) else memoryview(data)
        self.afford(view.nbytes)
        self.hash.update(view)


def _module_state(module: object) -> object:
    found = members(module) if module is not None else {}
    return found.get("__name__"), sources.describe(found.get("__file__"), found)


def _class_state(kind: type) -> object:
    if not is_users(kind):
        return _module_state(sys.modules.get(kind.__module__)), kind.__qualname__
    own = {
        name: member
        for name, member in sorted(vars(kind).items())  # cloudpickle does not keep their order
        if type(member) in (types.FunctionType, str, type(None))
        or not name.startswith(("__", "_abc_"))
    }
    is_abstract = "_abc_impl" in vars(kind)
    registered = [each() for each in vars(abc)["_get_dump"](kind)[0]] if is_abstract else []
    return (
        kind.__qualname__,
        kind.__bases__,
        own,
        sorted(map(type.__repr__, filter(None, registered))),
    )


def _function_state(function: types.FunctionType) -> object:
    closure = [gc.get_referents(cell) for cell in function.__closure__ or ()]
    if home_of(function) != USER_MODULE:
        wrapped = (closure, vars(function)) if is_made_for_user(function) else None
        source = sources.describe(function.__code__.co_filename, function.__globals__)
        return function.__module__, function.__qualname__, source, wrapped
    defaults = function.__defaults__, function.__kwdefaults__
    names = function.__name__, function.__doc__
    return function.__code__, defaults, closure, vars(function), names, script_globals(function)


def _cache_state(cached: Any) -> object:
    """A bounded one holds its keys and results itself, beside a dict of their links."""
    is_bounded = bool(cached.cache_info().maxsize)
    held = [
        each
        for each in gc.get_referents(cached)
        if not (type(each) is type and kinds.module_of(each) == "functools")
        and each is not vars(cached)
        and not (is_bounded and type(each) is dict and _holds_links(each))
    ]
    return held, tuple(cached.cache_info())


def _holds_links(table: dict[Any, Any]) -> bool:
    return type(next(iter(table.values()), None)).__name__ == "_lru_list_elem"


def _read_slot(slot: Any, value: object) -> object:
    try:
        return [slot.__get__(value)]
    except AttributeError:
        return None


def _instance_state(value: object) -> object:
    parts: list[object] = [type(value)]
    for kind in type(value).__mro__:
        if kind in _CONTAINERS:
            parts.append(list(vars(kind)["__iter__"](value)))
        elif kind is dict:
            parts.append(list(dict.items(value)))  # type: ignore[arg-type]
        elif is_users(kind):
            slots = (
                slot for slot in vars(kind).values() if type(slot) is types.MemberDescriptorType
            )
            parts += [_read_slot(slot, value) for slot in slots]
        elif kind not in _STATELESS_BASES and not issubclass(kind, tuple):
            return None
    return parts, members(value) if type(value).__dictoffset__ else None


def _state(value: Any) -> object:
    """What stands for a value that pickle would refuse, or save by name alone. Else None."""
    kind = type(value)
    if issubclass(kind, type):
        return _class_state(value)
    if is_users(kind):
        return _instance_state(value)
    if issubclass(kind, types.ModuleType):
        return _module_state(value), kinds.list_own_members(value)
    if kind is types.FunctionType:
        return _function_state(value)
    if kind is types.CodeType:
        return value.co_code, value.co_names, value.co_consts
    if kind is types.MethodType:
        return value.__func__, value.__self__
    if kind is types.BuiltinFunctionType or kind is types.MethodWrapperType:
        return value.__name__, value.__self__
    if kind in (staticmethod, classmethod):
        return value.__wrapped__
    if kind is functools._lru_cache_wrapper:
        return _cache_state(value)
    if kind is itertools.count or issubclass(kind, logging.Logger):
        return repr(value)
    if kind.__name__ == "cython_function_or_method":
        return value.__module__, value.__qualname__
    if kind in kinds.LOCKS:
        return kind.__name__, repr(value).startswith("<locked")
    if (details := kinds.describe_closed_file(value)) is not None:
        return details
    if kind is object:
        return "object"
    if kind is property:
        return value.fget, value.fset
    return value.__name__ if kind in _FIELD_TYPES else None


def _stand_in(state: object) -> None:
    """Pickles name this as what would rebuild a value. They are never loaded."""


def _without_caches(value: Any, state: Any) -> Any:
    if type(state) is not dict:
        return state
    kind = type(value)
    return {
        name: item
        for name, item in state.items()
        if type(name) is not str
        or not isinstance(getattr(kind, name, None), functools.cached_property)
    }


def _reduced_state(value: Any) -> object:
    """What pickle would keep, and the attributes that it may drop."""
    kind = type(value)
    if kinds.has_users_hooks(kind):
        raise OpaqueError
    reducer = vars(copyreg)["dispatch_table"].get(kind)
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return kind, reduced
    rebuild, arguments, state, items, pairs = [*reduced, None, None, None][:5]
    attributes = {
        name: item if type(item) in ATOMS and sys.getsizeof(item) < _MAX_ATTRIBUTE_SIZE else None
        for name, item in sorted(_without_caches(value, getattr(value, "__dict__", {})).items())
        if not name.startswith("_")
    }
    contents = list(items or ()), list(pairs or ())
    return rebuild, arguments, _without_caches(value, state), contents, attributes


def _may_have_frozen_globals(wrapper: Any) -> bool:
    """A compiler like numba takes their values at a first call."""
    function = attributes_of(wrapper).get("__wrapped__")
    if type(function) is not types.FunctionType or home_of(function) != USER_MODULE:
        return False
    names = function.__globals__
    used = (names[name] for name in usage_of(function.__code__).loads & names.keys())
    return any(each is not wrapper and not library_of_owner(each) for each in used)


def _is_plain_data(value: Any) -> bool:
    return type(value) in ATOMS or (type(value) is tuple and all(map(_is_plain_data, value)))


class _Walker(pickle.Pickler):
    def __init__(self, checksum: _Checksum, is_whole: bool) -> None:
        super().__init__(checksum, protocol=5)
        self.fast = True  # or equal values would differ by which of their strings are shared
        self.grade = EXACT
        self._checksum, self._is_whole = checksum, is_whole
        self._shared = dict(shared_objects())
        self._has_asked = False  # any object for its state
        self._seen: dict[int, tuple[int, object]] = {}

    def _lower_grade(self, grade: str) -> None:
        self.grade = max(self.grade, grade, key=_GRADES.index)

    def persistent_id(self, value: Any) -> object:
        """For the containers that pickle shows to no reducer. A set's order follows its history."""
        kind = type(value)
        if kind is not list and kind is not dict and kind is not set and kind is not frozenset:
            return None
        if kind is dict and ident(value) in self._shared:
            return self._shared[ident(value)]
        # Its functions would be taken for a library's.
        if kind is dict and kinds.is_given_to_exec(value) and value.get("__name__") != USER_MODULE:
            raise OpaqueError
        if kind is not frozenset:
            if known := self._seen.get(ident(value)):
                return known[0]
            self._seen[ident(value)] = len(self._seen), value
        if kind is list or kind is dict:
            return None
        self._checksum.afford(len(value) * library_values.BYTES_PER_OBJECT)
        if all(map(_is_plain_data, value)):
            return kind.__name__, *sorted(value, key=repr)
        self._lower_grade(LOOSE)
        return kind.__name__, *value

    def _find_state(self, value: Any) -> object:
        """None if pickle's own way will do."""
        kind = type(value)
        state = self._shared.get(ident(value)) or _state(value)
        if state is None and not is_users(kind):
            state = library_values.read(value, self._checksum.afford)
        if state is not None:
            return state
        if package_of(kind) in ("matplotlib", "mpl_toolkits"):
            self._lower_grade(PARTIAL)
            return kind
        if issubclass(kind, loaded("pandas.core.generic", "NDFrame") or ()):
            self._checksum.afford(8 * math.prod(value.shape))
            return value.__reduce_ex__(4), frame_extras(value)
        is_array = issubclass(kind, loaded("numpy", "ndarray") or ())
        if kind in _PLAIN_TYPES or (package_of(kind) in kinds.PLAIN_PACKAGES and not is_array):
            return None
        if kinds.is_opaque(kind):
            raise OpaqueError
        if not self._is_whole:
            raise NeedsMoreError
        if callable(value) and not is_users(kind) and _may_have_frozen_globals(value):
            raise OpaqueError
        if state := library_values.read_database(value):
            return state
        self._has_asked = True
        return _reduced_state(value), is_array and attributes_of(value).get("_hardmask")

    def has_missed_database(self, value: Any) -> bool:
        """An object may pickle as the arguments with which to connect anew."""
        deadline = time.thread_time() + _SEARCH_SECONDS
        return self._has_asked and not self._seen.keys() >= {
            *explore([value], {}, deadline).databases
        }

    def reducer_override(self, value: Any) -> Any:
        if value is _stand_in:
            return NotImplemented
        if ident(value) in self._seen:
            return _stand_in, (self._seen[ident(value)][0],)
        self._checksum.afford(0)
        if (state := self._find_state(value)) is None:
            return NotImplemented
        # Whether two arrays are one depends on how a frame has been laid out.
        if type(value) is not loaded("numpy", "ndarray") or value.dtype.hasobject:
            self._seen[ident(value)] = len(self._seen), value
        return _stand_in, (state,)


def _take(value: object, checksum: _Checksum, is_whole: bool) -> str | None:
    walker = _Walker(checksum, is_whole)
    try:
        walker.dump(value)
    except NeedsMoreError:
        raise
    except Exception:
        return None
    if walker.has_missed_database(value):
        return None
    return walker.grade + checksum.hash.hexdigest()[:32]


def take_quick(value: object, seconds: float) -> str | None:
    """None if the value is opaque. `seconds` is processor time. Raises NeedsMoreError."""
    if type(value) in (int, float, bool) and -1e18 < value < 1e18:  # type: ignore[operator]
        return hashlib.sha256(repr(value).encode()).hexdigest()[:32]
    return _take(value, _Checksum(seconds), is_whole=False)


def take_whole(value: object) -> str | None:
    """Where there is a quick one, it is the same."""
    if type(value) in (int, float, bool):
        return take_quick(value, math.inf)
    return _take(value, _Checksum(math.inf), is_whole=True)
