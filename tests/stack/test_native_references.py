"""What the data stack's values refer to in native code: graphs, functions and arrays."""

import pytest

UNDO = "%redoubt undo"
WEIGHT = "import torch; w = torch.ones(1, requires_grad=True)"
FRAME = "import polars as pl; frame = pl.DataFrame({'a': [1]})"
ARRAY = "import os, numpy as np, pandas as pd, polars as pl, pyarrow as pa; a = np.arange(3)"


def mapped(function):
    return f"pl.col('a').map_elements({function}, return_dtype=pl.Int64)"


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
        ([ARRAY, "t = pl.LazyFrame({'a': a})", "a[0] = 5"], "t.collect()[0, 0]", "5"),
        (
            [ARRAY, "d = pd.DataFrame({'a': a})", "c = d.columns.values", "c[0] = 'z'"],
            "[*d]",
            "['z']",
        ),
        (
            ["import PIL.Image; i = PIL.Image.new('L', (1, 1))", "p = i.load()", "p[0, 0] = 9"],
            "i.getpixel((0, 0))",
            "9",
        ),
        ([ARRAY, "t = pa.array(a); os.listdir()", "a[0] = 5"], "t.to_pylist()", "[5, 1, 2]"),
        (
            [ARRAY, "d = pd.DataFrame({'a': a}); t = pa.table(d)", "d.loc[0, 'a'] = 5"],
            "t['a'].to_pylist()",
            "[5, 1, 2]",
        ),
    ],
)
def test_a_change_through_one_is_restored(start, cells, probe, expected):
    kernel = start("--checkpoints=off").ok_all(cells)
    kernel.await_saves()
    kernel.crash()
    assert kernel.value(probe) == expected


RANDOM = "np.random.default_rng().random(4)"
TORCH = "import torch; os.urandom(1); "


@pytest.mark.parametrize(
    ("made", "change", "check"),
    [
        (
            f"p = pd.DataFrame({{'v': {RANDOM}}}); q = p.rename(columns=str.upper)",
            "q.iloc[0] = 9",
            "p.v[0] < 1",
        ),
        (f"p = pd.DataFrame({{'v': {RANDOM}}}); s = p.v", "s.iloc[0] = 9", "p.v[0] < 1"),
        (f"p = pd.DataFrame({{'v': {RANDOM}}}); m = p.attrs", "m['k'] = 1", "p.attrs == {'k': 1}"),
        (f"x = {RANDOM}; t = pl.DataFrame({{'x': x[1:], 's': 'a'}})", "x[1] = 9", "t[0, 0] == 9"),
        (f"x = {RANDOM}; t = pa.table({{'x': x[1:]}})", "x[1] = 9", "t['x'][0].as_py() == 9"),
        (
            TORCH + "m = torch.nn.Linear(1, 1); o = torch.optim.SGD(m.parameters(), 1.0)\n"
            "m.bias.data[0] = 0; m(torch.ones(1)).backward()",
            "o.step()",
            "m.bias == -1",
        ),
        (
            TORCH + "m = torch.nn.ReLU(); m.register_forward_hook(lambda m, i, o: o * 0);",
            "m.register_forward_hook(lambda m, i, o: o + 5);",
            "m(torch.ones(1)) == 5",
        ),
    ],
)
def test_a_saved_copy_keeps_its_links(start, made, change, check):
    kernel = start("--checkpoints=off").ok_all([ARRAY, made])
    kernel.await_saves()
    kernel.crash()
    assert 2 not in kernel.ok(change).details["replayed"]
    assert kernel.value(f"bool({check})") == "True"


@pytest.mark.parametrize(
    ("made", "change", "check"),
    [
        ("x = np.zeros(4); t = torch.from_numpy(x[2:])", "x += 1", "t[0] == 1"),
        ("x = np.zeros(4); t = np.from_dlpack(x)", "x += 1", "t[0] == 1"),
        ("x = np.zeros(4); t = pl.Series(x.reshape(2, 2))", "x += 1", "t[0][0] == 1"),
        ("x = bytearray(1); t = pa.py_buffer(x)", "x[0] = 1", "t[0] == 1"),
        (
            "import PIL.Image as I; x = np.zeros((1, 1), 'u1'); t = I.fromarray(x)",
            "x += 1",
            "t.getpixel((0, 0))",
        ),
        ("x = np.zeros(1, 'f4'); w.grad = torch.from_numpy(x)", "w.backward()", "x[0] == 1"),
        ("x = np.ma.array([1], mask=[1], hard_mask=True)", "x[0] = 5", "x.mask[0]"),
        ("with torch.inference_mode(): t = torch.ones(1)", "t", "t.is_inference()"),
        ("w.register_hook(torch.zeros_like)", "w.backward()", "w.grad == 0"),
        (
            "seen = []; o = torch.optim.SGD([w])\n"
            "o.register_step_pre_hook(lambda *_: seen.append(1))",
            "o.step()",
            "seen == [1]",
        ),
        ("import argparse; n = argparse.Namespace(); d = vars(n)", "d['k'] = 1", "n.k == 1"),
    ],
)
def test_a_link_that_no_copy_keeps_comes_back_by_replay(start, made, change, check):
    kernel = start("--checkpoints=off").ok_all([ARRAY, WEIGHT, made + "\nos.listdir();"])
    kernel.await_saves()
    kernel.crash()
    kernel.ok(change)
    assert kernel.value(f"bool({check})") == "True"


def test_a_spent_graph_does_not_keep_a_model_from_being_saved(start):
    cell = "w.data += os.urandom(1)[0]; loss = (w * w).sum(); loss.backward(); os.urandom(8);"
    kernel = start("--checkpoints=off").ok_all([WEIGHT + "; import os", cell])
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
    assert fresh.ok_all([setup, "kept = 1", change, UNDO]).value("kept") == "1"


def test_an_undo_passes_over_a_first_query(fresh):
    fresh.ok_all(["import duckdb", "gone = 1", "duckdb.sql('select 1')", UNDO])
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
