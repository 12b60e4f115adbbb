"""Types and short values for an assistant. None of the user's code runs, not even a __repr__."""

import collections
import contextlib
import enum
import itertools
import time
import types
from collections.abc import Iterable
from typing import Any

from ..protocol.encoding import Json
from ..values import kinds
from ..values.kinds import loaded
from ..values.namespace import MISSING, is_name
from .tracker import Tracker

_MAX_NAMES = 1000
_SECONDS = 0.5
_MAX_SIZE = 600
_MAX_TEXT = 100
_MAX_ITEMS = 8
_MAX_COLUMNS = 24
_MAX_DEPTH = 2
_HIDDEN = "'***'"
# Their repr looks at nothing that a cell can put into them.
_PLAIN_PACKAGES = {"datetime", "decimal", "fractions", "ipaddress", "pathlib", "re", "uuid"}
_PLAIN_IN_PANDAS = {"Timestamp", "Timedelta", "Period", "NaTType", "NAType"}
_BRACKETS: dict[Any, str] = {
    **{list: "[]", tuple: "()", set: "{}", frozenset: "{}"},
    collections.deque: "[]",
}
_name_of = vars(type)["__name__"].__get__
_bases_of = vars(type)["__mro__"].__get__
_members_of = vars(type)["__dict__"].__get__


def _join(parts: Iterable[str], count: int, most: int = _MAX_ITEMS) -> str:
    shown = list(itertools.islice(parts, most))
    return ", ".join(shown + ([f"... {count} in all"] if count > len(shown) else []))


def _cut(text: str, size: int) -> str:
    return text if len(text) <= size else text[:size] + "..."


def _show_text(value: Any, kind: Any) -> str:
    size = kind.__len__(value)
    head = repr(kind.__getitem__(value, slice(_MAX_TEXT)))
    return head if size <= _MAX_TEXT else f"{head}... {size} in all"


def _show_items(value: Any, kind: Any, depth: int) -> str:
    most = _MAX_ITEMS if depth <= _MAX_DEPTH else 0
    if kind is dict:
        ordered: Any = collections.OrderedDict
        members = (ordered if issubclass(type(value), ordered) else dict).items(value)
        pairs = (f"{_show(k, depth)}: {_show(v, depth)}" for k, v in members)
        return f"{{{_join(pairs, dict.__len__(value), most)}}}"
    count = kind.__len__(value)
    items = _join((_show(item, depth) for item in kind.__iter__(value)), count, most)
    # What was appended last is what a reader of the cells is least likely to know.
    if kind is list and count > most > 0:
        items += f", the last {_show(list.__getitem__(value, -1), depth)}"
    if kind in (set, frozenset) and not count:
        return "set()"
    items += "," if kind is tuple and count == 1 else ""
    return f"{_BRACKETS[kind][0]}{items}{_BRACKETS[kind][1]}"


def _show_array(array: Any, depth: int) -> str:
    head = _join((_show(item, _MAX_DEPTH) for item in array.flat), array.size)
    return f"shape {array.shape} {array.dtype}" + (f" [{head}]" if depth == 1 else "")


def _show_frame(shape: object, columns: Iterable[tuple[Any, Any]], count: int) -> str:
    parts = (f"{n if type(n) is str else _show(n, 1)} {dtype}" for n, dtype in columns)
    return f"shape {shape}, columns: {_join(parts, count, _MAX_COLUMNS)}"


