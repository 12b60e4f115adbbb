"""Snapshots, rollbacks, forks and pauses with 1 GiB of state, beside a cold, empty session.

Usage: REDOUBT=build/redoubt python tests/bench/snapshots.py, in conda-forge's environment.
"""

import collections
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "python"))

from api_sessions import value

import redoubt
from harness import descendants

ROUNDS = 9
STATE = """
import numpy as np, polars as pl
array = np.random.default_rng(0).random(120 << 20)
frame = pl.DataFrame({"k": np.arange(4 << 20) % 7, "v": np.ones(4 << 20)})
frame.group_by("k").sum().height
"""


def timed(work, *arguments):
    began = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - began, result


def answer(session, code):
    value(session, code)
    return session


def resume(session):
    session.pause()
    value(session, "len(array)")


def write_file():
    block = os.urandom(1 << 20)
    with tempfile.TemporaryFile(dir=".") as file:
        for _ in range(1024):
            file.write(block)
        return os.dup(file.fileno())


def measure_forks(session):
    """The proportional set size of all their processes, kernels and launchers included."""
    before = set(descendants(os.getpid()))
    forks = session.fork(16)
    for fork in forks:
        value(fork, "array.sum(), frame.group_by('k').sum().height")
    tasks = None
    while tasks != (tasks := set(descendants(os.getpid())) - before):  # until they are at rest
        time.sleep(5)
    listings = [Path(f"/proc/{pid}/smaps_rollup") for pid in tasks]
    size = sum(int(path.read_text().split("Pss:")[1].split()[0]) << 10 for path in listings)
    for fork in forks:
        fork.close()
    return size


def main():
    times = collections.defaultdict(list)
    with redoubt.Session(memory="4G", cpus=0, timeout=0) as session:
        value(session, STATE)
        for number in range(ROUNDS):
            value(session, f"array[{number}] = 0")
            time.sleep(2)
            seconds, cold = timed(lambda: answer(redoubt.Session(), "1"))
            cold.close()
            times["cold"].append(seconds)
            seconds, snapshot = timed(session.snapshot)
            times["snapshot"].append(seconds)
            for name, rest in (("rollback just after a cell", 0), ("rollback at rest", 1)):
                value(session, "other = frame.group_by('k').sum()")
                time.sleep(rest)
                times[name].append(timed(session.rollback, snapshot)[0])
            seconds, (fork,) = timed(session.fork)
            times["fork"].append(seconds)
            times["fork with its array"].append(seconds + timed(value, fork, "len(array)")[0])
            value(fork, "array[-1] = 0")
            seconds, (deeper,) = timed(fork.fork)
            times["fork of a fork"].append(seconds)
            deeper.close()
            fork.close()
            time.sleep(2)
            seconds, file = timed(write_file)
            times["writing 1 GiB to a file"].append(seconds)
            os.close(file)
        with redoubt.Session() as small:
            value(small, "import polars as pl; pl.DataFrame({'k': [1]}).group_by('k').len().height")
            for _ in range(ROUNDS):
                seconds, (fork,) = timed(small.fork)
                times["fork of polars alone"].append(seconds)
                fork.close()
        print(f"16 forks that have read it all: {measure_forks(session) / 2**30:.2f} GiB")
        times["pause, and resume with its array"] = [timed(resume, session)[0]]
    cold = statistics.median(times["cold"])
    for name, found in times.items():
        median = statistics.median(found)
        print(f"{name}: {median * 1000:.0f} ms, {median / cold:.2f} of a cold session")


if __name__ == "__main__":
    os.environ["REDOUBT"] = os.path.abspath(os.environ["REDOUBT"])
    with tempfile.TemporaryDirectory() as base:
        os.environ["XDG_STATE_HOME"] = f"{base}/state"
        os.mkdir(f"{base}/work")
        os.chdir(f"{base}/work")
        main()
