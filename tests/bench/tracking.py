"""What tracking costs: as a history grows, and beside ipykernel on large values. Medians."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import Kernel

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
    peer = {"argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]}
    kernels = [Kernel(base / "r", sys.executable), Kernel(base / "i", sys.executable, spec=peer)]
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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        large_values(Path(scratch))
        for index, template in enumerate(["x = {}", "x{} = abs(1)"]):
            growth(Path(scratch, str(index)), template)
