"""Where pyarrow and polars keep their numbers, which may be in an array that numpy has lent."""

import sys
from collections.abc import Iterator
from typing import Any


def _list_in_arrow(value: Any) -> Iterator[int]:
    arrow = sys.modules["pyarrow"]
    if isinstance(value, arrow.Buffer):
        yield value.address
    elif isinstance(value, arrow.Array):
        yield from (each.address for each in value.buffers() if each is not None)
    elif isinstance(value, (arrow.ChunkedArray, arrow.Table, arrow.RecordBatch)):
        for part in value.chunks if isinstance(value, arrow.ChunkedArray) else value.columns:
            yield from _list_in_arrow(part)


def _list_in_items(column: Any) -> Iterator[int]:
    """An array of two dimensions becomes one chunk of rows that are all as long."""
    if hasattr(column.dtype, "shape") and len(column) and (row := column[0]) is not None:
        yield from _list_in_polars(row)


def _list_in_polars(value: Any) -> Iterator[int]:
    is_frame = type(value) is sys.modules["polars"].DataFrame
    for column in value.get_columns() if is_frame else [value]:
        dtype = column.dtype
        if dtype.is_nested():
            parts = column.struct.unnest() if hasattr(dtype, "fields") else None
            yield from _list_in_polars(parts) if parts is not None else _list_in_items(column)
        elif dtype.is_integer() or dtype.is_float() or dtype.is_temporal():
            numbers = column.to_physical() if dtype.is_temporal() else column
            for chunk in numbers.get_chunks() if numbers.n_chunks() > 1 else [numbers]:
                yield chunk._s._get_buffer_info()[0]


def list_addresses(value: Any) -> Iterator[int]:
    is_polars = type(value).__module__.startswith("polars")
    return _list_in_polars(value) if is_polars else _list_in_arrow(value)
