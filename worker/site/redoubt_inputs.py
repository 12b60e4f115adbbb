"""The files that a warm Python's imports have used, so that it can tell whether one has changed."""

import ctypes
import os
import stat
import sys

from redoubt_preload import LIBRARY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

SYSTEM = ("/usr", "/etc", "/sys", "/proc", "/dev", "/lib", "/var/lib/redoubt", "/.redoubt")


def describe(path: str, is_listed: bool) -> object:
    try:
        status = os.stat(path)
        if not stat.S_ISDIR(status.st_mode):
            return status.st_size, status.st_mtime_ns | 1  # as the log has it
        return is_listed and set(os.listdir(path)) - {"__pycache__"}
    except OSError:
        return None


class Inputs:
    def __init__(self, work: "Callable[[], None]") -> None:
        installed = [path for path in sys.path if path.endswith("-packages")]
        folders = (each + "/" for each in (*SYSTEM, sys.prefix, sys.base_prefix, *installed))
        constant = [each for each in folders if not (os.getcwd() + "/").startswith(each)]
        self._constant = os.fsencode("\0".join([*constant, ""]))
        self._library = ctypes.PyDLL(LIBRARY)
        self._entries: list[list[str]] = []
        self._is_whole = True
        self._observe(work)
        written = {path for use, path in self._entries if use[0] in "wau"}
        self._seen: dict[tuple[str, bool], object] = {}
        for use, path in self._entries:
            size, date = map(int, use[1:].split(","))
            key = path, use[0] == "r"
            if key not in self._seen and "__pycache__" not in path:
                is_dated = date and path not in written and os.path.isfile(path)
                self._seen[key] = (size, date) if is_dated else describe(*key)

    def _take_log(self) -> None:
        log = ctypes.c_void_p()
        size = self._library.redoubt_end_log(ctypes.byref(log))
        self._is_whole &= size >= 0
        text = os.fsdecode(ctypes.string_at(log, max(size, 0)))
        self._entries += (entry.split(" ", 1) for entry in text.split("\0")[:-1])

    def _observe(self, work: "Callable[[], None]") -> None:
        """Without the listings by which Python finds modules, or any new file would count."""
        finder = sys.modules["_frozen_importlib_external"].FileFinder
        list_folder = finder._fill_cache

        def list_unobserved(instance: object) -> None:
            self._take_log()
            list_folder(instance)
            self._library.redoubt_begin_log(self._constant)

        finder._fill_cache = list_unobserved
        self._library.redoubt_begin_log(self._constant)
        work()
        self._take_log()
        finder._fill_cache = list_folder

    def have_changed(self) -> bool:
        return not self._is_whole or any(describe(*key) != old for key, old in self._seen.items())
