"""The forms in which values enter and leave a sandbox. Reading one runs no code of its writer's.

The worker has this file too, as redoubt_transfer, so it imports nothing of the package.
"""

import base64
import datetime
import decimal
import importlib
import io
import json
import os
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

MAX_VALUE_SIZE = 2 << 30
MAX_TOOL_SIZE = 8 << 20
"""Of the arguments of a call, and of its result, as JSON."""
FOLDER = "/run/redoubt/saved"  # as in sandbox/policy/spec.h

_BYTES = "\0bytes"
_SERIES = "__series__"
_ENCODED = b"redoubt_json"
_CLASSES = {
    "numpy": ("numpy", "ndarray"),
    "pandas": ("pandas", "DataFrame"),
    "pandas-series": ("pandas", "Series"),
    "polars": ("polars", "DataFrame"),
    "polars-series": ("polars", "Series"),
}
# An older one unpickles a type that a file names.
_LEAST_PYARROW = 15


def _is_of(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _prepare(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        return {_BYTES: base64.b64encode(value).decode()}
    if isinstance(value, list | tuple):
        return [_prepare(item) for item in value]
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str) or key == _BYTES:
                raise TypeError(f"JSON's keys are strings, unlike {key!r:.100}")
        return {key: _prepare(item) for key, item in value.items()}
    if _is_of(value, "numpy", "generic") and value.dtype.kind in "biuf" and value.itemsize <= 8:
        return value.item()
    raise TypeError(f"a {type(value).__name__} is neither a JSON value nor bytes")


def encode_json(value: object) -> str:
    """With bytes at any depth, NaN and the infinities. Tuples become lists."""
    try:
        return json.dumps(_prepare(value))
    except RecursionError:
        raise ValueError("the value is nested too deep, or holds itself") from None


def decode_json(text: str | bytes) -> Any:
    return json.loads(
        text,
        object_hook=lambda found: base64.b64decode(found[_BYTES]) if _BYTES in found else found,
    )


def find_form(value: object) -> str:
    if isinstance(value, bytes | bytearray):
        return "bytes"
    return next((form for form, kind in _CLASSES.items() if _is_of(value, *kind)), "json")


def _import(name: str) -> Any:
    module = importlib.import_module(name)
    if name == "pyarrow" and int(module.__version__.partition(".")[0]) < _LEAST_PYARROW:
        raise ImportError(f"this needs pyarrow {_LEAST_PYARROW} or later")
    return module


def _write_array(array: Any, file: IO[bytes]) -> None:
    if array.dtype.hasobject or _is_of(array, "numpy.ma", "MaskedArray"):
        raise TypeError("an array of Python objects, or a masked one, would have to be pickled")
    # Given a real file it would seek, which a pipe cannot.
    _import("numpy").save(SimpleNamespace(write=file.write), array, allow_pickle=False)


def _fits_arrow(column: Any) -> bool:
    """For one of Python objects, which Arrow would bring to one type."""
    values = column.dropna().tolist()
    if len(kinds := set(map(type, values))) != 1:
        return not kinds
    if kinds <= {str, bytes}:
        return True
    if _is_of(values[0], "numpy", "ndarray"):
        forms = {(each.ndim, each.dtype) for each in values}
        return len(forms) == 1 and values[0].ndim == 1 and values[0].dtype.kind in "iuf"
    is_scalar = isinstance(values[0], datetime.date | datetime.time | decimal.Decimal)
    return is_scalar and _import("pyarrow").array(values).to_pylist() == values


def _make_table(frame: Any) -> Any:
    """Other columns of objects go as JSON, and the table says which."""
    frame, encoded = frame.copy(deep=False), []
    for place, kind in enumerate(frame.dtypes):
        if kind == "object" and not _fits_arrow(column := frame.iloc[:, place]):
            frame.isetitem(place, [encode_json(each) for each in column])
            encoded.append(place)
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        if level.dtype == "object" and not _fits_arrow(level):
            raise TypeError("the index has Python objects that Arrow would change")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # of names that would become strings
        table = _import("pyarrow").Table.from_pandas(frame)
    return table.replace_schema_metadata(table.schema.metadata | {_ENCODED: json.dumps(encoded)})


def _write_table(table: Any, file: IO[bytes]) -> None:
    with _import("pyarrow").ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)


