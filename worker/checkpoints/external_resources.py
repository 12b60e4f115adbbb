"""Finds the names that hold something which has not outlasted a death."""

import contextlib
import gc
import types
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from redoubt_protocol import Effect

from ..native.addresses import address_of_bytes
from ..protocol.effects import Effects
from ..tracking.tracker import Tracker
from ..values.kinds import ident, loaded, module_of
from . import libraries


@dataclass(eq=False, repr=False)
class Ended:
    descriptors: set[int]
    mappings: Sequence[int] = ()  # where each starts
    files: Sequence[str] = ()  # those that have changed, and could not be set back
    stores: Sequence[int] = ()  # the objects whose folders have changed
    processes: bool = False
    pid: bool = False  # the worker has another one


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
    if _is_kind(kind, "mmap", "mmap"):
        return "memory"
    return "descriptor" if _has_descriptor(kind) else None


def _find_objects() -> list[tuple[str, Any]]:
    everything = gc.get_objects()
    kinds = {ident(kind): kind for kind in map(type, everything)}
    sorts = {number: sort for number, kind in kinds.items() if (sort := _sort(kind))}
    return [(sorts[ident(type(each))], each) for each in everything if ident(type(each)) in sorts]


def _is_cut_off(process: Any, ended: Ended) -> bool:
    own = vars(process)
    handle = process if "returncode" in own else own.get("_popen")
    is_running = getattr(handle, "returncode", 0) is None
    return (ended.processes and is_running) or (ended.pid and "_parent_pid" in own)


def _find_objects_cut_off(ended: Ended) -> dict[int, str]:
    causes = {}
    for sort, value in _find_objects():
        with contextlib.suppress(Exception):  # it is closed
            is_closed = sort == "descriptor" and value.fileno() in ended.descriptors
            if is_closed or (sort == "process" and _is_cut_off(value, ended)):
                causes[ident(value)] = "connection"
            elif sort == "memory" and address_of_bytes(value) in ended.mappings:
                causes[ident(value)] = "written"
    for database, paths in libraries.list_closed_databases():
        if not paths.isdisjoint(ended.files):
            causes[ident(database)] = "written"
    return causes


def report(tracker: Tracker, ended: Ended, out: Effects) -> None:
    """Going through all objects takes a while, so that is done only on need."""
    facts, holders = tracker.values, tracker.holders
    has_processes = ended.processes | ended.pid and any(each.tied for each in facts.of.values())
    causes, lost = dict.fromkeys(ended.stores, "store"), {}
    if ended.descriptors or ended.mappings or ended.files or has_processes:
        causes |= _find_objects_cut_off(ended)
    elif not causes:
        return
    for key, fact in facts.of.items():
        for fd in ended.descriptors:
            if fd in fact.descriptors or holders.may_hold(fd, key, fact):
                lost[key] = "written" if holders.is_file(fd) else "connection"
        if held := causes.keys() & fact.objects:
            lost.setdefault(key, causes[min(held)])
    # A cursor or a dataset refers to its file in a way that Python cannot see.
    for key, cause in list(lost.items()):
        if handles := facts.of[key].handles:
            lost |= {each: cause for each in facts.group(key) if facts.of[each].handles & handles}
    for key in sorted(lost):
        out.add(Effect.LOST, key, lost[key])
