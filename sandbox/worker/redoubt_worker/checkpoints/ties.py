"""Finds, in an heir, the objects that stand for something outside its own memory."""

import asyncio
import contextlib
import functools
import gc
import os
import types
from typing import Any

from ..tracking import effects, outside
from ..tracking.effects import Effects
from ..tracking.kinds import ident, loaded, module_of
from ..tracking.tracker import Tracker
from .descriptors import Descriptors


def _has_shared_memory() -> bool:
    with open("/proc/self/maps", "rb") as maps:
        return any(b" rw-s " in line and b"/memfd:tray" not in line for line in maps)


def _is_kind(kind: type, module: str, name: str) -> bool:
    return issubclass(kind, loaded(module, name) or ())


def _has_descriptor(kind: type) -> bool:
    """Only where C code gives it, since a fileno() in Python may do anything."""
    method = next((vars(base)["fileno"] for base in kind.__mro__ if "fileno" in vars(base)), None)
    return type(method) is types.MethodDescriptorType or (
        method is not None and module_of(kind) == "multiprocessing.connection"
    )


def _sort(kind: type) -> str | None:
    if _is_kind(kind, "subprocess", "Popen") or _is_kind(
        kind, "multiprocessing.process", "BaseProcess"
    ):
        return "process"
    if _is_kind(kind, "mmap", "mmap") or _is_kind(kind, "multiprocessing.synchronize", "SemLock"):
        return "memory"
    if _is_kind(kind, "sqlite3", "Connection"):
        return "database"
    if issubclass(kind, asyncio.SelectorEventLoop):
        return "loop"
    return "descriptor" if _has_descriptor(kind) else None


def _is_running(process: Any) -> bool:
    own = vars(process)
    handle = process if "returncode" in own else own.get("_popen")
    return getattr(handle, "returncode", 0) is None


def _is_shared(sort: str, value: Any) -> bool:
    try:
        if sort == "database":
            return outside.has_file(value)
        return not _is_kind(type(value), "mmap", "mmap") or not memoryview(value).readonly
    except Exception:  # it is closed
        return False


def _is_mid_write(connection: Any) -> bool:
    """Its locks and its journal have been the dead process's."""
    return _is_shared("database", connection) and bool(connection.in_transaction)


class Ties:
    """Going through all objects takes a while, so that is done once, and only on need."""

    @functools.cached_property
    def _objects(self) -> dict[str | None, list[Any]]:
        everything = gc.get_objects()
        kinds = {ident(kind): kind for kind in map(type, everything)}
        sorts = {number: sort for number, kind in kinds.items() if (sort := _sort(kind))}
        found: dict[str | None, list[Any]] = {}
        for value in [each for each in everything if ident(type(each)) in sorts]:
            found.setdefault(sorts[ident(type(value))], []).append(value)
        return found

    @functools.cached_property
    def _holders(self) -> dict[int, list[Any]]:
        found: dict[int, list[Any]] = {}
        for value in self._objects.get("descriptor", ()):
            with contextlib.suppress(Exception):
                found.setdefault(value.fileno(), []).append(value)
        return found

    def list_loops(self) -> list[Any]:
        return [loop for loop in self._objects.get("loop", ()) if not loop.is_closed()]

    def drop_buffered(self, fd: int) -> None:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), fd)
        for file in self._holders.get(fd, ()):
            with contextlib.suppress(Exception):
                file.flush()

    def report(
        self, tracker: Tracker, found: Descriptors, had_children: bool, out: Effects
    ) -> None:
        """MUTATED for the names whose ties are cut, and ASSUMED for those that share."""
        tied = any(fact.tied for fact in tracker.facts.of.values())
        fds = found.severed | found.moved
        if not (fds or had_children or tied or _has_shared_memory()):
            return
        cut = {ident(value) for fd in fds for value in self._holders.get(fd, ())}
        cut |= {ident(each) for each in self._objects.get("process", ()) if _is_running(each)}
        cut |= {ident(each) for each in self._objects.get("database", ()) if _is_mid_write(each)}
        shared = {
            ident(value)
            for sort in ("memory", "database")
            for value in self._objects.get(sort, ())
            if _is_shared(sort, value)
        }
        bare = found.severed - self._holders.keys()
        for key, fact in sorted(tracker.facts.of.items()):
            value = tracker.namespace.get(key)
            if not cut.isdisjoint(fact.objects) or (type(value) is int and value in bare):
                out.add(effects.MUTATED, key)
            elif not shared.isdisjoint(fact.objects):
                out.add(effects.ASSUMED, key)
