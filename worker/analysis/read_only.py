"""Tells the cells that only look at values."""

import ast
import collections.abc
import re
from typing import Any

from ..values.kinds import ident, loaded
from ..values.namespace import MISSING, MODULE, Namespace
from ..values.value_cache import ValueInfo
from .analysis import find_owner, path_of
from .read_set import ReadSet

# Known to change none of the kinds below. The first run no code of the items either.
_MEASURES = frozenset(
    {"len", "type", "shape", "ndim", "size", "dtype", "dtypes", "columns", "height", "width"}
    | {"schema", "nbytes"}
)
_COLUMNS = "[]"  # stands for picking some from a frame
_SUMMARIES = frozenset(
    {"print", "head", "tail", "describe", "info", "sum", "mean", "min", "max", "std", "count"}
    | {_COLUMNS, "display", "median", "var", "quantile", "corr", "round", "abs", "any", "all"}
    | {"index", "T"}
    | {"unique", "nunique", "n_unique", "value_counts", "isna", "isnull", "notna", "null_count"}
    | {"memory_usage", "groupby", "nlargest", "nsmallest", "idxmax", "idxmin", "argmax", "argmin"}
)
_ITERATING = frozenset({"sum", "min", "max", "any", "all"})
_FRAMES = (("pandas", "DataFrame"), ("polars", "DataFrame"))
_DATA = (
    ("numpy", "ndarray"),
    *_FRAMES,
    ("pandas", "Series"),
    ("polars", "Series"),
    ("torch", "Tensor"),
)
_BUILT_IN = (list, tuple, dict, set, frozenset, str, bytes, int, float, bool)
_SHOWS = frozenset(
    {"print", "display", "pprint", "show", "info", "plot", "hist", "imshow", "scatter"}
)
_QUERIES = frozenset({"sql", "query", "table", "head", "limit"})
# The methods that are taken only to ask, although they are given arguments.
_ASKS = re.compile(
    r"(get|is|has|find|list|count|read|fetch|to|as|predict|score|describe|head|tail|table|view|limit"
    r"|filter|select|index|show|summary|submit|map|sql|query|execute)(_|$|one|many|all)"
)
# And those that are taken to change something, although they are given none.
_ACTS = re.compile(
    r"(add|clear|commit|delete|drop|evict|expire|flush|pop|remove|reset|step)(_|$|all)"
)
_WRITES_TO = re.compile(r"(to|write|dump|save|copy|insert|sink|create|drop)(_|$)")  # an argument
_CHANGES_TABLES = re.compile(
    r"(^|[;)])\s*(insert|update|delete|create|drop|alter|replace|truncate|merge|begin|commit|rollback"
    r"|set|attach|detach|pragma\s+[\w.]+\s*=\s*\S*\w)\b",
    re.IGNORECASE,
)


def _picks_columns(node: ast.Attribute | ast.Subscript, values: dict[str, Any]) -> bool:
    frame = values.get(node.value.id) if isinstance(node.value, ast.Name) else None
    if frame is None or type(frame) not in (loaded(*place) for place in _FRAMES):
        return False
    if isinstance(node, ast.Attribute):
        return not hasattr(type(frame), node.attr) and node.attr not in vars(frame)
    names = node.slice.elts if isinstance(node.slice, ast.List) else [node.slice]
    return all(isinstance(each, ast.Constant) for each in names)


def _list_words(node: ast.AST, words: set[str], values: dict[str, Any]) -> bool:
    """Adds what an expression calls and gets. False if it does anything else."""
    if isinstance(node, (ast.Name, ast.Constant)):
        return True
    if isinstance(node, ast.Tuple):
        return all(_list_words(each, words, values) for each in node.elts)
    if isinstance(node, (ast.Attribute, ast.Subscript)) and _picks_columns(node, values):
        words.add(_COLUMNS)
        return True
    if isinstance(node, ast.Attribute):
        words.add(node.attr)
        return _list_words(node.value, words, values)
    if not isinstance(node, ast.Call):
        return False
    if not all(isinstance(each.value, ast.Constant) for each in node.keywords):
        return False
    if isinstance(node.func, ast.Name):
        words.add(node.func.id)
        # Anything else may be an iterator from within a value.
        if node.func.id in _ITERATING:
            return all(getattr(each, "id", None) in values for each in node.args)
        return all(_list_words(each, words, values) for each in node.args)
    return all(isinstance(each, ast.Constant) for each in node.args) and _list_words(
        node.func, words, values
    )