def _show_data(value: Any, depth: int) -> str | None:
    kind = type(value)
    if issubclass(kind, loaded("numpy.ma", "MaskedArray") or ()) and not kinds.is_users(kind):
        return _show_array(value, _MAX_DEPTH) + f", {value.size - value.count()} masked"
    if issubclass(kind, array := loaded("numpy", "ndarray") or ()):
        return _show_array(array.view(value, array), depth)  # type: ignore[union-attr]
    if kinds.is_users(kind):
        return None
    if issubclass(kind, loaded("numpy", "generic") or ()):
        return str(value) if value.dtype.kind in "mM" else _show(value.item(), depth)
    if kinds.package_of(kind) == "pandas" and _name_of(kind) in _PLAIN_IN_PANDAS:
        return repr(value)
    if kinds.package_of(kind) == "polars" and _name_of(kind) == "DataFrame":
        return _show_frame(value.shape, value.schema.items(), value.width)
    if issubclass(kind, loaded("pandas", "DataFrame") or ()):
        return _show_frame(value.shape, value.dtypes.items(), value.shape[1])
    if kinds.package_of(kind) in ("pandas", "polars", "scipy", "torch") and hasattr(kind, "dtype"):
        return f"shape {tuple(value.shape)} {value.dtype}"
    return repr(value) if kinds.package_of(kind) in _PLAIN_PACKAGES else None


def _list_attributes(value: Any) -> dict[str, Any]:
    """Through Python's own descriptors alone."""
    found: dict[str, Any] = {}
    for base in _bases_of(type(value))[:-1]:
        for name, member in _members_of(base).items():
            with contextlib.suppress(AttributeError):
                if name == "__dict__" and type(member) is types.GetSetDescriptorType:
                    found |= member.__get__(value)
                elif type(member) is types.MemberDescriptorType:
                    found[name] = member.__get__(value)
    traits = found.get("_trait_values", {})
    found |= {"value": traits["value"]} if type(traits) is dict and "value" in traits else {}
    return {name: item for name, item in found.items() if type(name) is str and name[:1] != "_"}


def _show_instance(value: Any, depth: int) -> str:
    attributes = _list_attributes(value) if depth <= _MAX_DEPTH else {}
    if issubclass(type(value), BaseException) and depth <= _MAX_DEPTH:
        attributes = {"args": vars(BaseException)["args"].__get__(value)}
    parts = (f"{name}={_show(item, depth)}" for name, item in attributes.items())
    return f"{_name_of(type(value))}({_join(parts, len(attributes)) or '...'})"


def _show_code(value: Any) -> str | None:
    kind = type(value)
    if issubclass(kind, types.ModuleType):
        return _show(kinds.members(value).get("__name__"), 0).strip("'")
    if issubclass(kind, type):
        return f"class {_name_of(value)}"
    if kind is types.FunctionType:
        code = value.__code__
        count = code.co_argcount + code.co_kwonlyargcount
        return f"{value.__name__}({', '.join(code.co_varnames[:count])})"
    if kind is types.GeneratorType:
        return "used up" if value.gi_frame is None else f"{value.__name__}, not used up"
    if issubclass(kind, enum.Enum):
        return f"{_name_of(kind)}.{kinds.members(value)['_name_']}"
    return None


def _show(value: Any, depth: int) -> str:
    kind: Any = type(value)
    try:
        if kind in kinds.ATOMS and kind not in (str, bytes):
            return _cut(repr(value), _MAX_TEXT)
        if special := _show_code(value) or _show_data(value, depth + 1):
            return special
        for base in _bases_of(kind):
            if base in (str, bytes, bytearray):
                return _show_text(value, base)
            if base is dict or base in _BRACKETS:
                return _show_items(value, base, depth + 1)
        return _show_instance(value, depth + 1)
    except Exception:  # an integer with too many digits, or what a thread is changing
        return f"{_name_of(kind)}(...)"


def take(tracker: Tracker) -> Json:
    """By name: its type and its value. Where time is short, of the latest names."""
    deadline = time.monotonic() + _SECONDS
    keys = dict.fromkeys(itertools.chain(reversed(tracker.latest), tracker.values.of))
    found: Json = {}
    for name in itertools.islice(filter(is_name, keys), _MAX_NAMES):
        if (value := tracker.namespace.get(name)) is not MISSING and time.monotonic() < deadline:
            shown = _HIDDEN if tracker.is_secret(name) else _show(value, 0)
            found[name] = [_name_of(type(value))[:_MAX_TEXT], _cut(shown, _MAX_SIZE)]
    return found
