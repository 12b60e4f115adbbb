"""The fingerprint of one value, taken without running any code that the user wrote.

The value is pickled into a checksum. Only kinds that are known to pickle without side effects are
followed; a value that holds any other has no fingerprint.
"""

import abc
import functools
import os
import pickle
import sys
import time
import types
import typing
import zlib
from typing import Any

_BYTES_PER_SECOND = 1e9
_USER_MODULE = "__main__"
_PLAIN_PACKAGES = {
    "array", "collections", "datetime", "decimal", "fractions", "numpy", "pandas", "pathlib",
    "random", "re", "uuid",
}  # fmt: skip
_PLAIN_TYPES = (complex, range, slice, type(...), functools.partial)
_STATELESS_BASES = (object, abc.ABC, typing.Generic)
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


def _is_users(kind: type) -> bool:
    return bool(type.__getattribute__(kind, "__module__") == _USER_MODULE)


def _source_state(path: object) -> object:
    """A replay imports a module as its file is then, which need not be as it was."""
    try:
        status = os.stat(path) if type(path) is str else None
    except (OSError, ValueError):
        return None
    return status and (status.st_size, status.st_mtime_ns)


def _module_state(module: object) -> object:
    members = object.__getattribute__(module, "__dict__") if module is not None else {}
    return members.get("__name__"), _source_state(members.get("__file__"))


def _class_state(kind: type) -> object:
    if not _is_users(kind):
        return _module_state(sys.modules.get(kind.__module__)), kind.__qualname__
    members = {
        name: member
        for name, member in vars(kind).items()
        if isinstance(member, types.FunctionType) or not name.startswith(("__", "_abc_"))
    }
    return kind.__qualname__, kind.__bases__, members


def _function_state(function: types.FunctionType) -> object:
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    if function.__globals__.get("__name__") != _USER_MODULE:
        # A library's wrapper around the user's function holds that function in its closure.
        wrapped = closure if function.__module__ == _USER_MODULE else None
        source = _source_state(function.__code__.co_filename)
        return function.__module__, function.__qualname__, source, wrapped
    defaults = function.__defaults__, function.__kwdefaults__
    return function.__code__, defaults, closure, vars(function)


def _instance_state(value: object) -> object:
    for kind in type(value).__mro__:
        if kind not in _STATELESS_BASES and (not _is_users(kind) or "__slots__" in vars(kind)):
            raise OpaqueError
    return type(value), object.__getattribute__(value, "__dict__")


def _state(value: Any) -> object:
    """What stands for a value that pickle would refuse, or save by name alone. Else None."""
    kind = type(value)
    if issubclass(kind, type):
        return _class_state(value)
    if _is_users(kind):
        return _instance_state(value)
    if issubclass(kind, types.ModuleType):
        return _module_state(value)
    if kind is types.FunctionType:
        return _function_state(value)
    if kind is types.CodeType:
        return value.co_code, value.co_names, value.co_consts
    if kind is types.MethodType:
        return value.__func__, value.__self__
    if kind is types.BuiltinFunctionType:
        return value.__name__, value.__self__
    if kind in (staticmethod, classmethod, functools._lru_cache_wrapper):
        return value.__wrapped__
    if kind.__name__ == "cython_function_or_method":
        return value.__module__, value.__qualname__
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
        self._seen: dict[int, tuple[int, object]] = {}

    def _check_array(self, array: Any) -> None:
        self._checksum.afford(array.nbytes * (50 if array.dtype.hasobject else 1))
        while hasattr(array, "base") and array.base is not None:
            array = array.base
        if type(array).__module__ == "mmap":
            raise OpaqueError  # equal contents would not show that it is tied to the same file

    def reducer_override(self, value: Any) -> Any:
        if value is _stand_in:
            return NotImplemented
        if id(value) in self._seen:
            return _stand_in, (self._seen[id(value)][0],)
        self._checksum.afford(0)
        state = _state(value)
        if state is not None:
            self._seen[id(value)] = len(self._seen), value
            return _stand_in, (state,)
        kind = type(value)
        if kind not in _PLAIN_TYPES and kind.__module__.partition(".")[0] not in _PLAIN_PACKAGES:
            raise OpaqueError
        if issubclass(kind, getattr(sys.modules.get("numpy"), "ndarray", ())):
            self._check_array(value)
        return NotImplemented


def is_constant(value: Any) -> bool:
    """Whether the fingerprint holds for as long as the object does, and keeping it costs little."""
    kind = type(value)
    if kind is str or kind is bytes:
        return len(value) < 1000
    if issubclass(kind, type):
        return not _is_users(value)
    if kind is types.FunctionType:
        return _USER_MODULE not in (value.__module__, value.__globals__.get("__name__"))
    if kind is types.BuiltinFunctionType:
        return type(value.__self__) is types.ModuleType
    return (
        value is None
        or kind is int
        or kind is float
        or kind is bool
        or kind is types.ModuleType
        or kind is getattr(sys.modules.get("numpy"), "ufunc", None)
    )


def digest(value: object, seconds: float) -> str | None:
    """None if the value is opaque. Raises OutOfTimeError after that much processor time."""
    checksum = _Checksum(seconds)
    try:
        _Walker(checksum).dump(value)
    except OutOfTimeError:
        raise
    except Exception:
        return None
    return f"{checksum.value:08x}"
