"""Which objects may hold each descriptor, by the execution that has opened it.

C code keeps a descriptor as a bare number. So it is put down to the libraries' objects that were at
hand when it appeared.
"""

import contextlib
import functools
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..runtime import descriptors
from ..runtime.descriptors import Descriptor, stamp_of
from ..values.kinds import ident
from ..values.value_cache import ValueInfo
from . import audit


@dataclass(eq=False, repr=False)
class _Entry:
    path: str
    is_file: bool
    objects: frozenset[int] = frozenset()
    keys: frozenset[str] = frozenset()  # those that are bound to its very number


def _is_incidental(descriptor: Descriptor) -> bool:
    """Libraries open these for their fonts, logs and pools of threads, beside any value."""
    path = descriptor.path
    is_own = audit.is_constant(path) and not descriptor.writes_file
    return is_own or path.startswith("anon_inode:") or descriptor.only_appends


def _describe(new: Descriptor) -> _Entry:
    return _Entry(new.path, stat.S_ISREG(new.status.st_mode))


def _make_entry(new: Descriptor, at_hand: dict[str, ValueInfo]) -> _Entry:
    keys = frozenset(key for key, fact in at_hand.items() if fact.ident == ident(new.fd))
    if _is_incidental(new) or any(new.fd in fact.descriptors for fact in at_hand.values()):
        return replace(_describe(new), keys=keys)
    objects = frozenset().union(*(fact.foreign for fact in at_hand.values()))
    return replace(_describe(new), objects=objects, keys=keys)


class Holders:
    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}
        self._held: list[int] = []
        self._written: list[Descriptor] = []
        self.renew()

    def is_file(self, fd: int) -> bool:
        return fd in self._entries and self._entries[fd].is_file

    def may_hold(self, fd: int, key: str, fact: ValueInfo) -> bool:
        entry = self._entries.get(fd)
        return entry is not None and (
            not entry.objects.isdisjoint(fact.foreign)
            or (key in entry.keys and fact.ident == ident(fd))
        )

    def include(self, key: str, fact: ValueInfo) -> bool:
        """Whether it may hold any, and so is more than a copy or a fingerprint would show."""
        return any(self.may_hold(fd, key, fact) for fd in self._held)

    def _replace(self, choose: Callable[[Descriptor, _Entry | None], _Entry]) -> None:
        with contextlib.suppress(OSError):  # cells have used up the descriptors
            found = descriptors.list_open()
            self._entries = {each.fd: choose(each, self._entries.get(each.fd)) for each in found}
            self._held = [fd for fd, entry in self._entries.items() if entry.objects or entry.keys]
            self._written = [e for e in found if e.writes_file and not e.path.endswith(audit.LOCKS)]

    def renew(self) -> None:
        """After the same numbers have been opened anew, or have died."""
        self._replace(lambda new, old: replace(old, path=new.path) if old else _describe(new))

    def note_opened(self, list_at_hand: Callable[[], dict[str, ValueInfo]]) -> None:
        def choose(new: Descriptor, old: _Entry | None) -> _Entry:
            return old if old and old.path == new.path else _make_entry(new, at_hand())

        at_hand = functools.cache(list_at_hand)
        self._replace(choose)

    def take_writes(self) -> list[str]:
        """The paths of the open files that have been written or closed since the last call."""
        paths = []
        for each in self._written[:]:
            try:
                before, each.status = each.status, os.fstat(each.fd)
                paths += [each.path] if stamp_of(before) != stamp_of(each.status) else []
            except OSError:
                self._written.remove(each)
                self._entries.pop(each.fd, None)
                paths.append(each.path)
        return paths
