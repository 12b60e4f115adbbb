"""The forms in which values enter and leave a sandbox. Reading one runs no code of its writer's.

The worker has this file too, as redoubt_transfer, so it imports nothing of the package.
"""

import base64
import importlib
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


def _write_pandas(frame: Any, file: IO[bytes]) -> None:
    arrow = _import("pyarrow")
    if _is_of(frame, "pandas", "Series"):
        frame = frame.to_frame(_SERIES if frame.name is None else frame.name)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # of names that would become strings
            table = arrow.Table.from_pandas(frame)
    except (arrow.ArrowException, UserWarning) as error:
        raise TypeError(f"Arrow cannot hold this frame: {error}") from None
    with arrow.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)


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


def _read_pandas(path: str, is_series: bool) -> Any:
    arrow = _import("pyarrow")
    with arrow.OSFile(path) as file:
        table = arrow.ipc.open_file(file).read_all()
    table.validate(full=True)
    frame = table.to_pandas()
    if not is_series:
        return frame
    return frame.iloc[:, 0].rename(None) if frame.columns[0] == _SERIES else frame.iloc[:, 0]


def read(form: str, path: str) -> Any:
    if form == "numpy":
        with open(path, "rb") as file:
            return _import("numpy.lib.format").read_array(file, allow_pickle=False)
    if form.startswith("pandas"):
        return _read_pandas(path, form.endswith("series"))
    if form.startswith("polars"):
        # As a stream, since polars may map a file, which could then be cut short.
        with open(path, "rb") as file:
            frame = _import("polars").read_ipc_stream(file)
        return frame.to_series() if form.endswith("series") else frame
    data = Path(path).read_bytes()
    return data if form == "bytes" else decode_json(data)
