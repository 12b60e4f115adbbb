"""Random sessions, for comparing a kernel that keeps dying with plain IPython.

A restart takes most of the time, so several sessions share a kernel. Each has names of its own,
their cells are shuffled together, and they die at the same points.
"""

import contextlib
import io
import itertools
import os
import random
import re
import textwrap

from IPython.core.interactiveshell import InteractiveShell

from harness import SEGFAULT

VALUES, FUNCTIONS, CLASSES = "abcdef", "gh", "KL"
UNDO = "%redoubt undo"
NAME = re.compile(r"\$(\w)")

# $x, $y, $z stand for values, $f and $e for functions, $C for a class and $n for a number.
BINDINGS = [
    "$x = $n",
    "$x = [$n]",
    "$x = [$n, [$n]]",
    "$x = {'k': [$n]}",
    "$x = {$n}",
    "$x = $y",
    "$x = $z = [$n]",
    "$x, $y = $y, $x",
    "$x = [$y, $z]",
    "$x = ($y, $n)",
    "$x = {'k': $y}",
    "$x = $y[-1]",
    "$x = $y['k']",
    "$x = list($y)",
    "$x = len($y)",
    "$x = $y is $z",
    "$x = copy.copy($y)",
    "$x = copy.deepcopy($y)",
    "$x = [[$y] for _ in range(2)]",
    "$x = iter([$n, $y, $z, $n])",
    "$x = (item for item in [$y, $z, $n])",
    "$x = next($y)",
    "$x = np.arange(4) + $n",
    "$x = $y[1:]",
    "$x = random.randrange(1000)",
    "$x = $f($y)",
    "$x = [$f, $n]",
    "$x = $y[0]($z)",
    "$x = $C($y)",
    "$x = $y.held",
    "$x = isinstance($y, $C)",
    "$x = $y.get()",
    "$x = $y; os.path.exists('none')",
    "$x = [$y, $n]; os.path.exists('none')",
]
MUTATIONS = [
    "$x.append($n)",
    "$x.append($y)",
    "$x.pop();",
    "$x[-1] = $y",
    "$x[0] = $n",
    "$x[-1].append($n)",
    "$x[-1] = list($x[-1])",
    "$x['k'] = $y",
    "$x['k'].append($n)",
    "$x.add($n)",
    "$x += [$n]",
    "$x += $n",
    "$x.held = $y",
    "$x.held.append($n)",
    "$C.shared.append($n)",
    "$C.shared = $y",
    "$f($x);",
    "$x.append($n); os.path.exists('none')",
]
DEFINITIONS = [
    "def $f(v):\n    return [v, $x]",
    "def $f(v):\n    $x.append(v)",
    "def $f(v):\n    global $x\n    $x = [v]",
    "def $f(v, memory=[]):\n    memory.append($n)\n    return len(memory)",
    "def $f(v):\n    v.append($n)\n    return v",
    "def $f(v):\n    return [$y] if isinstance(v, int) else $e($n)",
    "$f = (lambda kept: lambda v: kept.append($n) or kept)($x)",
    "$f = $e",
    "class $C:\n    shared = []\n    def __init__(self, v): self.held = v\n"
    "    def get(self): return [self.held, self.shared, $x]",
]
OTHERS = [
    "del $x",
    "$x",
    "1 / 0",
    "if $n > 4:\n    $x = [$n]",
    "for $x in [$y, $z][:$n]:\n    pass",
    "try:\n    $x\nexcept NameError:\n    $x = [$n]",
    "try:\n    $y[5]\nexcept Exception as $x:\n    pass",
]

# Values, with a number for each object that can be shared. It drains iterators.
PRELUDE = """
%xmode Minimal
import copy, os, random, types
import numpy as np
random.seed(1)
def describe(getters):
    seen, arrays = {}, []
    def walk(v):
        if isinstance(v, (int, str, type(None), np.generic)) or v is ...:
            return repr(v)
        if id(v) in seen:
            return f'#{seen[id(v)][0]}'
        seen[id(v)] = len(seen), v
        if isinstance(v, np.ndarray):
            arrays.append(v)
            return [v.tolist(), [bool(np.shares_memory(v, other)) for other in arrays]]
        if isinstance(v, dict):
            return {key: walk(item) for key, item in v.items()}
        if isinstance(v, types.FunctionType):
            cells = [walk(cell.cell_contents) for cell in v.__closure__ or ()]
            return [v.__code__.co_code.hex()[:40], cells, [walk(d) for d in v.__defaults__ or ()]]
        if isinstance(v, type):
            return [v.__name__, walk(v.shared)]
        if hasattr(v, 'held'):
            return [walk(type(v)), walk(v.held)]
        return [type(v).__name__, *map(walk, v)]
    found = {}
    for name, getter in getters.items():
        try:
            found[name] = walk(getter())
        except NameError:
            found[name] = 'unbound'
    print(found)
"""


