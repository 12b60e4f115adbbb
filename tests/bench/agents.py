"""A frame's way into and out of a session, and a tool call, each beside its peer in one run.

Usage: REDOUBT=build/redoubt python tests/bench/agents.py, in conda-forge's environment.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

sys.path.insert(0, str(Path(__file__).parents[2] / "python"))

from api_sessions import value

import redoubt

ROUNDS = 11
CALLS = 300


def timed(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def through_file(frame):
    if isinstance(frame, pd.DataFrame):
        frame.to_feather("frame.arrow", compression="uncompressed")
        pd.read_feather("frame.arrow")
    else:
        frame.write_ipc("frame.arrow")
        pl.read_ipc("frame.arrow")
    os.remove("frame.arrow")


def through_session(session, frame):
    session.set("frame", frame)
    assert session.get("frame").shape == frame.shape


def report(name, ours, peers, peer):
    own, other = statistics.median(ours), statistics.median(peers)
    print(f"{name}: {own * 1000:.2f} ms, {own / other:.2f} of {peer} ({other * 1000:.2f} ms)")


def main():
    columns = {f"c{n}": np.random.default_rng(n).random(1_250_000) for n in range(10)}
    for name, frame in (("pandas", pd.DataFrame(columns)), ("polars", pl.DataFrame(columns))):
        ours, peers = [], []
        with redoubt.Session() as session:
            for _ in range(ROUNDS):
                peers.append(timed(through_file, frame))
                ours.append(timed(through_session, session, frame))
                time.sleep(1)  # for the values to be hashed
        report(f"100 MB of {name}, in and out", ours, peers, "an Arrow file")
    ours, peers = [], []
    with redoubt.Session(tools={"add": lambda a, b: a + b}) as session:
        for _ in range(ROUNDS):
            ours.append(timed(value, session, f"for n in range({CALLS}): add(n, 1)") / CALLS)
            peers.append(sum(timed(value, session, "pass") for _ in range(CALLS)) / CALLS)
    report("a tool call", ours, peers, "a trivial cell")


if __name__ == "__main__":
    os.environ["REDOUBT"] = os.path.abspath(os.environ["REDOUBT"])
    with tempfile.TemporaryDirectory() as base:
        os.environ["XDG_STATE_HOME"] = f"{base}/state"
        os.mkdir(f"{base}/work")
        os.chdir(f"{base}/work")
        main()
