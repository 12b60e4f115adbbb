"""The state of libraries' values whose pickles differ for equal ones, or leave a part out."""

import contextlib
import ctypes
import hashlib
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

from ..runtime import forking
from .kinds import loaded, members, package_of

Afford = Callable[[int], None]  # raises an error if that many bytes would take too long to hash

BYTES_PER_OBJECT = 500  # by the time that it takes to read one
WITH_STATE = ("duckdb",)
_PIECE = 1 << 16
_REST_OF_DUCKDB = (
    "select function_name, parameters, macro_definition from duckdb_functions() where not internal "
    "order by all",
    "select schema_name from duckdb_schemas() where not internal order by all",
    "select type_name, logical_type from duckdb_types() where not internal order by all",
    "select sql from duckdb_indexes() order by all",
    # It sizes these by what is free when it starts.
    "select name, value from duckdb_settings() where name not like '%memory%' order by all",
)
_PRAGMAS = (
    "application_id", "automatic_index", "busy_timeout", "cache_size", "defer_foreign_keys",
    "foreign_keys", "ignore_check_constraints", "journal_mode", "legacy_alter_table",
    "max_page_count", "query_only", "recursive_triggers", "reverse_unordered_selects",
    "synchronous", "temp_store", "trusted_schema", "user_version",
)  # fmt: skip


class OpaqueError(Exception):
    pass


