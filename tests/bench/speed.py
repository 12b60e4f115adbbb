"""Redoubt with its defaults, as ratios to ipykernel, xeus-python and bubblewrap. Medians."""

import statistics
import subprocess
import sys
import tempfile
import time

from harness import REDOUBT
from pools import Pool
from racing import (
    FLAGS,
    IPYKERNEL,
    REDOUBT_KERNEL,
    XEUS,
    Racer,
    scratch_folder,
    sum_of,
    take_turns,
    time_of,
)

KERNELS = {"redoubt": REDOUBT_KERNEL, "ipykernel": IPYKERNEL, "xeus": XEUS}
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
TIMED = "began = time.perf_counter()\n{}\nprint(time.perf_counter() - began)"


def report(work, results, unit="ms", scale=1000):
    ours = results.pop("redoubt")
    peers = (
        f"{ours / theirs:.2f} of {name} ({theirs * scale:.4g})" for name, theirs in results.items()
    )
    print(f"{work}: {ours * scale:.4g} {unit}, {', '.join(peers)}", flush=True)


def time_launches(base, work, prepare):
    def launch(argv):
        prepare()
        racer = Racer(base, argv)
        racer.stop()
        return racer.launch_time

    take_turns(KERNELS, launch, 1)  # which fills every cache
    report(work, take_turns(KERNELS, launch, 15))


def time_commands(work, prepare):
    def run(argv):
        prepare()
        return time_of(subprocess.check_output, argv)

    report(work, take_turns(COMMANDS, run, 41))


def time_trivial(racer, code):
    return statistics.median(time_of(racer.run, code) for _ in range(30))


def time_printing(racers, work, count, options):
    def measure(racer):
        began = time.perf_counter()
        text = racer.run(f"for i in range({count}): print(i{options})")
        assert text == "".join(f"{i}\n" for i in range(count)), "lines are lost"
        return time.perf_counter() - began

    report(work, take_turns({n: r for n, r in racers.items() if n != "xeus"}, measure, 7))


def time_cells(racers):
    for code in ("x = 1", "1 + 1"):
        report(f"`{code}`", take_turns(racers, lambda r, code=code: time_trivial(r, code), 21))
    report("`x = 1`, one cell a turn", take_turns(racers, lambda r: time_of(r.run, "x = 1"), 301))
    queued = take_turns(racers, lambda r: time_of(r.run, *["x = 1"] * 300) / 300, 9)
    report("300 queued cells, each", queued)
    time_printing(racers, "print 200,000 lines", 200_000, "")
    time_printing(racers, "2,000 flushed lines", 2_000, ", flush=True")
    for racer in racers.values():
        racer.run(SETUP)
    shown = take_turns(racers, lambda r: time_of(r.run, "display(image, raw=True)"), 21)
    report("display 8 MB", shown)
    for work, code in (
        ("pure Python loop", "total = 0\nfor i in range(3_000_000): total += i"),
        ("numpy matmul", "for _ in range(3): matrix @ matrix"),
    ):
        report(work, take_turns(racers, lambda r, c=code: float(r.run(TIMED.format(c))), 21))


def main(base):
    time_launches(base, "launch to first result", lambda: None)
    time_commands("exec, cold", lambda: time.sleep(0.05))
    pool = Pool(size=2)
    try:
        time_launches(base, "launch to first result, pooled", pool.await_full)
        time_commands("exec, pooled", lambda: (time.sleep(0.05), pool.await_full()))
    finally:
        pool.stop()
    racers = {name: Racer(base, argv) for name, argv in KERNELS.items()}
    time.sleep(2)
    memory = {name: sum_of(racer.pid, "smaps_rollup", "Pss:") for name, racer in racers.items()}
    report("idle memory", memory, "MiB", 1 / 1024)
    time_cells(racers)
    for racer in racers.values():
        racer.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, scratch_folder(scratch):
        main(scratch)
