"""File names for cells: ipykernel's, which joblib.Memory knows and warnings show."""

import functools
import linecache
import os
import struct
from collections.abc import Callable

from IPython.core.compilerop import CachingCompiler

from ..protocol.encoding import encode_text

_SEED = 0xC70F6907
_MULTIPLIER = 0x5BD1E995
# ipykernel's has its pid, but functions from saved values have to find their source.
CELL_FOLDER = "/tmp/ipykernel_2/"


def _scramble(value: int) -> int:
    return value * _MULTIPLIER & 0xFFFFFFFF


@functools.lru_cache(maxsize=1)
def _murmur2(data: bytes) -> int:
    whole = len(data) & ~3
    state = _SEED ^ len(data)
    for (word,) in struct.iter_unpack("<I", data[:whole]):
        mixed = _scramble(word)
        state = _scramble(state) ^ _scramble(mixed ^ mixed >> 24)
    if whole < len(data):
        state = _scramble(state ^ int.from_bytes(data[whole:], "little"))
    state = _scramble(state ^ state >> 13)
    return state ^ state >> 15


def cell_file_name(code: str) -> str:
    chosen = os.environ.get("IPYKERNEL_CELL_NAME")
    return chosen or f"{CELL_FOLDER}{_murmur2(encode_text(code))}.py"


class CellCompiler(CachingCompiler):
    # VS Code names a cell only once it has begun.
    on_renamed: Callable[[str], None] | None = None

    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        name = cell_file_name(raw_code)
        if self.on_renamed and not name.startswith(CELL_FOLDER):
            self.on_renamed(name)
        return name

    def cache_aside(self, code: str, source: str, number: int) -> str:
        """IPython 8's `cache` reads the clock, which would count against a cell that runs."""
        name = cell_file_name(code)
        self._filename_map[name] = number
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
        return name
