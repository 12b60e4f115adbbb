"""What was last seen of each key's value, and which keys share objects."""

import itertools
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ..protocol.effects import UNKNOWN
from . import ties
from .bytecode import NOTHING, Usage
from .fingerprint import NeedsMoreError, take_quick
from .kinds import ident
from .namespace import LAST_ERROR, MODULE
from .reachability import Memory, explore

# However little time is left, a small value is still looked at.
_LEAST_SECONDS = 0.0003
_LARGE_GROUP = 2000
_ties = itertools.count(1)
_NO_MEMORY = Memory()


@dataclass(eq=False, repr=False, slots=True)
class ValueInfo:
    ident: int
    print: str = UNKNOWN
    shape: int = 0  # stands for which objects it holds, and where
    objects: frozenset[int] = frozenset()
    usage: Usage = NOTHING
    modules: frozenset[str] = frozenset()
    size: int = 0
    mutable: bool = True
    vague: bool = True
    hides_code: bool = True
    tied: bool = False
    is_unhashed: bool = True  # only a whole fingerprint can tell whether it has one
    too_short: float = 0.0  # a time in which a quick one could not be taken
    foreign: frozenset[int] = frozenset()
    handles: frozenset[str] = frozenset()
    descriptors: frozenset[int] = frozenset()
    uses_native_code: bool = True
    has_lock: bool = False
    hosts: frozenset[str] = frozenset()
    memory: Memory = _NO_MEMORY
    borrows: bool = False  # it shows another object's memory, in a way that no copy would


def new_tie() -> frozenset[int]:
    """An object that stands for what some values may share."""
    return frozenset([-next(_ties)])


def observe(
    key: str, value: Any, old: ValueInfo | None, namespace: dict[str, Any], seconds: float
) -> ValueInfo:
    """Of a value that the look fails on, nothing is known."""
    try:
        return _look_at(key, value, old, namespace, seconds)
    except Exception:
        return ValueInfo(0 if key.startswith(MODULE) else ident(value))


def _look_at(
    key: str, value: Any, old: ValueInfo | None, namespace: dict[str, Any], seconds: float
) -> ValueInfo:
    is_module = key.startswith(MODULE)
    number = 0 if is_module else ident(value)
    # An exception holds the objects that it is about, which are not to depend on it.
    value = type(value).__name__ if key == LAST_ERROR else value
    seconds = max(seconds, _LEAST_SECONDS)
    too_short = old.too_short if old and old.ident == number else 0.0
    fingerprint = None
    if seconds > 4 * too_short:
        try:
            fingerprint, too_short = take_quick(value, seconds * 0.6), 0.0
        except NeedsMoreError:
            too_short = seconds
    # Second, since the fingerprint makes Python create the dict of each instance.
    values = [item for _, item in value] if is_module else [value]
    reach = explore(values, namespace, time.thread_time() + seconds * 0.4)
    return ValueInfo(
        number,
        fingerprint or UNKNOWN,
        hash(tuple(reach.idents)),
        frozenset(each for each in reach.idents if each > 0),
        reach.usage,
        frozenset(reach.modules),
        reach.size,
        reach.mutable or is_module,
        reach.vague,
        reach.hides_code,
        reach.tied,
        too_short > 0,
        too_short,
        frozenset(reach.foreign),
        frozenset(reach.handles),
        frozenset(reach.descriptors),
        reach.uses_native_code,
        reach.has_lock,
        frozenset(reach.hosts),
        reach.memory if any(vars(reach.memory).values()) else _NO_MEMORY,
    )


def _tie_linked(new: dict[str, ValueInfo | None]) -> None:
    facts = {key: fact for key, fact in new.items() if fact and fact.objects}
    links = ties.list_links(facts)
    added: dict[str, set[int]] = {}
    for link in links:
        tie = new_tie()
        for key in (link.borrower, link.lender):
            added.setdefault(key, set()).update(tie)
    borrowing = {link.borrower for link in links if not link.can_be_saved}
    for key, more in added.items():
        new[key] = replace(facts[key], objects=facts[key].objects | more, borrows=key in borrowing)


