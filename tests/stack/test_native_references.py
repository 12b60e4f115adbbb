"""What the data stack's values refer to in native code: graphs, functions and arrays."""

import pytest

UNDO = "%redoubt undo"
WEIGHT = "import torch; w = torch.ones(1, requires_grad=True)"
FRAME = "import polars as pl; frame = pl.DataFrame({'a': [1]})"
ARRAY = "import os, numpy as np, pandas as pd, polars as pl, pyarrow as pa; a = np.arange(3)"


def mapped(function):
    return f"pl.col('a').map_elements({function}, return_dtype=pl.Int64)"


def run_all(kernel, cells):
    for cell in cells:
        kernel.ok(cell)
    return kernel


@pytest.mark.parametrize(
    ("cells", "probe", "expected"),
    [
        ([WEIGHT, "loss = (w * 2).sum()", "loss.backward()"], "w.grad.item()", "2.0"),
        ([WEIGHT, "h = w * 2; h.retain_grad(); s = h * h", "s.backward()"], "h.grad.item()", "4.0"),
        ([WEIGHT, "w.backward()", "g = w.grad", "w.backward()"], "g.item()", "2.0"),
        (
            [FRAME, "k = 2", f"plan = frame.lazy().select({mapped('lambda v: v * k')})", "k = 3"],
            "plan.collect().item()",
            "3",
        ),
        (
            [FRAME, "k = 2", f"def make(): return {mapped('lambda v: k')}", "e = make()", "k = 3"],
            "frame.select(e).item()",
            "3",
        ),
        (
            [FRAME, "m = {1: 2}", f"e = {mapped('m.get')}", "m[1] = 5"],
            "frame.select(e).item()",
            "5",
        ),
        (
            [
                "import duckdb; seen = []\ndef f(v: int) -> int: seen.append(v); return v",
                "duckdb.create_function('f', f, side_effects=True);",
                "rows = duckdb.sql('select f(1)').fetchall()",
            ],
            "seen",
            "[1]",
        ),
        ([ARRAY, "t = pl.DataFrame({'a': a[1:]})", "a[1] = 5"], "t['a'].to_list()", "[5, 2]"),
        ([ARRAY, "t = pa.array(a); os.listdir()", "a[0] = 5"], "t.to_pylist()", "[5, 1, 2]"),
        (
            [ARRAY, "d = pd.DataFrame({'a': a}); t = pa.table(d)", "d.loc[0, 'a'] = 5"],
            "t['a'].to_pylist()",
            "[5, 1, 2]",
        ),
    ],
)
def test_a_change_through_one_is_restored(start, cells, probe, expected):
    kernel = run_all(start("--checkpoints=off"), cells)
    kernel.await_saves()
    kernel.crash()
    assert kernel.value(probe) == expected


def test_a_spent_graph_does_not_keep_a_model_from_being_saved(start):
    cell = "w.data += os.urandom(1)[0]; loss = (w * w).sum(); loss.backward(); os.urandom(8);"
    kernel = run_all(start("--checkpoints=off"), [WEIGHT + "; import os", cell])
    before = kernel.value("w.item()")
    kernel.await_saves()
    kernel.crash()
    result = kernel.run("w.item()")
    assert (result.value, result.details["replayed"]) == (before, [])


@pytest.mark.parametrize(
    ("setup", "change"),
    [
        (WEIGHT + "; loss = w * 2", "loss.backward()"),
        ("import duckdb", "duckdb.sql('create table t as select 1')"),
        ("import duckdb; con = duckdb.connect()", "con.sql('create macro f(a) as a + 1')"),
        ("import duckdb; con = duckdb.connect()", "con.sql('set default_order = descending')"),
    ],
)
def test_an_undo_stops_at_a_change_in_native_code(fresh, setup, change):
    assert run_all(fresh, [setup, "kept = 1", change, UNDO]).value("kept") == "1"


def test_an_undo_passes_over_a_first_query(fresh):
    run_all(fresh, ["import duckdb", "gone = 1", "duckdb.sql('select 1')", UNDO])
    assert fresh.run("gone").ename == "NameError"


def test_refresh_follows_a_value_through_the_default_connection(fresh):
    cells = [
        "n = 3",
        "import duckdb",
        "duckdb.sql(f'create or replace table t as from range({n})')",
        "total = duckdb.sql('select count(*) from t').fetchone()[0]",
    ]
    for name, code in zip("ABCD", cells, strict=True):
        fresh.cell(name, code)
    fresh.await_saves()
    fresh.cell("A", "n = 5")
    assert (fresh.cell("R", "%redoubt refresh").details["stale"], fresh.value("total")) == ([], "5")
