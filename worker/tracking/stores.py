"""The objects that stand for a folder, like a zarr array or a cache on disk.

They keep a part of its contents in memory, and no file open. So one is known by having the folder's
path, and by files in there being used while it is at hand.
"""

import gc
import os
import pathlib
from collections.abc import Collection, Iterator
from typing import Any

from ..runtime import open_files
from ..runtime.descriptors import stamp_of
from ..values import kinds
from ..values.kinds import ATOMS, ident
from ..values.known_libraries import is_known
from ..values.library_objects import CODE
from ..values.namespace import Namespace
from ..values.value_cache import ValueCache

_MAX_OBJECTS = 1000  # that are searched in one value
_MAX_FILES = 1000  # the first ones, among which are those that describe the rest
_MAX_PATH_SIZE = 1000

Stamps = dict[str, tuple[int, int] | None]


def _list_paths(value: Any, foreign: frozenset[int]) -> Iterator[tuple[int, str]]:
    """The texts within the objects of unknown libraries, each with the nearest such object."""
    pending, seen = [(0, value)], set()
    for owner, each in pending:
        kind = type(each)
        if kind is str or kinds.package_of(kind) == "pathlib":
            is_path = kind is str or issubclass(kind, pathlib.PurePath)
            if owner and is_path and len(text := str(each)) < _MAX_PATH_SIZE:
                yield owner, text
        elif not (kind in ATOMS or issubclass(kind, CODE) or ident(each) in seen):
            seen.add(ident(each))
            is_owner = ident(each) in foreign and not is_known(kinds.package_of(kind))
            is_owner &= not kinds.is_users(kind)
            if kind in (list, tuple, set, dict) and len(each) > _MAX_OBJECTS:
                continue
            inner = gc.get_referents(each)[: max(_MAX_OBJECTS - len(pending), 0)]
            pending += [(ident(each) if is_owner else owner, item) for item in inner]


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        return None if os.path.isdir(path) else stamp_of(os.stat(path))
    except OSError:
        return None


class Stores:
    def __init__(self, namespace: Namespace, values: ValueCache) -> None:
        self._namespace, self._values = namespace, values
        self._files: dict[int, set[str]] = {}  # by object
        self._stamps: Stamps = {}

    def note_used(self, keys: set[str], paths: list[str]) -> None:
        """After an execution that had those keys at hand."""
        facts = self._values.of
        keys = {key for key in keys if not all(map(is_known, facts[key].modules))}
        working = open_files.current_folder("/") + "/" if keys else ""
        for key in keys:
            for owner, text in _list_paths(self._namespace.get(key), facts[key].foreign):
                folder = os.path.normpath(os.path.join(working, text)).rstrip("/") + "/"
                if working.startswith(folder) or folder == "/tmp/":
                    continue
                if within := [path for path in paths if path.startswith(folder)]:
                    files = self._files.setdefault(owner, set())
                    files.update(within[: max(_MAX_FILES - len(files), 0)])

    def stamp(self, set_back: Collection[str]) -> None:
        """For a checkpoint, which has its own copies of those that are `set_back`."""
        owners = self._values.list_owners
        self._files = {n: files for n, files in self._files.items() if owners(frozenset([n]))}
        paths = (path for files in self._files.values() for path in files)
        self._stamps = {path: _stamp(path) for path in paths if path not in set_back}

    def list_changed(self) -> list[int]:
        """When it takes over: the objects whose files are no longer as they were."""
        changed = {path for path, stamp in self._stamps.items() if _stamp(path) != stamp}
        return [owner for owner, files in self._files.items() if not changed.isdisjoint(files)]
