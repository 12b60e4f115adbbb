"""Each leaf of a tree of snapshots and forks is as plain IPython makes it by that leaf's cells.

REDOUBT_TREES sets how many are tried.
"""

import json
import os
import random
import subprocess
import sys

import pytest

import redoubt
from harness import PATIENCE, SEGFAULT

TREES = int(os.environ.get("REDOUBT_TREES", "4"))
STEPS = 30
NAMES = "abcd"
PATHS = ["one.csv", "two.py", "sub/three.txt", "{TMP}/four", "{TMP}/sub/five"]
FIRST = """
import os, random, shutil, sqlite3
random.seed(0)
a, b, c, d = [], [], [], []
stream = (n * n for n in range(1000))
con = sqlite3.connect(':memory:'); con.execute('create table t(n)')
def write(path, mode, text):
    os.makedirs(os.path.dirname(path) or '.', exist_ok=True)
    with open(path, mode) as file: file.write(text)
def read(path):
    return open(path).read() if os.path.exists(path) else None
"""
CELLS = [
    "{x}.append({n})",
    "{x} = {y}",
    "{x} = {y} + [{n}]",
    "{x}.append(random.random())",
    "{x}.append(next(stream))",
    "{x}.append(read(f'{path}'))",
    "{x}.append(os.environ.get('V')); os.environ['V'] = '{n}'",
    "con.execute('insert into t values (?)', [len({x})]); con.commit()",
    "write(f'{path}', 'w', str({x}))",
    "write(f'{path}', 'a', '{n}')",
    "if os.path.exists(f'{path}'): os.remove(f'{path}')",
    "shutil.rmtree(os.path.dirname(f'{path}') + '/sub' if {n} % 2 else 'sub', ignore_errors=True)",
]
QUESTIONS = [
    *NAMES,
    "a is b, b is c, c is d, a is d",
    "next(stream)",
    "random.random(), os.environ.get('V')",
    "con.execute('select * from t').fetchall()",
    *(f"read(f'{path}')" for path in PATHS),
]
REFERENCE = """
import json, os, sys, tempfile
from IPython import InteractiveShell
shell, answers = InteractiveShell(), []
for cells, questions in json.load(sys.stdin):
    shell.reset(), os.environ.pop('V', None), os.chdir(tempfile.mkdtemp(dir=sys.argv[1]))
    shell.user_ns['TMP'] = tempfile.mkdtemp(dir=sys.argv[1])
    for cell in cells:
        shell.run_cell(cell + ';', silent=True).raise_error()
    answers.append([repr(shell.ev(each)) for each in questions])
print(json.dumps(answers))
"""


class Branch:
    def __init__(self, session, cells):
        self.session, self.cells, self.snapshots = session, list(cells), {}


def make_cell(rng):
    parts = {"x": rng.choice(NAMES), "y": rng.choice(NAMES), "path": rng.choice(PATHS)}
    return rng.choice(CELLS).format(n=rng.randrange(100), **parts)


def take_step(rng, branches):
    """Returns False if a cell was refused, and so may have run in part."""
    branch, draw = rng.choice(branches), rng.random()
    session = branch.session
    if draw < 0.55:
        branch.cells.append(make_cell(rng))
        error = session.run(branch.cells[-1]).error
        assert not error or error.name == "StateLost", branch.cells
        return not error
    if draw < 0.68:
        branch.snapshots[session.snapshot()] = list(branch.cells)
    elif draw < 0.82 and branch.snapshots:
        snapshot = rng.choice(list(branch.snapshots))
        session.rollback(snapshot)
        branch.cells = list(branch.snapshots[snapshot])
    elif 0.82 <= draw < 0.87 and len(branches) < 4:
        branches.append(Branch(session.fork()[0], branch.cells))
    elif 0.87 <= draw < 0.92 and (other := rng.choice(branches)) is not branch:
        session.adopt(other.session)
        branch.cells = list(other.cells)
    elif 0.92 <= draw < 0.96:
        session.pause()
    elif draw >= 0.96:
        assert session.run(SEGFAULT).error.name == "InterpreterCrashed"
    return True


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(TREES))
def test_each_leaf_is_right_or_refused(policy, base, seed):
    rng = random.Random(seed)
    files = ("scratch", "none", "guarded")[seed % 3]
    branches = [Branch(redoubt.Session(files=files, timeout=PATIENCE, **policy), [FIRST + "0"])]
    try:
        assert branches[0].session.run("TMP = '/tmp/own'\n" + FIRST).ok
        # Under guarded, a fork sees what its parent publishes later, as any other new real file.
        if files == "guarded":
            branches[0].cells.append("write('one.csv', 'w', ''); write('sub/three.txt', 'w', '')")
            assert branches[0].session.run(branches[0].cells[-1]).ok
        assert all(take_step(rng, branches) for _ in range(STEPS))
        found = [[b.session.run(f"print(repr(({q})))") for q in QUESTIONS] for b in branches]
    finally:
        for branch in branches:
            branch.session.close()
    paths = json.dumps([(branch.cells, QUESTIONS) for branch in branches])
    printed = subprocess.check_output(
        [sys.executable, "-c", REFERENCE, base], input=paths, text=True
    )
    for branch, results, answers in zip(branches, found, json.loads(printed), strict=True):
        got = [each.error.name if each.error else each.stdout.strip() for each in results]
        assert got == answers, branch.cells
