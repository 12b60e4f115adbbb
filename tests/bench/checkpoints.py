"""How soon a 2 GB session answers after a crash, and what checkpoints add to notebooks.

The first figure is taken beside polars' threads, so it needs a Python with polars. Give it a folder
of notebooks for the second.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import nbformat

from harness import SEGFAULT, Kernel
from racing import time_of

BUILD = [
    "import numpy as np, pandas as pd, polars as pl\nfrom sklearn.cluster import KMeans",
    "rng = np.random.default_rng(0); arrays = [rng.normal(size=40_000_000) for _ in range(4)]",
    "frame = pd.DataFrame(rng.normal(size=(11_000_000, 8))).cumsum()",
    "table = pl.DataFrame({'key': np.arange(100_000) % 10, 'value': arrays[0][:100_000]})\n"
    "sums = table.group_by('key').agg(pl.col('value').sum())",
    "rows = (row for row in frame.itertuples()); first = next(rows)",
    "model = KMeans(40, n_init=2, max_iter=70, random_state=0).fit(frame.values[::22])",
]
REST_SECONDS = 5
PROBE = "next(rows).Index, len(arrays), model.n_clusters, table.group_by('key').len().height"


def recovery(base):
    spec = {"argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]}
    ours, peer = Kernel(base / "r", sys.executable), Kernel(base / "i", sys.executable, spec=spec)

    ways = set()

    def build(kernel):
        kernel.wait_for_ready()
        for code in BUILD:
            kernel.ok(code, silent=False)

    def restart():
        peer.manager.restart_kernel(now=True)
        build(peer)
        peer.ok(PROBE, silent=False)

    def crash():
        fatal = ours.submit(SEGFAULT)
        answer = ours.run(PROBE)
        assert answer.value.endswith(", 4, 40, 10)")
        ways.update(answer.details["restored"])
        assert ours.collect(fatal).ename == "InterpreterCrashed"

    peer.wait_for_ready()
    theirs = time_of(restart)
    peer.stop()
    build(ours)
    size = ours.ok("pass").details["usage"]["peak_memory"] / 1e9
    # A cell first, which waits for the checkpoint after the last answer.
    busy = [time_of(crash) for _ in range(7) if ours.ok("pass")]
    rested = [time_of(crash) for _ in range(7) if not time.sleep(REST_SECONDS)]
    ours.stop()
    print(f"{size:.1f} GB at the peak: ipykernel's restart and re-run takes {theirs:.1f} s")
    for when, times in (("at rest", rested), ("while values are being hashed", busy)):
        print(
            f"from a segfault {when} to the next answer: 1/{theirs / statistics.median(times):.0f} "
            f"of that, and 1/{theirs / max(times):.0f} at worst (by {', '.join(sorted(ways))})"
        )


def run_all(base, path, mode):
    cells = [c.source for c in nbformat.read(path, as_version=4).cells if c.cell_type == "code"]
    flags = f"--checkpoints={mode}", "--files=scratch", "--timeout=30s"
    state = {"XDG_STATE_HOME": str(base.parent / "state")}
    kernel = Kernel(base, sys.executable, *flags, cwd=path.parent, env=state).wait_for_ready()
    seconds = time_of(lambda: list(map(kernel.collect, [kernel.submit(code) for code in cells])))
    kernel.stop()
    return seconds


def overhead(base, folder):
    """The best of three runs each, in turns."""
    totals = {"auto": 0.0, "off": 0.0}
    for number, path in enumerate(sorted(folder.rglob("*.ipynb"))):
        modes = ["off", "auto", "auto", "off", "off", "auto"]
        times = [(m, run_all(base / f"{number}-{n}", path, m)) for n, m in enumerate(modes)]
        best = {mode: min(took for each, took in times if each == mode) for mode in totals}
        totals = {mode: totals[mode] + best[mode] for mode in totals}
        print(f"{best['off']:6.2f} s {best['auto'] / best['off']:.2f}x {path.name}", flush=True)
    print(f"{totals['off']:.0f} s without checkpoints, {totals['auto'] / totals['off']:.3f}x with")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if len(sys.argv) > 1:
            overhead(Path(scratch), Path(sys.argv[1]).resolve())
        else:
            recovery(Path(scratch))
