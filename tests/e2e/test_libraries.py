"""Libraries work inside, and take Redoubt for a notebook, with ipykernel installed and without."""

import base64
import os

import pytest

from harness import BLAS_FLAGS, Kernel, redoubt


@pytest.mark.parametrize("setup", ["", "%matplotlib inline\n"])
def test_plots_appear_inline(fresh, setup):
    result = fresh.ok(setup + "import matplotlib.pyplot as plt\nplt.plot([1, 2]);")
    (figure,) = result.of_type("display_data")
    assert base64.b64decode(figure["data"]["image/png"]).startswith(b"\x89PNG")


def test_a_window_toolkit_is_refused_with_the_reason(kernel):
    assert "needs a display" in kernel.run("%gui tk").stderr


def test_pandas_rich_and_tqdm_render_for_a_notebook(kernel):
    assert kernel.value("import pandas; pandas.get_option('display.max_columns')") == "20"
    assert (
        "text/html" in kernel.ok("import rich; rich.print('a')").of_type("display_data")[0]["data"]
    )
    assert (
        kernel.value("import tqdm.auto; tqdm.auto.tqdm.__mro__[1].__module__") == "'tqdm.notebook'"
    )


def test_the_usual_tests_for_a_notebook_pass(kernel):
    kernel.ok("import sys; shell = get_ipython()")
    assert kernel.value("type(shell)") == "ipykernel.zmqshell.ZMQInteractiveShell"
    assert (
        kernel.value("'IPKernelApp' in shell.config, 'ipykernel' in sys.modules") == "(True, True)"
    )
    kernel.ok(
        "from ipykernel.zmqshell import ZMQInteractiveShell; "
        "assert isinstance(shell, ZMQInteractiveShell)"
    )
    assert kernel.ok("from ipykernel.comm import Comm; Comm('target');").of_type("comm_open")


def test_a_real_ipykernel_stays_usable_and_does_not_take_the_widgets(fresh, has_ipykernel):
    result = fresh.run(
        "import ipykernel.ipkernel; ipykernel.get_connection_file, ipykernel.__version__"
    )
    assert result.ename == (None if has_ipykernel else "ModuleNotFoundError")
    assert fresh.ok("import ipywidgets; ipywidgets.Button();").of_type("comm_open")


def test_autoreload_and_store_work(fresh):
    fresh.ok("%load_ext autoreload\n%autoreload 2\nkept = 5\n%store kept\ndel kept\n%store -r kept")
    assert fresh.value("kept") == "5"


# Each is a cell that asserts its own result.
DATA_WORK = {
    "numpy": """
import numpy
matrix = numpy.random.default_rng(0).random((300, 300))
assert numpy.allclose(matrix @ numpy.linalg.inv(matrix), numpy.eye(300))
numpy.save("matrix.npy", matrix)
assert (numpy.load("matrix.npy", mmap_mode="r") == matrix).all()""",
    "pandas": """
import pandas
pandas.DataFrame({"k": list("aba"), "v": [1, 2, 3]}).to_csv("table.csv.gz")
assert pandas.read_csv("table.csv.gz").groupby("k").v.sum().to_dict() == {"a": 4, "b": 2}
assert pandas.Timestamp("2024-01-01", tz="UTC").tz_convert("Asia/Tokyo").hour == 9""",
    "scikit-learn": """
import joblib, os
from sklearn import datasets, ensemble, model_selection
forest = ensemble.RandomForestClassifier(5, n_jobs=2, random_state=0)
iris = datasets.load_iris(return_X_y=True)
assert model_selection.cross_val_score(forest, *iris, cv=2, n_jobs=2).min() > 0.8
assert os.getpid() not in joblib.Parallel(2)(joblib.delayed(os.getpid)() for _ in range(2))""",
    "matplotlib": """
from matplotlib.figure import Figure
figure = Figure()
figure.subplots().set_title("$x^2$")
figure.savefig("figure.png")
assert open("figure.png", "rb").read(4) == b"\\x89PNG"
""",
    "sqlite3": """
import sqlite3
writer, reader = sqlite3.connect("data.db"), sqlite3.connect("data.db")
assert writer.execute("pragma journal_mode=wal").fetchone() == ("wal",)
writer.executescript("create table t(a); insert into t values (7)")
assert reader.execute("select a from t").fetchall() == [(7,)]""",
    "multiprocessing": """
import multiprocessing.shared_memory
for method in "fork", "spawn", "forkserver":
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(abs, [-1, -2]) == [1, 2]
with multiprocessing.Manager() as manager:
    assert manager.list([1])[0] == 1
multiprocessing.shared_memory.SharedMemory(create=True, size=1 << 20).unlink()""",
    "asyncio": """
import asyncio
def greet(_, writer):
    writer.write(b"hi\\n")
    writer.close()
async with await asyncio.start_server(greet, "localhost", 8765):
    reader, writer = await asyncio.open_connection("localhost", 8765)
    assert await reader.readline() == b"hi\\n"
    writer.close()
assert await (await asyncio.create_subprocess_exec("false")).wait() == 1""",
    "gcc": """
import ctypes, subprocess
source = b"#include <stdlib.h>\\nint main(void) { return abs(-7); }"
subprocess.run("gcc -xc - -o program".split(), input=source, check=True)
assert subprocess.run("./program").returncode == 7
subprocess.run("gcc -xc - -shared -fPIC -o /tmp/seven.so".split(), input=source, check=True)
assert ctypes.CDLL("/tmp/seven.so").main() == 7""",
}


@pytest.fixture(scope="module", params=["notebook", "agent"])
def profiled(request, tmp_path_factory, python):
    with Kernel(tmp_path_factory.mktemp("work"), python, f"--profile={request.param}") as shared:
        yield shared


@pytest.mark.parametrize("library", DATA_WORK)
def test_ordinary_data_work_meets_no_limit(profiled, library):
    result = profiled.ok(DATA_WORK[library])
    assert result.details["limit"] is None
    assert "Warning" not in result.stderr.replace("DeprecationWarning", "")


@pytest.mark.parametrize("cpus, width", [("0.5", 1), ("0", os.cpu_count())])
def test_thread_pools_follow_the_cpu_share(base, python, cpus, width):
    code = """
import joblib, numpy, os, threadpoolctl
numpy.ones((300, 300)) @ numpy.ones((300, 300))
widest = max([pool["num_threads"] for pool in threadpoolctl.threadpool_info()], default=1)
print(os.cpu_count(), joblib.cpu_count(), widest, len(os.listdir("/proc/self/task")))"""
    (base / "work").mkdir()
    env = os.environ | {"XDG_STATE_HOME": str(base / "state")}
    flags = [f"--python={python}", f"--cpus={cpus}", "--pids=0", *BLAS_FLAGS]
    done = redoubt("exec", *flags, "-c", code, cwd=base / "work", env=env)
    assert done.returncode == 0, done.stderr
    counted, *pools = map(int, done.stdout.split())
    assert counted == width and max(pools) <= width


def test_a_closed_text_file_of_gzip_is_a_value_like_any_other(kernel):
    kernel.ok("import gzip\nwith gzip.open('/tmp/a.gz', 'wt') as zipped: zipped.write('a')")
    assert kernel.value("zipped.closed") == "True"
