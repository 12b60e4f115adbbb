"""What tracking costs: as a history grows, and beside ipykernel on large values. Medians."""

import statistics
import sys
import tempfile
import textwrap
import time
from pathlib import Path

from harness import IPYKERNEL_SPEC, Kernel

LARGE = {
    "a 1 GB frame": ("v = pd.DataFrame(np.ones((12_500_000, 10)))", "n = len(v)"),
    "a million lists": ("v = [[i] for i in range(10**6)]", "n = len(v)"),
    "a million instances": ("v = {i: Thing() for i in range(10**6)}", "n = len(v)"),
    "a million strings in a frame": (
        "v = pd.DataFrame({'s': [str(i) for i in range(10**6)]})",
        "n = len(v)",
    ),
    "50,000 instances": ("v = [Thing() for i in range(50_000)]", "n = len(v)"),
}
SESSIONS = {
    "50,000 names that share a list": [
        "L = list(range(1000))\nfor i in range(50_000): globals()[f'v{i}'] = [L]",
        "L.append(1)",
        "len(v7)",
        "len(L)",
    ],
    "quick cells after a heavy one": [
        "import numpy as np, pandas as pd",
        "df = pd.DataFrame(np.random.default_rng().random((6_250_000, 10)))\n"
        "df['s'] = df[0].round(2).astype(str)",
        "1",
        "x = 1",
        "df.shape",
        "df.head()",
    ],
}
SPECS = {"redoubt": None, "ipykernel": IPYKERNEL_SPEC}


def cell_time(kernel, code):
    start = time.perf_counter()
    kernel.ok(code, silent=False)
    return (time.perf_counter() - start) * 1000


def growth(base, template):
    """Two kernels in turns, so that both meet the same noise."""
    young, old = (Kernel(base / name, sys.executable).wait_for_ready() for name in "yo")
    for kernel, count in ((young, 100), (old, 10_000)):
        for number in range(count):
            kernel.ok(template.format(number))
    pairs = [[cell_time(k, template.format(10_000 + n)) for k in (young, old)] for n in range(100)]
    early, late = map(statistics.median, zip(*pairs, strict=True))
    print(f"`{template}`: {early:.2f} ms after 100, {late / early:.2f}x that after 10,000")
    young.stop()
    old.stop()


def large_values(base):
    kernels = [Kernel(base / name, sys.executable, spec=spec) for name, spec in SPECS.items()]
    for kernel in kernels:
        kernel.wait_for_ready().ok(
            "import numpy as np, pandas as pd\nclass Thing: pass", silent=False
        )
    for name, (setup, code) in LARGE.items():
        for kernel in kernels:
            cell_time(kernel, setup)
            cell_time(kernel, "pass")
        pairs = [[cell_time(kernel, code) for kernel in kernels] for _ in range(15)]
        ours, theirs = zip(*pairs, strict=True)
        extra = [each - statistics.median(theirs) for each in (statistics.median(ours), max(ours))]
        print(f"reading {name}: {extra[0]:+.1f} ms beside ipykernel, at worst {extra[1]:+.1f} ms")
    for kernel in kernels:
        kernel.stop()


def session(base, title, cells, rounds=3):
    """One kernel at a time: in turns by cell, each would catch up while the other is timed."""
    runs = {name: [] for name in SPECS}
    for number in range(rounds):
        for name, spec in SPECS.items():
            with Kernel(base / f"{name}{number}", sys.executable, spec=spec) as kernel:
                cell_time(kernel, "pass")
                runs[name].append([cell_time(kernel, code) for code in cells])
    print(f"{title}:")
    for index, code in enumerate(cells):
        ours, theirs = (statistics.median(run[index] for run in runs[name]) for name in SPECS)
        label = textwrap.shorten(code, 50, placeholder=" ...")
        print(f"  `{label}`: {ours / theirs:.2f}x ipykernel's {theirs:.1f} ms", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        large_values(Path(scratch))
        for index, (title, cells) in enumerate(SESSIONS.items()):
            session(Path(scratch, f"s{index}"), title, cells)
        for index, template in enumerate(["x = {}", "x{} = abs(1)"]):
            growth(Path(scratch, str(index)), template)
