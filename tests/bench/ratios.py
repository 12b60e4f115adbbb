"""Ratios to peers, from rounds that take turns until the ratio is known to within 5%."""

import itertools
import math
import statistics
import time

PRECISION = 0.05
LEAST_ROUNDS = 9
MAX_SECONDS = 150


def find_interval(values):
    """The median's 95% interval, by ranks, so that it assumes nothing of the distribution."""
    ranks = range(len(values) + 1)
    tails = itertools.accumulate(math.comb(len(values), rank) for rank in ranks)
    outside = sum(tail * 40 <= 2 ** len(values) for tail in tails)
    ordered = sorted(values)
    return ordered[outside - 1], ordered[-outside]


def is_precise(ratios):
    (low, high), median = find_interval(ratios), statistics.median(ratios)
    return median * (1 - PRECISION) <= low and high <= median * (1 + PRECISION)


def measure_rounds(contestants, measure):
    """Returns each one's results, and for each peer Redoubt's ratio to it in each round."""
    results = {name: [] for name in contestants}
    deadline, due = time.monotonic() + MAX_SECONDS, LEAST_ROUNDS
    for count, order in enumerate(itertools.cycle(itertools.permutations(contestants)), 1):
        for name in order:
            results[name].append(measure(contestants[name]))
        if count == due:
            ratios = {
                name: [a / b for a, b in zip(results["redoubt"], theirs, strict=True)]
                for name, theirs in results.items()
                if name != "redoubt"
            }
            if all(map(is_precise, ratios.values())) or time.monotonic() > deadline:
                return results, ratios
            due += count // 4


def compare(work, contestants, measure, target=None):
    """`measure` returns seconds. `target` is a peer's name and the highest ratio wanted."""
    for contestant in contestants.values():
        measure(contestant)  # which fills every cache
    results, ratios = measure_rounds(contestants, measure)
    ours = results["redoubt"]
    print(f"{work}: {statistics.median(ours) * 1000:.4g} ms in {len(ours)} rounds")
    for name, each in ratios.items():
        (low, high), theirs = find_interval(each), statistics.median(results[name])
        line = f"    {statistics.median(each):.3g} ({low:.3g} to {high:.3g}) of {name}'s"
        line += f" {theirs * 1000:.4g} ms"
        if not is_precise(each):
            line += f"; NOT within {PRECISION:.0%} after {MAX_SECONDS} s"
        if target and target[0] == name:
            verdict = "met" if high <= target[1] else "MISSED" if low > target[1] else "level"
            line += f"; target {target[1]}: {verdict}"
        print(line, flush=True)