def _read_array(array: Any, afford: Afford) -> object:
    afford(array.nbytes * (50 if array.dtype.hasobject else 1))
    root = array
    while getattr(root, "base", None) is not None:
        root = root.base
    if type(root).__module__ == "mmap":
        raise OpaqueError  # equal contents would not show that it is tied to the same file
    head = array.dtype, array.shape, array.flags.forc and not array.flags.writeable
    if array.dtype.hasobject or array.dtype.kind == "T":
        return head, array.tolist()
    # As a pickle lays it out.
    is_turned = array.flags.f_contiguous and not array.flags.c_contiguous
    rows = array.T if is_turned else array
    numpy, digest = sys.modules["numpy"], hashlib.sha256()
    step = max(1, len(rows) * _PIECE // max(rows.size, 1)) if rows.ndim else 0
    whole = rows.flags.c_contiguous
    for piece in [rows] if whole else (rows[at : at + step] for at in range(0, len(rows), step)):
        if piece.nbytes:
            digest.update(numpy.ascontiguousarray(piece).reshape(-1).view("u1"))
    return head, is_turned, digest.digest()


def _read_arrow(value: Any, afford: Afford) -> object:
    arrow = sys.modules["pyarrow"]
    if isinstance(value, (arrow.DataType, arrow.Schema, arrow.Field)):
        return str(value), getattr(value, "metadata", None)
    if isinstance(value, (arrow.Table, arrow.RecordBatch)):
        return type(value), value.schema, value.columns
    if not isinstance(value, (arrow.Array, arrow.ChunkedArray)):
        return None
    afford(len(value) * BYTES_PER_OBJECT + value.nbytes)
    if arrow.types.is_primitive(value.type) and not value.null_count and "numpy" in sys.modules:
        return str(value.type), _read_numbers(sys.modules["numpy"].asarray(value), afford)
    return str(value.type), _read_items(len(value), lambda at: value.slice(at, _PIECE).to_pylist())


def _read_numbers(array: Any, afford: Afford) -> object:
    """Whether such a view can be written depends on how its column is split."""
    view = array.view()
    view.flags.writeable = False
    return _read_array(view, afford)


def _read_items(size: int, read: Callable[[int], list[Any]]) -> bytes:
    """They are numbers, strings, dates and containers of those, whose text shows all of them."""
    digest = hashlib.sha256()
    for start in range(0, size, _PIECE):
        digest.update(ascii(read(start)).encode())
    return digest.digest()


def _read_polars(value: Any, afford: Afford) -> object:
    polars = sys.modules["polars"]
    if type(value) is polars.DataFrame:
        afford(value.height * value.width * 8)
        extras = {name: item for name, item in members(value).items() if name[:1] != "_"}
        return value.get_columns(), extras
    if type(value) is not polars.Series:
        return None
    head, size = (value.name, str(value.dtype)), len(value)
    if value.dtype == polars.Object:
        afford(size * BYTES_PER_OBJECT)
        return head, value.to_list()
    is_number = value.dtype.is_float() or value.dtype.is_integer() or value.dtype.is_temporal()
    if is_number and size > _PIECE and importlib.util.find_spec("numpy"):
        afford(size * 16 if "numpy" in sys.modules else sys.maxsize)
        parts = value.to_physical().fill_null(0), value.is_null()
        return head, [_read_numbers(each.to_numpy(), afford) for each in parts]
    afford(size * BYTES_PER_OBJECT + value.estimated_size())
    return head, _read_items(size, lambda at: value.slice(at, _PIECE).to_list())


def _read_tensor(tensor: Any, afford: Afford) -> object:
    torch = sys.modules["torch"]
    if isinstance(tensor, (torch.dtype, torch.device)):
        return str(tensor)
    if type(tensor) is torch.Generator:
        return tensor.get_state()
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return None
    if tensor.layout != torch.strided or tensor.device.type != "cpu" or tensor.is_quantized:
        raise OpaqueError
    afford(size := tensor.numel() * tensor.element_size())
    plain = tensor.detach().resolve_conj().resolve_neg().contiguous()
    data = (ctypes.c_char * size).from_address(plain.data_ptr()) if size else b""
    head = type(tensor), tensor.dtype, tuple(tensor.shape), tensor.requires_grad
    history = tensor.grad if tensor.is_leaf else type(tensor.grad_fn).__name__
    modes = tensor.is_inference(), tensor.grad if tensor.retains_grad else None
    return head, hashlib.sha256(data).digest(), history, modes, members(tensor)


_READERS: dict[str, Callable[[Any, Afford], object]] = {
    "pyarrow": _read_arrow,
    "polars": _read_polars,
    "torch": _read_tensor,
}


def read(value: Any, afford: Afford) -> object:
    """None for any other kind. It leaves no trace."""
    if type(value) is loaded("numpy", "ndarray"):
        return _read_array(value, afford)
    reader = _READERS.get(package_of(type(value)))
    return reader(value, afford) if reader else None


def _read_duckdb(connection: Any) -> object:
    def ask(query: str) -> list[Any]:
        rows: list[Any] = connection.execute(query).fetchall()
        return rows

    duckdb, pending = sys.modules["duckdb"], None
    with contextlib.suppress(duckdb.Error):
        pending = connection.fetchall()
    try:
        if ask("from duckdb_databases() where path is not null"):
            raise OpaqueError
    except duckdb.ConnectionException:
        return "closed"
    tables = ask(
        "select database_name, schema_name, table_name, sql from duckdb_tables() order by all"
    )
    contents = [
        ask(
            "select count(*), bit_xor(md5_number(concat(rowid, each_row::varchar))) from "
            + ".".join('"' + part.replace('"', '""') + '"' for part in table[:3])
            + " each_row"
        )
        for table in tables
    ]
    views = ask("select view_name, sql from duckdb_views() where not internal order by all")
    others = ask("select name, value from duckdb_variables() order by all")
    others += ask("select sequence_name, last_value from duckdb_sequences() order by all")
    others += [ask(query) for query in _REST_OF_DUCKDB]
    return ascii((pending, tables, contents, views, others))


def _read_sqlite(connection: Any) -> object:
    try:
        factory, connection.row_factory = connection.row_factory, None
        if any(row[2] for row in connection.execute("pragma database_list")):
            raise OpaqueError
    except sys.modules["sqlite3"].ProgrammingError as error:
        if "closed" not in str(error):
            raise
        return "closed"
    temporary = connection.execute("select name from sqlite_temp_master").fetchall()
    if temporary:
        raise OpaqueError
    settings = [connection.execute(f"pragma {name}").fetchall() for name in _PRAGMAS]
    factories = factory, connection.text_factory, connection.isolation_level
    return list(connection.iterdump()), connection.in_transaction, factories, settings


def read_database(value: Any) -> object:
    """The contents of one in memory, or None for any other kind. It uses up a pending result."""
    kind = type(value)
    readers: dict[Any, Callable[[Any], object]] = {
        loaded("duckdb", "DuckDBPyConnection"): _read_duckdb,
        loaded("sqlite3", "Connection"): _read_sqlite,
        loaded("sqlite3", "Cursor"): lambda cursor: (cursor.connection, cursor.fetchall()),
    }
    if kind in readers and not forking.is_saver:
        raise OpaqueError
    return readers[kind](value) if kind in readers else None


def find_state_of(library: str, default: Any) -> Any:
    """An object that holds what calls leave in that library."""
    find = loaded(library, "default_connection") if library in WITH_STATE else None
    return find() if callable(find) else default