class Session:
    def __init__(self, seed, suffix):
        self.random, self.suffix = random.Random(seed), suffix
        self.cells = [f"{name}{suffix} = [{n}]" for n, name in enumerate(VALUES[:4])]
        for _ in range(self.random.randint(12, 24)):
            self.cells.append(self.make_cell())

    def _fill(self, template):
        pools = dict.fromkeys("xyz", VALUES) | dict.fromkeys("fe", FUNCTIONS) | {"C": CLASSES}
        names = {key: self.random.choice(pool) + self.suffix for key, pool in pools.items()}
        return NAME.sub(lambda m: names.get(m[1]) or str(self.random.randrange(9)), template)

    def make_cell(self):
        if self.random.random() < 0.1:
            return self.random.choice(self.cells)
        kinds = [BINDINGS, MUTATIONS, DEFINITIONS, OTHERS]
        chosen = self.random.choices(kinds, [5, 4, 2, 1], k=self.random.choice([1, 1, 2, 3]))
        return "\n".join(self._fill(self.random.choice(kind)) for kind in chosen)

    def probes(self):
        """One name at a time first, so that they come back in separate rounds."""
        names = [name + self.suffix for name in VALUES + FUNCTIONS + CLASSES]
        singles = [f"type({name}).__name__" for name in self.random.sample(names, 3)]
        getters = ", ".join(f"'{name}': lambda: {name}" for name in names)
        return [*singles, f"describe({{{getters}}})"]


def make_detour(shuffler, sessions):
    """Cells that are undone again, perhaps across a death."""
    count = shuffler.randint(1, 3)
    cells = [f"detour = {n}\n{shuffler.choice(sessions).make_cell()}" for n in range(count)]
    # One that fails may have been rolled back already, and then there would be an undo too many.
    cells = [f"try:\n{textwrap.indent(cell, ' ')}\nexcept Exception:\n pass" for cell in cells]
    steps = [*cells, *[UNDO] * count]
    if shuffler.random() < 0.3:
        steps.insert(shuffler.randrange(len(steps)), SEGFAULT)
    return [(None, code) for code in steps]


def make_script(seeds):
    """The cells of those sessions as (seed, code), with a seed of None for what leaves no trace."""
    shuffler = random.Random(seeds[0])
    sessions = {seed: Session(seed, f"_{seed}") for seed in seeds}
    turns = [seed for seed, session in sessions.items() for _ in session.cells]
    shuffler.shuffle(turns)
    cells = {seed: iter(session.cells) for seed, session in sessions.items()}
    runs = [[(seed, next(cells[seed]))] for seed in turns]
    detours = [make_detour(shuffler, list(sessions.values())) for _ in range(len(seeds) // 2)]
    for run in [*detours, [(None, SEGFAULT)], [(None, SEGFAULT)]]:
        runs.insert(shuffler.randrange(len(runs) // 4, len(runs)), run)
    probes = [(seed, code) for seed, session in sessions.items() for code in session.probes()]
    return [(seeds[0], PRELUDE), *itertools.chain(*runs), (None, SEGFAULT), *probes]


def run_cell(shell, code):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        result = shell.run_cell(code, store_history=False)
    error = result.error_in_exec or result.error_before_exec
    described = printed.getvalue() if code.startswith("describe") else ""
    return type(error).__name__ if error else None, described


def find_error(shell, code):
    """In a fork, so that the cell leaves no trace."""
    reader, writer = os.pipe()
    draws = random.getstate()
    if not (pid := os.fork()):
        random.setstate(draws)
        os.write(writer, (run_cell(shell, code)[0] or "").encode())
        os._exit(0)
    os.close(writer)
    with open(reader) as answer:
        os.waitpid(pid, 0)
        return answer.read()


def run_on_ipython(script, rollback):
    shell = InteractiveShell.instance()
    shell.reset()
    shell.showtraceback = lambda *arguments, **options: None
    for seed, code in script:
        if seed is not None:
            error = rollback and find_error(shell, code)
            yield (error, "") if error else run_cell(shell, code)


def compare(kernel, seeds, rollback):
    """Returns the sessions that differed and those that were told of a doubt, each by seed."""
    script = make_script(seeds)
    expected = run_on_ipython(script, rollback)
    different, doubted = {}, {}
    for seed, code in script:
        result = kernel.run(code)
        if result.details["lost"] or result.details["changed"]:
            doubted.setdefault(seed, result.stderr)
        if seed is None:
            assert result.ename == ("InterpreterCrashed" if code == SEGFAULT else None)
            continue
        found = result.ename, result.stdout if code.startswith("describe") else ""
        if found != (wanted := next(expected)):
            own = [t for n, t in script if n == seed or t in (SEGFAULT, UNDO) or f"_{seed}" in t]
            different.setdefault(seed, {"at": code, "found": found, "wanted": wanted, "cells": own})
    return different, doubted
