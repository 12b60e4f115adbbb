"""The library that init has preloaded. worker/preload has the same structures."""

import ctypes
import os
from ctypes import c_char, c_char_p, c_int32, c_int64, c_uint8, c_uint32, c_uint64, c_void_p
from typing import Any

_PATH = "/.redoubt/worker/preload.so"  # as in sandbox/init/init.h

ENTROPY, CLOCK, NETWORK, OVERFLOW, SOCKET, MUTED_WRITE = (1 << bit for bit in range(6))
COPIED, COMPARED, DATED, LOST = range(4)
BLOCK_SIZE = 1 << 20
LOG_SIZE = 1 << 20
MAX_FD = 4096


class Observer(ctypes.Structure):
    _fields_ = (
        ("is_on", c_uint32),
        ("seen", c_uint32),
        ("constant", c_char_p),
        ("variable", c_char_p),
        ("size", c_uint64),
        ("log", c_char * LOG_SIZE),
        ("muted", c_uint8 * MAX_FD),
    )


class FileVersion(ctypes.Structure):
    _fields_ = (
        ("path", c_char_p),
        ("size", c_int64),
        ("date", c_int64),
        ("mode", c_int32),
        ("state", c_int32),
        ("is_racy", c_int32),
        ("is_set_back", c_int32),
        ("seen", c_int64),
        ("device", c_uint64),
        ("inode", c_uint64),
    )


class SharedMapping(ctypes.Structure):
    _fields_ = (
        ("start", c_void_p),
        ("size", c_uint64),
        ("offset", c_uint64),
        ("protection", c_int32),
        ("is_lost", c_int32),
        ("file", ctypes.POINTER(FileVersion)),
        ("contents", c_char_p),
    )


class Checkpoint(ctypes.Structure):
    _fields_ = (
        ("versions", ctypes.POINTER(FileVersion)),
        ("version_count", c_uint64),
        ("mappings", ctypes.POINTER(SharedMapping)),
        ("mapping_count", c_uint64),
        ("versions_folder", c_char_p),
        ("folder", c_char_p),
        ("fallback_folder", c_char_p),
        ("last_process", c_int32),
        ("call_size", ctypes.c_uint32),
        ("call", c_char_p),
    )


def _find() -> Any:
    """Calls through it keep the GIL. The programs that cells start are not to have it."""
    if others := os.environ.pop("LD_PRELOAD", "").removeprefix(_PATH).removeprefix(":"):
        os.environ["LD_PRELOAD"] = others
    try:
        process = ctypes.PyDLL(None)
    except OSError:
        return None
    return process if hasattr(process, "redoubt_observer") else None


# None under WebAssembly, and in a Python that is linked statically. The observer then sees nothing.
library: Any = _find()
observer = Observer.in_dll(library, "redoubt_observer") if library else Observer()
