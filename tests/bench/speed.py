"""Redoubt with its defaults, as ratios to ipykernel, xeus-python, bubblewrap and subprocesses.

Arguments pick among the GROUPS.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import sales_notebook
from ratios import compare

from harness import REDOUBT
from pools import Pool
from racing import FLAGS, IPYKERNEL, REDOUBT_KERNEL, XEUS, Racer, scratch_folder, sum_of, time_of
from redoubt import Session

PAIR = {"redoubt": REDOUBT_KERNEL, "ipykernel": IPYKERNEL}
KERNELS = PAIR | {"xeus": XEUS}
BARE = [sys.executable, "-c", "print(1)"]
COMMANDS = {
    "redoubt": [REDOUBT, "exec", *FLAGS, "-c", "print(1)"],
    "bubblewrap": [
        *("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"),
        *BARE,
    ],
    "bare Python": BARE,
}
SETUP = """
import numpy, time
from IPython.display import display
image = {"image/png": "iVBO" * 2_000_000}
matrix = numpy.random.default_rng(0).random((1500, 1500))
"""
MAKE_PARQUET = """
import numpy, pandas
rng = numpy.random.default_rng(0)
columns = {f"c{i}": rng.random(5_000_000) for i in range(6)}
pandas.DataFrame(columns | {"key": rng.integers(0, 1000, 5_000_000)}).to_parquet("large.parquet")
"""
READ = "frame = pandas.read_parquet('large.parquet')"
TIMED = "began = time.perf_counter()\n{}\nprint(time.perf_counter() - began)"
CORES = len(os.sched_getaffinity(0))


@contextlib.contextmanager
def running(base, kernels):
    racers = {name: Racer(base, argv) for name, argv in kernels.items()}
    yield racers
    for racer in racers.values():
        racer.stop()


def settle():
    """Until the machine is idle, so that no kernel's background work is on another's clock."""

    def count_busy_ticks():
        with open("/proc/stat") as file:
            return sum(map(int, file.readline().split()[1:4]))

    for _ in range(20):
        before = count_busy_ticks()
        time.sleep(0.3)
        if count_busy_ticks() - before <= 3:
            return


def time_launches(base, work, prepare, target=None):
    def launch(argv):
        prepare()
        racer = Racer(base, argv)
        racer.stop()
        return racer.launch_time

    compare(work, KERNELS, launch, target)


def time_commands(work, prepare, target):
    def run(argv):
        prepare()
        return time_of(subprocess.check_output, argv)

    compare(work, COMMANDS, run, ("bubblewrap", target))


def launches(base):
    time_launches(base, "launch to first result", lambda: None, ("xeus", 0.9))
    with contextlib.closing(Pool(size=2)) as pool:
        time_launches(base, "launch to first result, pooled", pool.await_full)


def commands(base):
    time_commands("exec, cold", lambda: time.sleep(0.05), 1.2)
    with contextlib.closing(Pool(size=2)) as pool:
        time_commands("exec, pooled", lambda: (time.sleep(0.05), pool.await_full()), 0.15)


def time_map(work, code, preload, counts, target):
    def in_sandboxes(codes):
        results = Session.map(codes, parallel=CORES, progress=False, preload=preload)
        return [result.stdout for result in results]

    def in_subprocesses(codes):
        def run(code):
            return subprocess.check_output([sys.executable, "-c", code], text=True)

        with ThreadPoolExecutor(CORES) as threads:
            return list(threads.map(run, codes))

    def measure(contestant):
        (run, count), began = contestant, time.perf_counter()
        assert run([code] * count) == ["1\n"] * count
        return (time.perf_counter() - began) / count

    peers = {"redoubt": (in_sandboxes, counts[0]), "subprocess": (in_subprocesses, counts[1])}
    compare(work, peers, measure, ("subprocess", target))


def maps(base):
    time_map("map, each snippet", "print(1)", [], (200, 50), 1.0)
    time_map("the same with pandas", "import pandas; print(1)", ["pandas"], (200, 4), 0.05)


def time_printing(racers, work, count, options):
    def measure(racer):
        began = time.perf_counter()
        text = racer.run(f"for i in range({count}): print(i{options})")
        assert text == "".join(f"{i}\n" for i in range(count)), "lines are lost"
        return time.perf_counter() - began

    compare(work, {name: racers[name] for name in PAIR}, measure)


def cells(base):
    with running(base, KERNELS) as racers:
        time.sleep(2)
        for name, racer in racers.items():
            print(f"idle {name}: {sum_of(racer.pid, 'smaps_rollup', 'Pss:') / 1024:.0f} MiB")
        for code in ("x = 1", "1 + 1"):
            compare(
                f"`{code}`, thirty in a row",
                racers,
                lambda r, code=code: statistics.median(time_of(r.run, code) for _ in range(30)),
            )
        compare(
            "`x = 1` after other work", racers, lambda r: time_of(r.run, "x = 1"), ("xeus", 0.9)
        )
        compare("300 queued cells, each", racers, lambda r: time_of(r.run, *["x = 1"] * 300) / 300)


def loads(base):
    with running(base, KERNELS) as racers:
        time_printing(racers, "print 200,000 lines", 200_000, "")
        time_printing(racers, "2,000 flushed lines", 2_000, ", flush=True")
        for racer in racers.values():
            racer.run(SETUP)
        compare("display 8 MB", racers, lambda r: time_of(r.run, "display(image, raw=True)"))
        compare(
            "numpy matmul", racers, lambda r: float(r.run(TIMED.format("matrix @ matrix @ matrix")))
        )


def loop(base):
    """A kernel each round, since a name's hash, and so its lookup's cost, varies by process."""

    def measure(argv):
        with running(base, {"": argv}) as racers:
            racers[""].run("import time")
            code = TIMED.format("total = 0\nfor i in range(1_000_000): total += i")
            return min(float(racers[""].run(code)) for _ in range(3))

    compare("pure Python loop", PAIR, measure, ("ipykernel", 1.0))


def frames(base):
    def time_last(*codes):
        def measure(argv):
            with running(base, {"": argv}) as racers:
                racers[""].run("import pandas, pyarrow.dataset, pyarrow.parquet")
                settle()
                return [time_of(racers[""].run, code) for code in codes][-1]

        return measure

    subprocess.check_call([sys.executable, "-c", MAKE_PARQUET])
    compare("read_parquet of 250 MB", PAIR, time_last(READ), ("ipykernel", 1.05))
    compare("`x = 1` straight after that", PAIR, time_last(READ, "x = 1"), ("ipykernel", 1.0))
    with running(base, PAIR) as racers:
        for racer in racers.values():
            racer.run("import pandas", READ)
        settle()
        for code in ("frame.head()", "frame.c0.mean()", "(frame.c0 > 0.5).mean()"):
            compare(f"`{code}`", racers, lambda r, c=code: time_of(r.run, c), ("ipykernel", 1.0))
    os.remove("large.parquet")


def notebook(base):
    def measure(argv):
        settle()
        racer = Racer(base, argv)
        seconds = sum(time_of(racer.run, code) for code in sales_notebook.CELLS)
        racer.stop()
        return racer.launch_time + seconds

    compare("a notebook from launch to end", PAIR, measure, ("ipykernel", 1.0))


GROUPS = {f.__name__: f for f in (launches, commands, maps, cells, loads, loop, frames, notebook)}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, scratch_folder(scratch):
        for group in sys.argv[1:] or GROUPS:
            GROUPS[group](scratch)
