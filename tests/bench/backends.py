"""Each back end beside the native one: starts, a cell, system calls and memory. Medians."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import ROOT
from pools import Pool
from racing import REDOUBT_KERNEL, Racer, scratch_folder, sum_of, time_of

BACKENDS = ["native", "landlock", "podman", "gvisor", "microvm", "wasm"]
LAUNCHES = 3
CALLS = """
import os, time
began = time.perf_counter()
for _ in range(300):
    with open("a.txt", "wb", buffering=0) as file: file.write(b"1")
    os.stat("a.txt"); os.remove("a.txt")
print(time.perf_counter() - began)
"""


def time_launch(base, argv):
    racer = Racer(base, argv)
    racer.stop()
    return racer.launch_time


def time_pooled_launch(base, argv, flag):
    pool = Pool(flag)
    try:
        return time_launch(base, argv)
    finally:
        pool.close()


def measure(base, backend):
    flag = f"--backend={backend}"
    argv = [*REDOUBT_KERNEL, flag]
    racer = Racer(base, argv)
    time.sleep(1)
    figures = {
        "MiB": sum_of(racer.pid, "smaps_rollup", "Pss:") / 1024,
        "cell ms": 1000 * statistics.median(time_of(racer.run, "x = 1") for _ in range(50)),
        "files ms": 1000 * statistics.median(float(racer.run(CALLS)) for _ in range(3)),
    }
    racer.stop()
    cold = statistics.median(time_launch(base, argv) for _ in range(LAUNCHES))
    pooled = statistics.median(time_pooled_launch(base, argv, flag) for _ in range(LAUNCHES))
    return {"cold ms": 1000 * cold, "pooled ms": 1000 * pooled, **figures}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, scratch_folder(scratch):
        cache = Path(scratch, "xdg_cache_home/redoubt")
        cache.mkdir(parents=True)
        (cache / "backends").symlink_to(ROOT / "build/cache/redoubt/backends")
        native = {}
        for name in sys.argv[1:] or BACKENDS:
            figures = measure(scratch, name)
            native = native or figures
            parts = (
                f"{value:.4g} {key} ({value / native[key]:.1f}x)" for key, value in figures.items()
            )
            print(f"{name}: {', '.join(parts)}", flush=True)
