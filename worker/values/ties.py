"""Finds the values that are linked in native code, although they hold no object in common."""

import bisect
import contextlib
import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol

from ..native import columns
from . import callbacks, kinds, library_objects
from .reachability import Memory


class Link(NamedTuple):
    """Of a key that shows another's memory, or may hold it as a function."""

    borrower: str
    lender: str
    can_be_saved: bool


class _Fact(Protocol):
    @property
    def ident(self) -> int: ...
    @property
    def memory(self) -> Memory: ...
    @property
    def hosts(self) -> frozenset[str]: ...
    @property
    def modules(self) -> frozenset[str]: ...


def _list_borrowed(fact: _Fact) -> Iterator[tuple[int, int]]:
    """In place of the object, a column has 0."""
    yield from fact.memory.borrowed.items()
    for value in (each() for each in fact.memory.columns):
        with contextlib.suppress(Exception):  # of a type that has no plain buffer
            yield from ((each, 0) for each in columns.list_addresses(value))


def _list_overlaps(facts: Mapping[str, _Fact]) -> Iterator[Link]:
    lenders = {key: fact.memory for key, fact in facts.items() if fact.memory.writable}
    if not lenders:
        return
    borrowed = sorted((*each, key) for key in facts for each in {*_list_borrowed(facts[key])})
    for key, memory in lenders.items() if borrowed else ():
        for (start, end), owner in memory.writable.items():
            first, last = (bisect.bisect_left(borrowed, (each,)) for each in (start, end))
            for _, user, other in borrowed[first:last]:
                if user != owner:
                    yield Link(other, key, not user and owner in memory.arrays)


def _is_lent(name: str) -> bool:
    """Whether it is an array with memory of its own, which more than names hold."""
    names = vars(sys.modules[kinds.USER_MODULE])
    is_array = type(names.get(name)) is kinds.loaded("numpy", "ndarray")
    return is_array and names[name].base is None and library_objects.has_other_holder(name, names)


def list_links(facts: Mapping[str, _Fact]) -> set[Link]:
    found = set(_list_overlaps(facts))
    names = {fact.ident: key for key, fact in facts.items()}
    for key, fact in facts.items():
        found |= {Link(key, names[each], True) for each in fact.memory.labels & names.keys()}
        if "numpy" in fact.memory.may_show:
            found |= {Link(key, other, False) for other in facts if _is_lent(other)}
        if "PIL" in fact.memory.may_show:
            found |= {Link(key, other, False) for other in facts if "PIL" in facts[other].modules}
    for library, held in callbacks.list_held_by_handles().items():
        hosts = [key for key, fact in facts.items() if library in fact.hosts]
        found |= {Link(host, name, True) for name in held if name in facts for host in hosts}
    return found
