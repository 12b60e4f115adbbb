"""Datasets and databases as pandas, polars and DuckDB write them."""

import duckdb
import pytest

from folders import changes

SET_UP = (
    "import duckdb, shutil, pandas as pd, polars as pl; df = pd.DataFrame({'k': [1, 2], 'v': 0})"
)
WRITERS = [
    "shutil.rmtree('out', ignore_errors=True); df.to_parquet('out', partition_cols=['k'])",
    "df.to_parquet('out', partition_cols=['k'], existing_data_behavior='delete_matching')",
    "pl.from_pandas(df).write_parquet('out', partition_by='k')",
    "duckdb.sql(\"copy df to 'out' (format parquet, partition_by k, overwrite)\")",
]
READ = (
    "c = duckdb.connect('a.duckdb', read_only={}); "
    "rows = c.sql('from t').fetchall(); c.close(); rows"
)


def read_values(folder):
    return [v for (v,) in duckdb.sql(f"select v from '{folder}/out/*/*.parquet'").fetchall()]


@pytest.mark.parametrize("write", WRITERS)
def test_a_rewritten_dataset_has_its_rows_once_also_after_an_undo(fresh, write):
    fresh.ok(SET_UP)
    for version in 1, 2, 3:
        assert fresh.ok(f"df['v'] = {version}; {write}").details["held"] == []
        assert read_values(fresh.folder) == [version] * 2
    fresh.ok("%redoubt undo")
    assert read_values(fresh.folder) == [2, 2]


def test_an_open_duckdb_is_published_with_its_log(fresh, base):
    fresh.ok("import duckdb; c = duckdb.connect('a.duckdb'); c.sql('create table t as select 1')")
    assert fresh.ok("c.sql('insert into t values (2)')").details["held"] == []
    for path in fresh.folder.iterdir():
        (base / path.name).write_bytes(path.read_bytes())
    with duckdb.connect(base / "a.duckdb") as copy:
        assert copy.sql("from t").fetchall() == [(1,), (2,)]


def test_a_held_duckdb_is_never_read_with_the_hosts_log(fresh):
    fresh.ok("import duckdb")
    with duckdb.connect(fresh.folder / "a.duckdb") as host:
        host.sql("create table t as select 1; checkpoint; insert into t values (2)")
        result = fresh.ok(READ.format(True))
        assert (result.value, result.details["held"]) == ("[(1,), (2,)]", [])
        fresh.ok(READ.format(False))
        host.sql("insert into t values (3)")
        result = fresh.ok(READ.format(False))
        assert (result.value, "Changed in the real" in result.stderr) == ("[(1,), (2,)]", True)
        assert changes(fresh, "apply").returncode == 1
        assert changes(fresh, "discard").returncode == 0
        assert fresh.value(READ.format(True)) == "[(1,), (2,), (3,)]"
