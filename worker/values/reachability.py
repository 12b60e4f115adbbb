"""All that can be reached from a value: the objects that it may share, and the code it may run.

It follows what the garbage collector does, so it runs none of the value's own code.
"""

import asyncio
import enum
import functools
import gc
import io
import logging
import sys
import threading
import time
import types
import weakref
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ..native import autograd, object_arrays
from ..native.addresses import address_of, address_of_bytes
from . import kinds
from .bytecode import HOLDS, NOTHING, Usage, script_globals, usage_of
from .kinds import ATOMS, CELL_MARK, ident, loaded

_MAX_OBJECTS = 200_000
_OBJECTS_PER_SECOND = 1e6
_ITEMS_PER_SECOND = 2e7
_OBJECT_SIZE = 60
_SAMPLE_SIZE = 200
_NODES_AT_ONCE = 200
# So many items of a value's object arrays are looked through, however little time is left.
_MAX_ARRAY_ITEMS = 20_000_000
_FROZEN_PACKAGES = {
    "datetime",
    "decimal",
    "fractions",
    "pathlib",
    "re",
    "typing",
    "uuid",
    "zoneinfo",
}
_FROZEN_BASES = {"generic", "dtype", "ufunc", "ExtensionDtype", "NAType", "NaTType"}
_FROZEN_BASES |= {"_Timestamp", "Basic"}
_TIED_PACKAGES = {"_socket", "dbm", "h5py", "mmap", "multiprocessing", "sqlite3", "subprocess"}
# What their objects hold is data that refers to nothing else.
_DATA_PACKAGES = kinds.PLAIN_PACKAGES | {"builtins", "functools", "itertools", "matplotlib"}
_DATA_PACKAGES |= {"PIL", "kiwisolver", "polars", "pyarrow", "torch", "types"}
# What their objects hold is the user's choice.
_CONTAINER_PACKAGES = {"builtins", "collections", "functools", "itertools", "queue", "types"}
_POOLED_PACKAGES = {"polars", "pyarrow", "torch"}
_PLANS = {"PyExpr", "PyLazyFrame", "PyLazyGroupBy", "PyThen", "PyChainedThen"}  # of polars
# With the library whose memory each may show.
_VIEWERS = {"PixelAccess": "PIL", "PyLazyFrame": "numpy", "flatiter": "numpy", "nditer": "numpy"}
_CONNECTIONS = (("sqlite3", "Connection"), ("duckdb", "DuckDBPyConnection"))
_BUFFER = 1 << 62  # added to the address of memory that tensors and arrays may share
_LEAVES = (
    enum.Enum, asyncio.AbstractEventLoop, threading.Thread,
    types.TracebackType, types.GenericAlias, types.UnionType, types.MemberDescriptorType,
    types.GetSetDescriptorType, types.MethodDescriptorType, types.WrapperDescriptorType,
)  # fmt: skip
_LEAF_NAMES = {"ZMQInteractiveShell", "_abc_data", "_ArrayFunctionDispatcher", "Field"}
_LEAF_NAMES |= {"cython_function_or_method", "_DataclassParams", "BaseComm"}


@dataclass(eq=False, repr=False)
class Memory:
    """Of the objects that may share some in native code."""

    # By addresses, the first object that writes there, and the last that may only have borrowed it.
    writable: dict[tuple[int, int], int] = field(default_factory=dict)
    borrowed: dict[int, int] = field(default_factory=dict)
    arrays: set[int] = field(default_factory=set)  # those objects that are numpy's
    # polars' and pyarrow's values, whose addresses take time to find.
    columns: list[weakref.ref[Any]] = field(default_factory=list)
    labels: set[int] = field(default_factory=set)  # the arrays of pandas' indexes
    may_show: set[str] = field(default_factory=set)  # a library's, at an address that is not told


@dataclass(eq=False, repr=False)
class Reach:
    idents: list[int] = field(default_factory=list)  # with repeats, in the order met
    usage: Usage = NOTHING  # of the functions that cells have defined
    modules: set[str] = field(
        default_factory=set
    )  # but for those that only a library's object holds
    foreign: list[int] = field(default_factory=list)  # the instances that are more than plain data
    handles: set[str] = field(default_factory=set)  # the libraries whose native objects it holds
    hosts: set[str] = field(default_factory=set)  # the same, for all that may hold a function
    descriptors: set[int] = field(default_factory=set)  # of Python's own files and sockets
    databases: list[int] = field(default_factory=list)  # its connections
    functions: list[int] = field(default_factory=list)  # those of cells
    arrays: list[Any] = field(default_factory=list)  # those of numpy that are no views
    memory: Memory = field(default_factory=Memory)
    has_lock: bool = False  # so it is there to be shared with threads
    uses_native_code: bool = False  # other than numpy's and Python's own
    size: int = 0  # in bytes, roughly
    mutable: bool = False
    vague: bool = False  # it is too large to be followed to its end
    tied: bool = False  # it holds a file, a connection, a process or shared memory
    hides_code: bool = False  # and what was not followed is more than numbers and strings