class ValueCache:
    """A large group is never looked at whole, so its keys leave it only one by one."""

    def __init__(self) -> None:
        self.of: dict[str, ValueInfo] = {}
        self._groups: dict[str, set[str]] = {}
        self._merged: set[str] = set()  # the keys that have changed groups in this update
        self._owners: dict[int, str] = {}  # for each object, one key that holds it

    def group(self, key: str) -> set[str]:
        return self._groups.get(key) or {key}

    def list_owners(self, objects: frozenset[int]) -> set[str]:
        """A key of each group that has one of them."""
        return {self._owners[number] for number in objects if number in self._owners}

    def is_in_large_group(self, key: str) -> bool:
        return len(self._groups.get(key, ())) > _LARGE_GROUP

    def pick_from_large_groups(self, keys: set[str]) -> dict[str, set[str]]:
        """For each that has any of those keys: another of its keys, and which of them it has."""
        large = {id(g): g for g in map(self.group, keys) if len(g) > _LARGE_GROUP}
        others = ((next((k for k in g if k not in keys), None), g) for g in large.values())
        return {other: keys & group for other, group in others if other}

    def with_groups(self, keys: Iterable[str]) -> set[str]:
        """Of a large one, only the keys that are given."""
        found: set[str] = set()
        for key in keys:
            if key in self.of and key not in found:
                found |= {key} if self.is_in_large_group(key) else self.group(key)
        return found

    def update(self, new: dict[str, ValueInfo | None], together: set[str]) -> list[set[str]]:
        """Returns the groups that are new, and of a large one the keys that were seen or added.

        `together` are keys that the code has had at hand.
        """
        large = {id(g): g for g in map(self.group, together | new.keys()) if len(g) > _LARGE_GROUP}
        self._tie_vague(new, together)
        _tie_linked(new)
        affected = self.with_groups(new)
        for key in affected:
            self._groups.pop(key, set()).discard(key)
            for number in self.of[key].objects:
                self._owners.pop(number, None)
        for key, fact in new.items():
            if fact:
                self.of[key] = fact
            else:
                self.of.pop(key, None)
        # Sorted, since this becomes the order in which names are listed to the user.
        keys = sorted(key for key in affected.union(new) if key in self.of)
        previous = None
        for key in keys:
            objects = self.of[key].objects
            if previous and objects and objects is self.of[previous].objects:
                (group := self._groups[previous]).add(key)
                self._groups[key] = group
            else:
                self._join(key)
            previous = key
        for rest in filter(None, large.values()):
            other = next(iter(rest))
            for key in (key for key in keys if self.of[key].mutable):
                self._merge(key, other)
        groups: dict[int, set[str]] = {}
        for key in [*keys, *self._merged]:
            group = self.group(key)
            groups.setdefault(id(group), set() if id(group) in large else group).add(key)
        self._merged = set()
        return list(groups.values())

    def _tie_vague(self, new: dict[str, ValueInfo | None], together: set[str]) -> None:
        """A value that was not followed to its end may share with any that has come near it.

        So may a native object, with any other of its library.
        """
        facts = {key: fact for key in together if (fact := new.get(key)) and fact.objects}
        vague = [fact for fact in facts.values() if fact.vague]
        if vague:
            tie = next((each.objects for each in vague if not each.shape), None) or new_tie()
            for key in [key for key, fact in facts.items() if fact.objects is not tie]:
                new[key] = replace(facts[key], objects=facts[key].objects | tie)
        else:
            ties = {each: new_tie() for fact in facts.values() for each in fact.handles}
            for key, fact in facts.items():
                if fact.handles:
                    new[key] = replace(
                        fact, objects=fact.objects.union(*map(ties.__getitem__, fact.handles))
                    )
        for key, seen in new.items():
            old = self.of.get(key)
            if seen and old and old.ident == seen.ident and key not in together:
                new[key] = replace(seen, objects=seen.objects | {n for n in old.objects if n < 0})

    def _merge(self, key: str, other: str) -> None:
        small, group = sorted((self._groups[key], self._groups.setdefault(other, {other})), key=len)
        if small is not group:
            group |= small
            self._merged |= small
            self._groups.update(dict.fromkeys(small, group))

    def _join(self, key: str) -> None:
        objects = self.of[key].objects
        self._groups.setdefault(key, {key})
        for other in {self._owners[number] for number in self._owners.keys() & objects}:
            self._merge(key, other)
        self._owners.update(dict.fromkeys(objects, key))
