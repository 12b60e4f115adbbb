"""Forks of sessions whose libraries have threads and allocators of their own."""

import sys

import pytest
from api_sessions import enter_own_folder, value

import redoubt
from harness import SEGFAULT

CASES = {
    "polars": (
        "import polars as pl; frame = pl.DataFrame({'k': np.arange(1 << 21) % 7, 'v': 1})",
        "frame = frame.sort('k').with_columns(pl.col('v') * 2)\n"
        "frame.group_by('k').sum()['v'].sum()",
    ),
    "duckdb": (
        "import duckdb; db = duckdb.connect('a.duckdb')\n"
        "db.execute('create table t as select range as n from range(500000)'); db.begin()",
        "db.execute('update t set n = n + 1'); db.sql('select sum(n) from t').fetchone()",
    ),
    "pyarrow": (
        "import pyarrow as pa, pyarrow.compute as pc; column = pa.array(np.arange(1 << 21))",
        "column = pc.add(column, 1); pc.sum(pc.fill_null(pa.nulls(1 << 21, 'int64'), column))",
    ),
    "h5py": (
        "import h5py; file = h5py.File('a.h5', 'w'); file['d'] = np.arange(9999)",
        "file['d'][:] += 1; file.flush(); int(file['d'][:].sum())",
    ),
    "torch": (
        "import torch; torch.manual_seed(0); weights = torch.ones(300, 300)",
        "weights = weights @ torch.rand(300, 300) / 150; round(float(weights.mean()), 4)",
    ),
}


@pytest.mark.parametrize("library", CASES)
def test_forks_go_on_as_their_parent_does(library, base, monkeypatch):
    enter_own_folder(base, monkeypatch)
    prepare, step = CASES[library]
    with redoubt.Session(folder=base / "work", python=sys.executable, cpus=2) as parent:
        value(parent, f"import numpy as np\n{prepare}\n{step}")
        with parent.fork()[0] as fork:
            first = fork.run(step)
            fork.run(SEGFAULT)
            with fork.fork()[0] as deeper:
                found = [first.value, value(deeper, step), value(deeper, step)]
        assert found == [value(parent, step) for _ in range(3)]
        assert (first.stderr, first.state.restored) == ("", [])