@functools.lru_cache(maxsize=2048)
def _is_leaf(kind: type) -> bool:
    """For a library's type: nothing in its instances is the session's to change."""
    names = {base.__name__ for base in kind.__mro__[:-1]}
    package = kinds.package_of(kind)
    frozen = package in _FROZEN_PACKAGES and kind.__name__ != "Context"
    frozen |= (
        package in ("numpy", "pandas", "sympy")
        and bool(names & _FROZEN_BASES)
        and "void" not in names
    )
    return frozen or issubclass(kind, _LEAVES) or bool(names & _LEAF_NAMES)


@functools.lru_cache(maxsize=2048)
def _is_tied(kind: type) -> bool:
    return not _TIED_PACKAGES.isdisjoint(map(kinds.package_of, kind.__mro__))


@functools.lru_cache(maxsize=2048)
def _is_of_library(kind: type) -> bool:
    library = kinds.library_of(kinds.module_of(kind))
    return not kinds.is_users(kind) and library not in _CONTAINER_PACKAGES


@functools.lru_cache(maxsize=2048)
def _is_handle(kind: type) -> bool:
    library = kinds.library_of(kinds.module_of(kind))
    is_native = str(loaded(kinds.module_of(kind), "__file__")).endswith(".so")
    return library == "sqlite3" or (is_native and library not in sys.stdlib_module_names)