def is_known_to_look(reading: ReadSet, namespace: Namespace, facts: dict[str, ValueInfo]) -> bool:
    """Whether it surely changes none of the values that it reads."""
    words: set[str] = set()
    values = {key: namespace.get(key) for key in reading.keys - reading.analysis.stores}
    for node in reading.analysis.statements:
        binds = isinstance(node, ast.Assign) and all(type(t) is ast.Name for t in node.targets)
        if not (binds or isinstance(node, ast.Expr)) or not _list_words(node.value, words, values):  # type: ignore[attr-defined]
            return False
    if not words <= _MEASURES | _SUMMARIES or not words.isdisjoint(facts):
        return False
    kinds = (*_BUILT_IN, *(loaded(*place) for place in _DATA))
    for key in reading.keys & facts.keys():
        runs_code = facts[key].hides_code or facts[key].usage.words or facts[key].foreign
        if key.startswith(MODULE) or type(namespace.get(key)) not in kinds:
            return False
        if runs_code and not words <= _MEASURES:
            return False
    return True


def _name_called(node: ast.AST) -> str | None:
    if not isinstance(node, ast.Call):
        return None
    return getattr(node.func, "attr", None) or getattr(node.func, "id", "")


def _only_shows(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr):
        return _name_called(node.value) in {None, *_SHOWS}
    return isinstance(node, ast.If) and all(map(_only_shows, [*node.body, *node.orelse]))


def _is_command(node: ast.AST, names: set[str]) -> bool:
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
        return False
    method, arguments = node.func.attr, [*node.args, *(each.value for each in node.keywords)]
    if _ACTS.match(method) and not names.isdisjoint(path_of(node.func)[:1]):
        return True
    if _WRITES_TO.match(method) and not names.isdisjoint(map(find_owner, arguments)):
        return True
    return bool(arguments) and find_owner(node.func) in names and not _ASKS.match(method)


def gives_command(reading: ReadSet, values: list[Any], names: set[str]) -> bool:
    """Whether it hands a method of one of those names something to act on, like `ax.plot(x)`."""
    if not reading.usage.words.isdisjoint({"sql", "query", "execute"}):
        texts = [*reading.usage.texts, *(value for value in values if type(value) is str)]
        nodes = (node for each in reading.analysis.statements for node in ast.walk(each))
        texts += [str(node.value) for node in nodes if isinstance(node, ast.Constant)]
        if any(map(_CHANGES_TABLES.search, texts)):
            return True
    statements = reading.analysis.statements
    return any(_is_command(node, names) for each in statements for node in ast.walk(each))


def seems_to_look(reading: ReadSet, values: list[Any], result: Any, fact: ValueInfo | None) -> bool:
    """For the values that no fingerprint covers: whether all that the cell does is to show them."""
    *others, last = reading.analysis.statements or [ast.Pass()]
    names_only = all(
        isinstance(getattr(each, "value", None), (ast.Name, ast.Attribute))
        for each in (*others, last)
    )
    may_advance = not names_only and any(
        issubclass(type(value), collections.abc.Iterator) for value in values
    )
    if may_advance or not all(map(_only_shows, others)):
        return False
    if result is MISSING or not isinstance(last, ast.Expr):
        return _only_shows(last)
    # A call that changes something often gives back the thing itself, or a cursor.
    is_handle = ident(result) in map(ident, values) or bool(fact and fact.handles)
    return not is_handle or _name_called(last.value) in {None, *_QUERIES}