def _make_checked_table(frame: Any) -> Any:
    """Arrow writes some types and names that it cannot read back."""
    table = _make_table(frame)
    _write_table(table.slice(0, 1), trial := io.BytesIO())
    if _read_table(trial).columns.tolist() != frame.columns.tolist():
        raise TypeError("the names of the columns would change")
    return table


def _write_pandas(frame: Any, file: IO[bytes]) -> None:
    errors = TypeError, ValueError, OverflowError, UserWarning, _import("pyarrow").ArrowException
    if _is_of(frame, "pandas", "Series"):
        frame = frame.to_frame(_SERIES if frame.name is None else frame.name)
    if frame.columns.dtype == "category":
        frame = frame.set_axis(frame.columns.astype(frame.columns.categories.dtype), axis=1)
    try:
        table = _make_checked_table(frame)
    except errors as error:
        part = "the index, or the names of the columns"
        for name, column in frame.items():
            try:
                _make_checked_table(column.reset_index(drop=True).to_frame("a"))
            except errors:
                part = f"the column {name!r:.100}"
                break
        raise TypeError(
            f"Arrow cannot hold {part} ({error}). Convert or rename, as with astype(str)"
        ) from None
    _write_table(table, file)


def _write_polars(frame: Any, file: IO[bytes]) -> None:
    frame = frame.to_frame() if _is_of(frame, "polars", "Series") else frame
    if _import("polars").Object in frame.dtypes:
        raise TypeError("a column of Python objects would have to be pickled")
    frame.write_ipc_stream(file)


def write(value: Any, form: str, file: IO[bytes]) -> None:
    """Raises TypeError or ValueError for one that it cannot hold."""
    if form == "numpy":
        _write_array(value, file)
    elif form.startswith("pandas"):
        _write_pandas(value, file)
    elif form.startswith("polars"):
        _write_polars(value, file)
    else:
        file.write(value if form == "bytes" else encode_json(value).encode())
    file.flush()
    check_size(os.fstat(file.fileno()).st_size)


def check_size(size: int) -> None:
    if size > MAX_VALUE_SIZE:
        raise ValueError(f"the value takes {size} bytes, over {MAX_VALUE_SIZE >> 30} GiB")


def _read_table(file: Any) -> Any:
    _import("pandas.core.arrays.arrow.extension_types")  # for periods and intervals
    table = _import("pyarrow").ipc.open_file(file).read_all()
    table.validate(full=True)
    frame = table.to_pandas()
    for place in json.loads(table.schema.metadata[_ENCODED]):
        values = [decode_json(each) for each in frame.iloc[:, place]]
        frame.isetitem(place, _import("pandas").Series(values, frame.index, object))
    return frame


def _read_pandas(path: str, is_series: bool, may_map: bool) -> Any:
    arrow = _import("pyarrow")
    with (arrow.memory_map if may_map else arrow.OSFile)(path) as file:
        frame = _read_table(file)
    if not is_series:
        return frame
    return frame.iloc[:, 0].rename(None) if frame.columns[0] == _SERIES else frame.iloc[:, 0]


def read(form: str, path: str, may_map: bool = False) -> Any:
    """`may_map` is for a file that nothing else can change."""
    if form == "numpy":
        with open(path, "rb") as file:
            return _import("numpy.lib.format").read_array(file, allow_pickle=False)
    if form.startswith("pandas"):
        return _read_pandas(path, form.endswith("series"), may_map)
    if form.startswith("polars"):
        # As a stream, since polars may map a file, which could then be cut short.
        with open(path, "rb") as file:
            frame = _import("polars").read_ipc_stream(file)
        return frame.to_series() if form.endswith("series") else frame
    data = Path(path).read_bytes()
    return data if form == "bytes" else decode_json(data)
