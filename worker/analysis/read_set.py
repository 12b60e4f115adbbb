"""The keys that a cell may read: those in its code, and in the functions that those can reach."""

import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ..values import callbacks
from ..values.bytecode import NOTHING, Usage
from ..values.known_libraries import NATIVE_GENERATORS
from ..values.namespace import MODULE, UNDERSCORES, Namespace, result_key
from ..values.value_cache import ValueCache
from . import known_names
from .analysis import Analysis
from .known_names import IDENTIFIER

_RESULT = re.compile(r"_(\d{1,9})")
_AT_NAME = re.compile(r"@([^\W\d]\w*)")
_FOREVER = 1 << 30
_MAX_TEXTS, _MAX_QUERY_SIZE = 100, 20_000


@dataclass(eq=False, repr=False)
class ReadSet:
    analysis: Analysis
    keys: set[str] = field(default_factory=set)
    usage: Usage = NOTHING  # of all the code that may run
    sees_all: bool = False
    sees_results: bool = False
    calls_unknown: bool = False  # a library that may look up any name of its caller
    modules: set[str] = field(default_factory=set)  # those that its values are of
    quoted: set[str] = field(default_factory=set)  # the keys that only stand in a string

    @property
    def stores(self) -> set[str]:
        """The names that the cell, or a function that it calls, may bind or delete."""
        return self.analysis.stores | self.usage.stores


def _list_texts(value: object) -> list[str]:
    items: Any = (
        value.values()
        if type(value) is dict
        else value
        if type(value) in (list, tuple)
        else [value]
    )
    return [
        each
        for each in itertools.islice(items, _MAX_TEXTS)
        if type(each) is str and len(each) < _MAX_QUERY_SIZE
    ]


def _names_in_texts(reading: ReadSet, keys: Iterable[str], namespace: Namespace) -> set[str]:
    """As in df.query("a > @limit"), the formula "y ~ f(x)", or SQL over a frame."""
    usage = reading.usage
    evaluates = not usage.words.isdisjoint(known_names.EVALUATORS)
    takes_any = reading.calls_unknown or (evaluates and usage.words & {"sql", "sqldf", "evaluate"})
    texts = [*usage.texts]
    if evaluates or takes_any:
        texts += [text for key in keys for text in _list_texts(namespace.get(key))]
    names: set[str] = set()
    for text in texts:
        if "~" in text or takes_any:
            names.update(IDENTIFIER.findall(text))
        elif evaluates:
            names.update(_AT_NAME.findall(text))
    return names


def _reaches_all(reading: ReadSet) -> bool:
    usage = reading.usage
    unpickles = usage.words & {"load", "loads"} and any(
        key.removeprefix(MODULE).lstrip("_") in known_names.UNPICKLERS
        for key in reading.keys | usage.words
    )
    return bool(
        reading.analysis.sees_all
        or unpickles
        or reading.keys & known_names.SEES_ALL
        or usage.words & known_names.REACHES_ALL
        or (usage.texts | usage.words) >= {"modules", "__name__"}
        or ("__main__" in usage.texts and "__name__" not in usage.words)
        or MODULE + "__main__" in reading.keys
    )


def find(
    analysis: Analysis,
    namespace: Namespace,
    facts: ValueCache,
    recent: tuple[int, ...],
    all_code: Usage,
    may_look_up: Callable[[str], bool],
) -> ReadSet:
    """`all_code` is that of every function so far, for values too large to be searched for any."""
    reading = ReadSet(analysis, usage=analysis.all_usage())
    pending = list(analysis.loads.items())
    pending += [(result_key(count), 0) for count in analysis.results]
    pending += [
        (MODULE + each, 0) for name in analysis.imports for each in (name, name.partition(".")[0])
    ]
    earliest: dict[str, int] = {}
    searched_texts = False
    while pending:
        key, statement = pending.pop()
        if statement < earliest.get(key, _FOREVER):
            earliest[key] = statement
            pending += [
                (more, statement)
                for more in _follow(key, statement, reading, facts, recent, all_code)
            ]
        if not pending and not searched_texts:
            modules = (key.removeprefix(MODULE) for key in earliest if key.startswith(MODULE))
            reading.calls_unknown = bool(analysis.active) and any(map(may_look_up, modules))
            reading.quoted = _names_in_texts(reading, earliest, namespace) - earliest.keys()
            pending, searched_texts = [(name, 0) for name in reading.quoted], True
    reading.keys = set(earliest)
    for library, (module, _, drawers) in NATIVE_GENERATORS.items():
        if MODULE + library in reading.keys and drawers & reading.usage.words:
            reading.keys.add(MODULE + module)
    reading.sees_all = bool(analysis.active) and _reaches_all(reading)
    reading.sees_results = not reading.keys.isdisjoint({"Out", "_oh"})
    return reading


def _follow(
    key: str,
    statement: int,
    reading: ReadSet,
    facts: ValueCache,
    recent: tuple[int, ...],
    all_code: Usage,
) -> list[str]:
    if key in UNDERSCORES and key not in facts.of:
        return [result_key(count) for count in recent[len(key) - 1 : len(key)]]
    if match := _RESULT.fullmatch(key):
        return [result_key(int(match[1]))]
    fact = facts.of.get(key)
    modules = [MODULE + name for name in fact.modules] if fact else []
    reading.modules.update(fact.modules if fact else ())
    if not reading.analysis.active:
        return modules
    if not fact:
        usage = callbacks.of_library(key[len(MODULE) :]) if key.startswith(MODULE) else NOTHING
    else:
        usage = all_code if fact.hides_code else fact.usage
    if fact and (kept := callbacks.of_handles(fact.hosts)) is not NOTHING:
        usage |= kept
    if usage is not NOTHING:
        reading.usage |= usage
    binds = reading.analysis.binds
    return modules + [name for name in usage.loads if binds.get(name, _FOREVER) >= statement]
