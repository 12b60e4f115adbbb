"""What a working folder of 100,000 files adds to start-up and to a trivial cell.

The peer is the same program in an empty folder, in turns within one run. Each figure is a median.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import REDOUBT, Kernel

FILES, ROUNDS, CELLS, RUNS = 100_000, 9, 200, 10


def fill(folder, per_folder):
    for number in range(FILES):
        inner = folder if per_folder == FILES else folder / str(number // per_folder)
        if number % per_folder == 0:
            inner.mkdir(exist_ok=True)
        (inner / f"{number}.csv").touch()


def timed(action, *arguments, **options):
    start = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - start


def measure(base, folder, samples):
    start = time.perf_counter()
    kernel = Kernel(
        base, sys.executable, cwd=folder, env={"XDG_STATE_HOME": os.environ["XDG_STATE_HOME"]}
    )
    # Not wait_for_ready, which polls.
    kernel.await_reply(kernel.submit("1"))
    samples["kernel start"].append(time.perf_counter() - start)
    kernel.wait_for_ready()
    samples["trivial cell"] += [timed(kernel.ok, "x = 1") for _ in range(CELLS)]
    kernel.stop()
    command = [REDOUBT, "exec", f"--python={sys.executable}", "-c", "pass"]
    options = {"cwd": folder, "check": True, "stdin": subprocess.DEVNULL}
    samples["exec"] += [timed(subprocess.run, command, **options) for _ in range(RUNS)]


def main(base):
    os.environ["XDG_STATE_HOME"] = str(base / "state")
    layouts = {"empty": None, "in 100 folders": 1000, "in one folder": FILES}
    samples = {name: {"kernel start": [], "trivial cell": [], "exec": []} for name in layouts}
    for name, per_folder in layouts.items():
        (base / name).mkdir()
        if per_folder:
            fill(base / name, per_folder)
    os.sync()
    time.sleep(2)  # the listing of a folder that has only just changed is not kept
    for turn in range(ROUNDS):
        for index, name in enumerate(layouts):
            measure(base / f"{turn}-{index}", base / name, samples[name])
    for what, peer in samples.pop("empty").items():
        median = statistics.median(peer)
        ratios = [
            f"{name} {statistics.median(of[what]) / median:.2f}x" for name, of in samples.items()
        ]
        print(f"{what}: empty {median * 1000:.1f} ms", *ratios, sep=", ")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
