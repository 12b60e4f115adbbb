"""A trivial cell with JupyterLab's panel open, beside one with it closed, in one run.

Usage: REDOUBT=build/redoubt python tests/bench/panel.py, in conda-forge's environment.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from jupyter_client import BlockingKernelClient

from harness import redoubt
from lab import make_environment, open_lab

ROUNDS = 12
CELLS = 25


def measure(client):
    """The first comes when the panel has just been read, and the rest one after another."""
    time.sleep(0.6)
    for _ in range(CELLS):
        began = time.perf_counter()
        client.execute_interactive("n = 1")
        yield time.perf_counter() - began


def main(base):
    redoubt("install", "--python", sys.executable, env=make_environment(base), check=True)
    times = [], []
    with open_lab(base, sys.executable, base / "picture.png") as lab:
        lab.run_notebook([*(f"v{n} = {n}" for n in range(49)), "'the end'"], "the end")
        client = BlockingKernelClient()
        client.load_connection_file(next(base.glob("JUPYTER_RUNTIME_DIR/kernel-*.json")))
        client.start_channels(hb=False)
        client.wait_for_ready()
        for number in range(2 * ROUNDS):
            times[number % 2].extend(measure(client))
            lab.find('.lm-TabBar-tab[data-id="redoubt-panel"]').click()
        client.stop_channels()
    closed, opened = map(statistics.median, times)
    print(f"a trivial cell with the panel open: {opened / closed:.2f} of {closed * 1000:.2f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
