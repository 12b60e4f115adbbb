"""What a large project adds to a start and to small cells, and what an append to a large log costs.

The project has 100,000 files of the user's and 20,000 that a cell has published. The peer is the
same program in an empty project, in turns within one run. Each figure is a median.
"""

import collections
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import Kernel

OWN, PUBLISHED, ROUNDS, CELLS = 100_000, 20_000, 9, 100
PUBLISH = f"""
import os
os.mkdir('out')
for number in range({PUBLISHED}): open(f'out/{{number}}.txt', 'w').close()
"""
WRITE_LOG = """
with open('a.log', 'wb') as log:
    for _ in range({}): log.write(b'x' * 10**6)
"""


def timed(kernel, code):
    began = time.perf_counter()
    kernel.ok(code)
    return time.perf_counter() - began


def start(folder):
    base = Path(tempfile.mkdtemp(dir=folder.parent))
    state = {"XDG_STATE_HOME": str(folder.parent / "state")}
    return Kernel(base, sys.executable, cwd=folder, env=state)


def run_small_cells(kernels, samples, when):
    for number in range(CELLS):
        for name, kernel in kernels.items():
            write = f"open('out/{time.time_ns()}.txt', 'w').close()"
            samples[f"trivial cell, {when}"][name].append(timed(kernel, "x = 1"))
            if number % 4 == 0:
                samples[f"cell that writes a file, {when}"][name].append(timed(kernel, write))


def measure_project(base, samples):
    folders = {"empty": base / "empty", "large": base / "large"}
    kernels = {}
    for name, folder in folders.items():
        (folder / ".git").mkdir(parents=True)
        for number in range(OWN if name == "large" else 0):
            if number % 1000 == 0:
                (folder / str(number // 1000)).mkdir()
            (folder / f"{number // 1000}/{number}.csv").touch()
        kernels[name] = start(folder)
        kernels[name].wait_for_ready()
        kernels[name].ok(PUBLISH if name == "large" else "import os; os.mkdir('out')")
    assert len(os.listdir(folders["large"] / "out")) == PUBLISHED
    os.sync()
    run_small_cells(kernels, samples, "in the session that published")
    for _ in range(ROUNDS):
        for name, folder in folders.items():
            kernels[name].stop()
            began = time.perf_counter()
            kernels[name] = start(folder)
            # Not wait_for_ready, which polls.
            kernels[name].await_reply(kernels[name].submit("1"))
            samples["start"][name].append(time.perf_counter() - began)
            kernels[name].wait_for_ready()
        run_small_cells(kernels, samples, "in later sessions")
    for kernel in kernels.values():
        kernel.stop()


def measure_log(base, samples):
    kernels = {}
    for name, megabytes in {"empty": 0, "large": 1000}.items():
        (base / f"{name}-log").mkdir()
        kernels[name] = start(base / f"{name}-log")
        kernels[name].wait_for_ready()
        kernels[name].ok(WRITE_LOG.format(megabytes))
    os.sync()
    for _ in range(CELLS):
        for name, kernel in kernels.items():
            append = "with open('a.log', 'a') as log: log.write('line')"
            samples["append to a log of 1 GB"][name].append(timed(kernel, append))
    assert (base / "large-log/a.log").stat().st_size == 10**9 + 4 * CELLS
    for kernel in kernels.values():
        kernel.stop()


def main(base):
    samples = collections.defaultdict(lambda: {"empty": [], "large": []})
    measure_project(base, samples)
    measure_log(base, samples)
    for what, of in samples.items():
        empty, large = map(statistics.median, of.values())
        slowest = max(of["large"]) * 1000
        print(f"{what}: {large / empty:.2f}x of {empty * 1000:.1f} ms (slowest {slowest:.0f} ms)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
