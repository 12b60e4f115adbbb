"""Locks, worker processes and the thread pools of libraries, across a crash."""

import pytest

from state_cases import POLARS_THREADS

# What sets a library up, an expression that needs its threads, and its value.
THREADED = {
    "polars": (
        "import polars as pl\nframe = pl.DataFrame({'n': pl.int_range(1_000_000, eager=True)})",
        "frame.lazy().group_by(pl.col('n') % 2).len().sort('n').collect().rows()",
        "[(0, 500000), (1, 500000)]",
    ),
    "dask": (
        "import dask, dask.array\nblocks = dask.array.arange(1000, chunks=100)",
        "int(blocks.sum().compute(scheduler='threads'))",
        "499500",
    ),
    "torch": (
        "import torch\ntorch.set_num_threads(2)\nsquare = torch.ones(600, 600).double()",
        "(square @ square + 1).sum().item(), torch.get_num_threads()",
        "(216360000.0, 2)",
    ),
    "duckdb": (
        "import duckdb\ncon = duckdb.connect(config={'threads': 3})\n"
        "con.execute('create table t as from range(2000000) r(n)');",
        "con.sql('select n % 2, count(*) from t group by all order by all').fetchall()",
        "[(0, 1000000), (1, 1000000)]",
    ),
    "pyzmq": (
        "import zmq\ncontext = zmq.Context()\n"
        "left, right = context.socket(zmq.PAIR), context.socket(zmq.PAIR)\n"
        "left.sndtimeo = right.rcvtimeo = 20_000; left.linger = right.linger = 0\n"
        "left.bind('inproc://pair'); right.connect('inproc://pair');",
        "left.send(b'ping') or right.recv()",
        "b'ping'",
    ),
    "pyarrow": (
        "import pyarrow as pa, pyarrow.parquet as pq\n"
        "table = pa.table({'k': [0, 1] * 100_000, 'n': [1, 2] * 100_000})\n"
        "pq.write_table(table, 't.parquet', row_group_size=20_000)",
        "pq.read_table('t.parquet').group_by('k').aggregate([('n', 'sum')])"
        ".sort_by('k').to_pydict()",
        "{'k': [0, 1], 'n_sum': [100000, 200000]}",
    ),
}


@pytest.mark.parametrize("library", THREADED)
def test_a_librarys_threads_go_on_working_after_each_take_over(fresh, library):
    setup, use, wanted = THREADED[library]
    fresh.ok(setup)
    assert fresh.value(use) == wanted
    for _ in range(3):
        fresh.cover()
        fresh.crash()
        result = fresh.run(use)
        assert (result.value, result.details["restored"][:1]) == (wanted, ["checkpoint"])


@pytest.mark.parametrize("checkpoints", ["auto", "off"])
def test_a_file_lock_is_still_held_or_is_refused(start, checkpoints):
    kernel = start(f"--checkpoints={checkpoints}")
    kernel.ok(POLARS_THREADS)
    kernel.ok("from filelock import FileLock; lock = FileLock('a.lock'); lock.acquire();")
    kernel.crash()
    result = kernel.run("lock.is_locked")
    if checkpoints == "off" and result.ename == "StateLost":
        return
    assert result.value == "True"
    allowed = {"Timeout"} if checkpoints == "auto" else {"Timeout", "StateLost"}
    assert kernel.run("FileLock('a.lock').acquire(timeout=0)").ename in allowed


@pytest.mark.parametrize("checkpoints", ["auto", "off"])
def test_a_data_loaders_iterator_goes_on_or_is_refused(start, checkpoints):
    kernel = start(f"--checkpoints={checkpoints}")
    kernel.ok(POLARS_THREADS)
    kernel.ok("import torch; from torch.utils.data import DataLoader")
    kernel.ok(
        "dl = DataLoader(range(8), batch_size=2, num_workers=2); it = iter(dl); first = next(it)"
    )
    kernel.crash()
    first = kernel.run("first")
    if checkpoints == "auto" or first.ename != "StateLost":
        assert first.value == "tensor([0, 1])"
    second = kernel.run("next(it)")
    assert second.ename == "StateLost" or second.value == "tensor([2, 3])"
