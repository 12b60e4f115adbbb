"""Where pyarrow and polars keep their numbers, which may be in an array that numpy has lent."""

import sys
from collections.abc import Iterator
from typing import Any

LIBRARIES = ("polars", "pyarrow")


def _list_in_arrow(value: Any) -> Iterator[int]:
    arrow = sys.modules["pyarrow"]
    if isinstance(value, arrow.Buffer):
        yield value.address
    elif isinstance(value, arrow.Array):
        yield from (each.address for each in value.buffers() if each is not None)
    elif isinstance(value, (arrow.ChunkedArray, arrow.Table, arrow.RecordBatch)):
        for part in value.chunks if isinstance(value, arrow.ChunkedArray) else value.columns:
            yield from _list_in_arrow(part)


def _list_in_polars(value: Any) -> Iterator[int]:
    is_frame = type(value) is sys.modules["polars"].DataFrame
    for column in value.get_columns() if is_frame else [value]:
        dtype = column.dtype
        if dtype.is_integer() or dtype.is_float() or dtype.is_temporal():
            yield from (
                chunk._s._get_buffer_info()[0] for chunk in column.to_physical().get_chunks()
            )


def list_addresses(value: Any, library: str) -> Iterator[int]:
    return _list_in_arrow(value) if library == "pyarrow" else _list_in_polars(value)
