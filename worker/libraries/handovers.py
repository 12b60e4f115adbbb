"""Sees an execution hand a function to a library's native object, or to one of its setters."""

import functools
import inspect
import re
import types
from typing import Any

from ..analysis.read_set import ReadSet
from ..values import callbacks, kinds, library_objects
from ..values.known_libraries import is_known
from ..values.library_values import WITH_STATE
from ..values.namespace import MODULE, Namespace

# All the ways in which these take one. Any call of an unknown library may.
_TAKERS = {
    "duckdb": re.compile(r"create_function|map$"),
    "polars": re.compile(
        r"(rolling_)?map|(cum_)?(fold|reduce)|defer|register_io|pipe_with|inspect"
    ),
    "sqlite3": re.compile(
        r"create_(function|aggregate|window|collation)|set_(trace|auth|progress)"
    ),
}
_FUNCTIONS = (types.MethodType, types.BuiltinFunctionType, functools.partial)


def _is_users_code(value: Any) -> bool:
    if type(value) is types.FunctionType:
        return not library_objects.library_of_code(value) or kinds.is_made_for_user(value)
    return kinds.is_users(value if issubclass(type(value), type) else type(value))


def _list_passed(reading: ReadSet, namespace: Namespace) -> set[str]:
    """The names whose code, or one of whose methods, the cell has given to a call or assigned."""
    found = set()
    for name, *attributes in reading.analysis.passed:
        root = value = namespace.get(name)
        for attribute in attributes:
            value = inspect.getattr_static(value, attribute, None)
        is_method = bool(attributes) and callable(value)
        is_bound = not attributes and type(value) in _FUNCTIONS
        if not library_objects.library_of_owner(root) and (
            _is_users_code(value) or is_method or is_bound
        ):
            found.add(name)
    return found


class Handover:
    """Of one execution, once it has run."""

    def __init__(self, reading: ReadSet, namespace: Namespace, setters: set[str]) -> None:
        """`setters` are the libraries that it has set something in."""
        self._usage, self._passed = reading.usage, _list_passed(reading, namespace)
        shows_code = bool(self._passed or reading.analysis.has_lambda)
        self._setters = setters if shows_code else set()
        self.takers: set[str] = set()  # those whose objects it may have given a function
        if not (shows_code or self._usage.loads):
            return
        methods = self._usage.words - self._usage.loads - reading.analysis.loads.keys()
        keys = (key.removeprefix(MODULE) for key in reading.keys if key.startswith(MODULE))
        self.takers = {
            library
            for library in set(map(kinds.library_of, keys))
            if (library in _TAKERS and any(map(_TAKERS[library].match, methods)))
            or (shows_code and not is_known(library))
        }

    def note(self, hosts: set[str]) -> None:
        """`hosts` are the libraries whose native objects the execution has made or changed."""
        for library in self.takers & hosts:
            callbacks.note(library, True, self._usage, self._passed)
        for library in self._setters | self.takers.intersection(WITH_STATE):
            callbacks.note(library, False, self._usage, self._passed)