class _Explorer:
    def __init__(self, namespace: dict[str, Any], deadline: float) -> None:
        self.reach = Reach()
        self._namespace = namespace
        self._deadline = deadline
        self._is_within_library = False
        self._array_items = 0
        self._nodes: set[Any] = set()
        self._seen = {number for number, _ in kinds.shared_objects()}

    def run(self, values: list[Any]) -> None:
        within_libraries: list[Any] = []
        if self._follow(values, within_libraries):
            self._is_within_library = True
            self._follow(within_libraries, within_libraries)

    def _follow(self, pending: list[Any], within_libraries: list[Any]) -> bool:
        """Returns False if the time has run out."""
        reach, seen = self.reach, self._seen
        while pending:
            value = pending.pop()
            if type(value) in ATOMS:
                reach.size += len(value) if type(value) in (str, bytes) else 0
                continue
            number = ident(value)
            if number in seen:
                reach.idents.append(-number)
                continue
            inner = self._open(value)
            if inner is None:
                continue
            seen.add(number)
            reach.idents.append(number)
            reach.mutable |= type(value) not in (tuple, frozenset, object)
            reach.size += _OBJECT_SIZE * (1 + len(inner))
            kind: Any = type(value)
            later = within_libraries if _is_of_library(kind) else pending
            later += [item for item in inner if type(item) not in ATOMS]
            if len(seen) % 64 == 0 and not self._affords(len(pending), _OBJECTS_PER_SECOND):
                reach.vague = reach.hides_code = True
                return False
        return True

    def _affords(self, count: int, rate: float) -> bool:
        return len(self._seen) < _MAX_OBJECTS and time.thread_time() + count / rate < self._deadline

    def _open(self, value: Any) -> Collection[Any] | None:
        """What it holds, or None if it is no part of the session's state."""
        kind: Any = type(value)
        if kind in (list, tuple, set, frozenset, dict):
            return self._open_container(value)
        if issubclass(kind, type):
            if kinds.is_users(value):
                self._note_module(kinds.module_of(value), only_local=True)
                held = (item for name, item in vars(value).items() if name != "__slotnames__")
                return [*held, *value.__bases__, kind]
            return self._note_module(kinds.module_of(value))
        if issubclass(kind, types.ModuleType):
            if (own := kinds.list_own_members(value)) is not None:
                return own.values()
            return self._note_module(kinds.members(value).get("__name__"))
        if kind is types.FunctionType:
            return self._open_function(value)
        if kind is types.CodeType:
            self.reach.usage |= usage_of(value) if CELL_MARK in value.co_filename else NOTHING
            return None
        if kind is types.BuiltinFunctionType and isinstance(value.__self__, types.ModuleType):
            return self._note_function(value, value.__module__)
        if kind is types.FrameType and value.f_back:
            return None
        if issubclass(kind, (logging.Logger, logging.Handler)):
            return self._note_module("logging")
        if not kinds.is_users(kind) and _is_leaf(kind):
            return None
        self._note_instance(value)
        return self._open_instance(value)

    def _note_instance(self, value: Any) -> None:
        kind: Any = type(value)
        reach = self.reach
        if kinds.is_users(kind):
            reach.foreign.append(ident(value))
            return
        if kind is types.BuiltinFunctionType:
            self._note_module(value.__module__)
        self._note_module(kinds.module_of(kind))
        library = kinds.library_of(kinds.module_of(kind))
        reach.has_lock |= kind in kinds.LOCKS
        reach.uses_native_code |= library in _POOLED_PACKAGES
        if kind is io.FileIO and not value.closed:
            reach.descriptors.add(value.fileno())
        if issubclass(kind, loaded("_socket", "socket") or ()):
            reach.descriptors.add(loaded("_socket", "socket").fileno(value))
        reach.tied |= _is_tied(kind) or bool(reach.descriptors)
        if kind.__name__ in _PLANS:
            reach.hosts.add("polars")
        is_mapped = kind is loaded("PIL.Image", "Image") and value.readonly
        if is_mapped or kind.__name__ in _VIEWERS:
            reach.memory.may_show.add(_VIEWERS.get(kind.__name__, "numpy"))
        if library not in _DATA_PACKAGES and library != "io":
            reach.foreign.append(ident(value))
            if _is_handle(kind):
                reach.handles.add(library)
                reach.hosts.add(library)
                reach.uses_native_code = True
            if any(issubclass(kind, loaded(*place) or ()) for place in _CONNECTIONS):
                reach.databases.append(ident(value))

    def _note_module(self, name: object, only_local: bool = False) -> Collection[Any] | None:
        if type(name) is str and kinds.is_local(name) and name != kinds.USER_MODULE:
            self.reach.modules.add(name)
        elif (
            type(name) is str and name != "builtins" and not (only_local or self._is_within_library)
        ):
            self.reach.modules.add(kinds.library_of(name))
        return None

    def _note_function(self, function: Any, module: object) -> Collection[Any] | None:
        """One that a value holds can be called without its name."""
        if type(module) is str and self.reach.idents and not self._is_within_library:
            self.reach.usage |= Usage(words=frozenset([f"{HOLDS}{module} {function.__name__}"]))
        return self._note_module(module)

    def _open_container(self, value: Any) -> Collection[Any] | None:
        if type(value) is dict and ("__spec__" in value or value is self._namespace):
            return None
        if type(value) is tuple and not value:
            return None
        if len(value) < _SAMPLE_SIZE or self._affords(len(value), _ITEMS_PER_SECOND):
            return gc.get_referents(value)
        items = value.values() if type(value) is dict else value
        sample = [item for item, _ in zip(items, range(_SAMPLE_SIZE), strict=False)]
        self.reach.vague = True
        self.reach.size += _OBJECT_SIZE * len(value)
        return sample  # for the code that such items have

    def _open_function(self, function: types.FunctionType) -> Collection[Any] | None:
        own = function.__globals__ is self._namespace
        home = kinds.home_of(function)
        if own:
            self.reach.usage |= usage_of(function.__code__)
            self.reach.functions.append(ident(function))
        elif home == kinds.USER_MODULE:
            # %run gives a script's functions globals of their own, which they share.
            self.reach.idents.append(ident(function.__globals__))
        elif "__name__" not in function.__globals__ and kinds.is_given_to_exec(
            function.__globals__
        ):
            self.reach.idents.append(ident(function.__globals__))
            self.reach.mutable = True
        else:
            self._note_function(function, home)
        if not own and not kinds.is_made_for_user(function):
            return None
        parts = function.__defaults__, function.__kwdefaults__, vars(function)
        return [*parts, *(function.__closure__ or ()), *script_globals(function).values()]

    def _open_instance(self, value: Any) -> Collection[Any]:
        kind = type(value)
        if issubclass(kind, loaded("numpy", "ndarray") or ()):
            return self._open_array(loaded("numpy", "ndarray"), value)
        if issubclass(kind, loaded("pandas.core.generic", "NDFrame") or ()):
            # Its caches come and go as it is read.
            manager, attributes = kinds.members(value)["_mgr"], kinds.members(value).get("_attrs")
            held = [attributes, *kinds.frame_extras(value).values()]
            return [kind, *(block.values for block in manager.blocks), *manager.axes, *held]
        if issubclass(kind, loaded("pandas.core.indexes.base", "Index") or ()):
            self.reach.memory.labels.add(ident(kinds.members(value).get("_data")))
            return []  # which many frames share
        if kind in (loaded("polars", "DataFrame"), loaded("polars", "Series")):
            self.reach.size += value.estimated_size()
            self.reach.memory.columns.append(weakref.ref(value))
            return [item for name, item in kinds.members(value).items() if name[:1] != "_"]
        if kinds.package_of(kind) == "pyarrow":
            if kind.__weakrefoffset__:
                self.reach.memory.columns.append(weakref.ref(value))
            if hasattr(kind, "get_total_buffer_size"):
                self.reach.size += value.get_total_buffer_size()
        if issubclass(kind, loaded("torch", "Tensor") or ()) and kinds.storage_of(value):
            return self._open_tensor(value)
        if kind is loaded("numpy", "void"):
            return [value.base]
        if kind is loaded("torch", "Tensor") and value.is_sparse:
            self.reach.idents += [_BUFFER + value._values().untyped_storage().data_ptr()]
        if kind is bytearray and value:
            start = address_of_bytes(value)
            self.reach.memory.writable.setdefault((start, start + len(value)), ident(value))
        if kind in weakref.ProxyTypes and not self._is_within_library:
            self.reach.vague = True
        if kind is loaded("torch", "UntypedStorage"):
            self.reach.idents.append(_BUFFER + value.data_ptr())
        if issubclass(kind, weakref.ref):
            return [weakref.ref.__call__(value)]
        if kind is types.BuiltinFunctionType:
            return [value.__self__]
        inner = gc.get_referents(value)
        if not kinds.is_users(kind):
            # Such markers are the library's own, and in all of its instances.
            inner = [item for item in inner if type(item) is not object]
        if kind in (types.GeneratorType, types.CoroutineType):
            # Its own function is among them, which running it does not change.
            code = value.gi_code if kind is types.GeneratorType else value.cr_code
            return [
                code,
                *(i for i in inner if type(i) is not types.FunctionType or i.__code__ is not code),
            ]
        return inner

    def _open_tensor(self, tensor: Any) -> Collection[Any]:
        gradient = tensor.grad if tensor.is_leaf or tensor.retains_grad else None
        memory = self.reach.memory
        for each in filter(kinds.storage_of, (tensor, gradient)):
            storage = each.untyped_storage()
            start, size = storage.data_ptr(), storage.nbytes()
            self.reach.size += size
            self.reach.idents.append(_BUFFER + start)
            memory.writable.setdefault((start, start + size), ident(each))
            if not storage.resizable():
                memory.borrowed[start] = ident(each)
        inner = gc.get_referents(tensor)
        for count, leaf in enumerate(autograd.walk(tensor, self._nodes), 1):
            inner.append(leaf)
            if count % _NODES_AT_ONCE == 0 and not self._affords(0, 1):
                self.reach.vague = True
                break
        return inner

    def _open_array(self, ndarray: Any, array: Any) -> Collection[Any]:
        plain = ndarray.view(array, ndarray)
        self.reach.size += plain.nbytes
        inner = [ndarray.base.__get__(array), *gc.get_referents(array)]
        # A view's items are those of its base.
        if not issubclass(type(inner[0]), ndarray):
            start = address_of(plain)
            if plain.flags.writeable:
                self.reach.memory.writable.setdefault((start, start + plain.nbytes), ident(array))
                self.reach.memory.arrays.add(ident(array))
                self.reach.arrays.append(array)
            if inner[0] is not None and plain.size:
                self.reach.memory.borrowed[start] = ident(array)
            for column in object_arrays.list_columns(plain):
                inner += self._open_column(column)
        return inner

    def _open_column(self, column: Any) -> Collection[Any]:
        # Nearly all large ones have strings, which share nothing that can change.
        self._array_items += column.size
        may_scan = column.size > _SAMPLE_SIZE and self._array_items <= _MAX_ARRAY_ITEMS
        if may_scan and object_arrays.has_only(column, ATOMS):
            return []
        if column.size <= _SAMPLE_SIZE or self._affords(column.size, _OBJECTS_PER_SECOND):
            return [*column.ravel().tolist()]
        self.reach.vague = True
        return [*column.flat[:: column.size // _SAMPLE_SIZE].tolist()]


def explore(values: list[Any], namespace: dict[str, Any], deadline: float) -> Reach:
    """`deadline` is in processor time."""
    if len(values) == 1 and type(values[0]) in (int, float, bool):
        return Reach()
    explorer = _Explorer(namespace, deadline)
    try:
        explorer.run(values)
    except Exception:
        explorer.reach.vague = explorer.reach.hides_code = explorer.reach.mutable = True
    return explorer.reach
