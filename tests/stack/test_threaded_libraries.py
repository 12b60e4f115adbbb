"""Libraries with thread pools of their own, which only conda-forge's stack has."""

import pytest

from harness import doubts


def test_pandas_with_pyarrow_works_after_a_take_over(fresh):
    fresh.ok(
        "import pandas as pd\n"
        "pd.DataFrame({'n': range(50_000), 's': 'x'}).to_parquet('t.parquet')\n"
        "frame = pd.read_parquet('t.parquet', dtype_backend='pyarrow')"
    )
    fresh.crash()
    result = fresh.run("int(frame.n.sum() + pd.read_parquet('t.parquet').n.sum())")
    assert (result.value, result.details["restored"]) == ("2499950000", ["checkpoint"])


@pytest.mark.no_checkpoints
def test_a_polars_session_recovers_from_saved_values(fresh):
    query = "frame.group_by('key').agg(pl.col('n').sum()).sort('key')['n'].to_list()"
    fresh.ok(
        "import random, polars as pl\n"
        "frame = pl.DataFrame({'key': [0, 1] * 500, 'n': random.sample(range(5000), 1000)})\n"
        f"sums = {query}"
    )
    fresh.crash()
    result = fresh.run(f"{query} == sums")
    assert result.value == "True"
    assert (result.details["restored"], doubts(result)) == (["saved"], {})


def test_a_frame_whose_strings_are_in_arrow_has_a_fingerprint(fresh):
    fresh.ok(
        "import pandas as pd; frame = pd.DataFrame({'s': ['a', None]}, dtype='string[pyarrow]')"
    )
    assert fresh.ok("frame.s.str.upper();").details["writes"] == []
    assert fresh.ok("frame.loc[1, 's'] = 'b'").details["writes"] == ["frame"]
    fresh.ok("frame.describe();")
    assert "before execution 3, which had changed frame" in fresh.ok("%redoubt undo").stdout


def test_libraries_size_themselves_by_the_limits(start):
    kernel = start("--memory=1G", "--cpus=1")
    kernel.ok("import duckdb, joblib, polars as pl")
    settings = "select current_setting('memory_limit'), current_setting('threads')"
    assert kernel.value(f"duckdb.sql({settings!r}).fetchone()") == "('819.1 MiB', 1)"
    assert kernel.value("joblib.cpu_count(), pl.thread_pool_size()") == "(1, 1)"
