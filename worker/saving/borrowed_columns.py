"""Pickles a column that shows an array's memory so that its copy shows that array's copy."""

import bisect
import pickle
import sys
from typing import Any

from ..native.addresses import address_of
from ..native.columns import list_addresses
from ..values.kinds import loaded, members


class Lenders:
    def __init__(self, arrays: list[Any]) -> None:
        self._arrays = sorted((each for each in arrays if each.size), key=address_of)
        self._starts = list(map(address_of, self._arrays))

    def _find(self, address: int) -> Any:
        index = bisect.bisect_right(self._starts, address) - 1
        is_within = index >= 0 and address < self._starts[index] + self._arrays[index].nbytes
        return self._arrays[index] if is_within else None

    def _make_view(self, address: int, count: int, dtype: str) -> Any:
        array, numpy = self._find(address), sys.modules["numpy"]
        if type(array) is not numpy.ndarray or not array.flags.forc:
            raise pickle.PicklingError
        flat = array.ravel("K").view("u1")
        return numpy.ndarray((count,), dtype, flat, address - address_of(array))

    def _reduce_series(self, series: Any, addresses: list[int]) -> Any:
        is_plain = series.dtype.is_integer() or series.dtype.is_float()
        if len(addresses) > 1 or not is_plain or series.null_count():
            raise pickle.PicklingError
        view = self._make_view(addresses[0], len(series), str(series.dtype).lower())
        return type(series), (series.name, view)

    def reduce(self, value: Any) -> Any:
        """NotImplemented if it borrows nothing."""
        kind = type(value)
        if kind is loaded("pyarrow", "Buffer") and self._find(value.address) is not None:
            return loaded("pyarrow", "py_buffer"), (
                self._make_view(value.address, value.size, "u1"),
            )
        if kind not in (loaded("polars", "DataFrame"), loaded("polars", "Series")):
            return NotImplemented
        addresses = list(list_addresses(value))
        if all(self._find(each) is None for each in addresses):
            return NotImplemented
        if any(name[:1] != "_" for name in members(value)):
            raise pickle.PicklingError
        if kind is loaded("polars", "Series"):
            return self._reduce_series(value, addresses)
        return kind, (value.get_columns(),)
