"""The fingerprint of one value, taken without running any code that the user wrote.

The value is pickled into a checksum. Only kinds that are known to pickle without side effects are
followed; a value that holds any other has no fingerprint.
"""

import abc
import enum
import functools
import gc
import io
import itertools
import logging
import os
import pickle
import sys
import time
import types
import typing
import zlib
from typing import Any

from .bytecode import script_globals
from .kinds import (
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

_BYTES_PER_SECOND = 1e9
_BYTES_PER_ARROW_ITEM = 500  # by the time that it takes to read one
_PLAIN_PACKAGES = {
    "array", "collections", "dataclasses", "datetime", "decimal", "fractions", "numpy", "pandas",
    "pathlib", "random", "re", "scipy", "sklearn", "uuid",
}  # fmt: skip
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


class OpaqueError(Exception):
    pass


class OutOfTimeError(Exception):
    pass


class _Checksum:
    def __init__(self, seconds: float) -> None:
        self.deadline = time.thread_time() + seconds
        self.value = 0

    def afford(self, size: int) -> None:
        if time.thread_time() + size / _BYTES_PER_SECOND > self.deadline:
            raise OutOfTimeError

    def write(self, data: Any) -> None:
        view = data.raw() if isinstance(data, pickle.PickleBuffer) else memoryview(data)
        self.afford(view.nbytes)
        self.value = zlib.crc32(view, self.value)


def _source_state(path: object) -> object:
    """A replay imports a module as its file is then, which need not be as it was."""
    try:
        status = os.stat(path) if type(path) is str else None
    except (OSError, ValueError):
        return None
    return status and (status.st_size, status.st_mtime_ns)


def _module_state(module: object) -> object:
    found = members(module) if module is not None else {}
    return found.get("__name__"), _source_state(found.get("__file__"))


def _class_state(kind: type) -> object:
    if not is_users(kind):
        return _module_state(sys.modules.get(kind.__module__)), kind.__qualname__
    own = {
        name: member
        for name, member in sorted(vars(kind).items())  # cloudpickle does not keep their order
        if type(member) in (types.FunctionType, str, type(None))
        or not name.startswith(("__", "_abc_"))
    }
    return kind.__qualname__, kind.__bases__, own


def _function_state(function: types.FunctionType) -> object:
    closure = [gc.get_referents(cell) for cell in function.__closure__ or ()]
    if home_of(function) != USER_MODULE:
        wrapped = (closure, vars(function)) if is_made_for_user(function) else None
        source = _source_state(function.__code__.co_filename)
        return function.__module__, function.__qualname__, source, wrapped
    defaults = function.__defaults__, function.__kwdefaults__
    names = function.__name__, function.__doc__
    return function.__code__, defaults, closure, vars(function), names, script_globals(function)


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
            raise OpaqueError
    return parts, members(value) if type(value).__dictoffset__ else None


def _state(value: Any) -> object:
    """What stands for a value that pickle would refuse, or save by name alone. Else None."""
    kind = type(value)
    if issubclass(kind, type):
        return _class_state(value)
    if is_users(kind):
        return _instance_state(value)
    if issubclass(kind, types.ModuleType):
        return _module_state(value)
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
        # What it has cached follows from the calls, and is looked at for what it shares.
        return value.__wrapped__, tuple(value.cache_info())
    if kind is itertools.count or issubclass(kind, logging.Logger):
        return repr(value)
    if kind.__name__ == "cython_function_or_method":
        return value.__module__, value.__qualname__
    if kind is object:
        return "object"
    if kind is property:
        return value.fget, value.fset
    return value.__name__ if kind in _FIELD_TYPES else None


def _stand_in(state: object) -> None:
    """Pickles name this as what would rebuild a value. They are never loaded."""


class _Walker(pickle.Pickler):
    def __init__(self, checksum: _Checksum) -> None:
        super().__init__(checksum, protocol=5)
        self.fast = True  # or equal values would differ by which of their strings are shared
        self._checksum = checksum
        self._shared = dict(shared_objects())
        self._seen: dict[int, tuple[int, object]] = {}

    def _check_array(self, array: Any) -> None:
        self._checksum.afford(array.nbytes * (50 if array.dtype.hasobject else 1))
        while hasattr(array, "base") and array.base is not None:
            array = array.base
        if type(array).__module__ == "mmap":
            raise OpaqueError  # equal contents would not show that it is tied to the same file

    def _read_arrow(self, value: Any) -> object:
        """pandas keeps its strings there. A pickle would differ by how they are laid out."""
        kind = type(value)
        if package_of(kind) != "pyarrow":
            return None
        if issubclass(kind, loaded("pyarrow.lib", "DataType")):
            return str(value)
        if not issubclass(
            kind, (loaded("pyarrow.lib", "Array"), loaded("pyarrow.lib", "ChunkedArray"))
        ):
            return None
        if value.type.num_fields or package_of(type(value.type)) != "pyarrow":
            raise OpaqueError
        self._checksum.afford(len(value) * _BYTES_PER_ARROW_ITEM + value.nbytes)
        return str(value.type), value.to_pylist()

    def reducer_override(self, value: Any) -> Any:
        if value is _stand_in:
            return NotImplemented
        if ident(value) in self._seen:
            return _stand_in, (self._seen[ident(value)][0],)
        self._checksum.afford(0)
        state = self._shared.get(ident(value)) or _state(value)
        state = self._read_arrow(value) if state is None else state
        if state is not None:
            self._seen[ident(value)] = len(self._seen), value
            return _stand_in, (state,)
        kind = type(value)
        if kind not in _PLAIN_TYPES and package_of(kind) not in _PLAIN_PACKAGES:
            raise OpaqueError
        if issubclass(kind, loaded("numpy", "ndarray") or ()):
            self._check_array(value)
        elif issubclass(kind, loaded("pandas.core.generic", "NDFrame") or ()) and (
            extras := frame_extras(value)
        ):
            _Walker(self._checksum).dump(extras)
        return NotImplemented


def digest(value: object, seconds: float) -> str | None:
    """None if the value is opaque. Raises OutOfTimeError after that much processor time."""
    if type(value) in (int, float, bool) and -1e18 < value < 1e18:  # type: ignore[operator]
        return f"{zlib.crc32(repr(value).encode()):08x}"
    checksum = _Checksum(seconds)
    try:
        _Walker(checksum).dump(value)
    except OutOfTimeError:
        raise
    except Exception:
        return None
    return f"{checksum.value:08x}"
