"""Tells a column of strings and numbers, which shares nothing that can change."""

import ctypes
from typing import Any

from ..runtime.preload import library
from .kinds import ATOMS

_MAX_REMEMBERED = 10_000
_TYPES = (ctypes.c_void_p * len(ATOMS))(*map(id, (str, float, *ATOMS - {str, float})))

_checksums: set[int] = set()  # of the arrays that have had nothing else


def has_only_atoms(array: Any) -> bool:
    """False if that cannot be told quickly."""
    if not library:
        return False
    library.redoubt_checksum_items.restype = ctypes.c_uint64
    library.redoubt_has_only.restype = ctypes.c_bool
    flat, size = array.ravel("K"), ctypes.c_size_t
    items = ctypes.c_void_p(flat.__array_interface__["data"][0]), size(flat.size)
    if (checksum := library.redoubt_checksum_items(*items)) in _checksums:
        return True
    type_offset = object.__basicsize__ - flat.itemsize
    if not library.redoubt_has_only(*items, size(type_offset), _TYPES, size(len(_TYPES))):
        return False
    if len(_checksums) == _MAX_REMEMBERED:
        _checksums.clear()
    _checksums.add(checksum)
    return True
