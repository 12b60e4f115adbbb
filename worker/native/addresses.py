"""Where a buffer starts."""

import ctypes
from typing import Any


def address_of(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def address_of_bytes(writable: Any) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(writable))
