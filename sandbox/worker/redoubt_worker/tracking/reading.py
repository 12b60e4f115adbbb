"""The keys that a cell may read: those in its code, and in the functions that those can reach."""

import re
from dataclasses import dataclass, field

from . import vocabulary
from .analysis import Analysis
from .bytecode import NOTHING, Usage
from .facts import Facts
from .namespace import MODULE, UNDERSCORES, result_key
from .vocabulary import IDENTIFIER

_RESULT = re.compile(r"_(\d{1,9})")
_AT_NAME = re.compile(r"@([^\W\d]\w*)")
_FOREVER = 1 << 30


@dataclass(eq=False, repr=False)
class Reading:
    analysis: Analysis
    keys: set[str] = field(default_factory=set)
    usage: Usage = NOTHING  # of all the code that may run
    sees_all: bool = False
    sees_results: bool = False

    @property
    def stores(self) -> set[str]:
        """The names that the cell, or a function that it calls, may bind or delete."""
        return self.analysis.stores | self.usage.stores


def _names_in_texts(usage: Usage) -> set[str]:
    """As in df.query("a > @limit"), the formula "y ~ f(x)", or SQL over a frame."""
    evaluates = not usage.words.isdisjoint(vocabulary.EVALUATORS)
    names: set[str] = set()
    for text in usage.texts:
        if "~" in text or (evaluates and (usage.words & {"sql", "sqldf", "evaluate", "duckdb"})):
            names.update(IDENTIFIER.findall(text))
        elif evaluates:
            names.update(_AT_NAME.findall(text))
    return names


def _reaches_all(reading: Reading) -> bool:
    usage = reading.usage
    unpickles = usage.words & {"load", "loads"} and any(
        key.removeprefix(MODULE).lstrip("_") in vocabulary.UNPICKLERS
        for key in reading.keys | usage.words
    )
    return bool(
        reading.analysis.sees_all
        or unpickles
        or reading.keys & vocabulary.SEES_ALL
        or usage.words & vocabulary.REACHES_ALL
        or (usage.texts | usage.words) >= {"modules", "__name__"}
        or ("__main__" in usage.texts and "__name__" not in usage.words)
        or MODULE + "__main__" in reading.keys
    )


def find(analysis: Analysis, facts: Facts, recent: tuple[int, ...], all_code: Usage) -> Reading:
    """`all_code` is that of every function so far, for values too large to be searched for any."""
    reading = Reading(analysis, usage=analysis.all_usage())
    pending = list(analysis.loads.items())
    pending += [(result_key(count), 0) for count in analysis.results]
    pending += [(MODULE + name, 0) for name in analysis.imports]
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
            pending, searched_texts = [(name, 0) for name in _names_in_texts(reading.usage)], True
    reading.keys = set(earliest)
    reading.sees_all = bool(analysis.active) and _reaches_all(reading)
    reading.sees_results = not reading.keys.isdisjoint({"Out", "_oh"})
    return reading


def _follow(
    key: str,
    statement: int,
    reading: Reading,
    facts: Facts,
    recent: tuple[int, ...],
    all_code: Usage,
) -> list[str]:
    if key in UNDERSCORES and key not in facts.of:
        return [result_key(count) for count in recent[len(key) - 1 : len(key)]]
    if match := _RESULT.fullmatch(key):
        return [result_key(int(match[1]))]
    fact = facts.of.get(key)
    if not fact:
        return []
    modules = [MODULE + name for name in fact.modules]
    if not reading.analysis.active:
        return modules
    usage = all_code if fact.hides_code else fact.usage
    if usage is not NOTHING:
        reading.usage |= usage
    binds = reading.analysis.binds
    return modules + [name for name in usage.loads if binds.get(name, _FOREVER) >= statement]
