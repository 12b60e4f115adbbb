"""Tells a column of strings and numbers, which shares nothing that can change."""

import ctypes
import functools
from collections.abc import Iterator
from typing import Any

from ..runtime.preload import library
from .addresses import address_of


@functools.cache
def _list_addresses(kinds: frozenset[type]) -> Any:
    """The most common first."""
    ordered = sorted(kinds, key=lambda kind: (kind is not str, kind is not float))
    return (ctypes.c_void_p * len(kinds))(*map(id, ordered))


def list_columns(array: Any) -> Iterator[Any]:
    """The array if it is one of objects, or those of its fields that are."""
    if array.dtype.kind == "O":
        yield array
    for name in array.dtype.names or () if array.dtype.hasobject else ():
        yield from list_columns(array[name])


def has_only(array: Any, kinds: frozenset[type]) -> bool:
    """False if that cannot be told quickly."""
    if not library:
        return False
    library.redoubt_has_only.restype = ctypes.c_bool
    flat, size = array.ravel("K"), ctypes.c_size_t
    items = ctypes.c_void_p(address_of(flat)), size(flat.size)
    type_offset = object.__basicsize__ - flat.itemsize
    return bool(
        library.redoubt_has_only(
            *items, size(type_offset), _list_addresses(kinds), size(len(kinds))
        )
    )
