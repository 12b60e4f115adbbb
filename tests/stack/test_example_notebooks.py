"""The examples in notebooks/ whose libraries only conda-forge's stack has."""

import ast

import duckdb

from examples import Reader

AFTER_ORDERS = [("jam", 94), ("rye", 96), ("tea", 95)]


def test_a_polars_frame_and_a_duckdb_table_outlast_a_crash(fresh):
    results = Reader(fresh, "notebooks/databases.ipynb").run()

    def rows(cell):
        return ast.literal_eval(results[cell].value)

    assert rows("load") == [("jam", 6), ("rye", 4), ("tea", 5)]
    assert rows("update") == AFTER_ORDERS
    assert results["crash"].ename == "InterpreterCrashed"
    assert rows("stock-again") == AFTER_ORDERS
    assert results["stock-again"].details["restored"] == ["checkpoint"]
    assert rows("join") == [("jam", 100), ("rye", 100), ("tea", 100)]
    assert rows("reopen") == sorted([*AFTER_ORDERS, ("oat", 20)])

    fresh.stop()
    with duckdb.connect(fresh.folder / "example_shop.duckdb", read_only=True) as published:
        assert published.sql("FROM stock ORDER BY item").fetchall() == rows("reopen")
