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
    "pyarrow": re.compile(r"register_|from_batches"),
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


def note(reading: ReadSet, namespace: Namespace, setters: set[str]) -> set[str]:
    """`setters` are the libraries that it has set something in. Returns those with handles."""
    usage, passed = reading.usage, _list_passed(reading, namespace)
    if not (passed or usage.loads or reading.analysis.has_lambda):
        return set()
    shows_code = bool(passed or reading.analysis.has_lambda)
    keys = (key.removeprefix(MODULE) for key in reading.keys if key.startswith(MODULE))
    takers = {
        library
        for library in set(map(kinds.library_of, keys))
        if (library in _TAKERS and any(map(_TAKERS[library].match, usage.words)))
        or (shows_code and not is_known(library))
    }
    for library in takers:
        callbacks.note(library, True, usage, passed)
    for library in (setters if shows_code else set()) | takers.intersection(WITH_STATE):
        callbacks.note(library, False, usage, passed)
    return takers
