"""Two kernels and the user work on one project at random. A plain folder gets the same steps."""

import os
import random
import shutil
from pathlib import Path

import pytest

from folders import PRELUDE, beside, changes, contents, listed
from harness import SEGFAULT

HELPERS = """
def rewrite(version, keys, way):
    if way == 'folder':
        shutil.rmtree('table', ignore_errors=True)
    for path in list(Path('table').rglob('*.parquet')):
        path.unlink()
    for key in keys:
        os.makedirs(f'table/k={key}', exist_ok=True)
        Path(f'table/k={key}/{version}-0.parquet').write_text(version)

def scatter(version):
    os.makedirs('many', exist_ok=True)
    for number in range(40):
        Path(f'many/{number}.txt').write_text(version)
"""
NAMES = ["a.csv", "b.csv", "c.py", "d", "e"]
TURNS = 50


def draw_step(draw, tree, text):
    """A line of Python that is valid in a folder with these contents."""
    if draw.random() < 0.15:
        keys = draw.sample(range(4), 2)
        return f"rewrite('{text}', {keys}, '{draw.choice(['folder', 'files'])}')"
    if draw.random() < 0.05:
        return f"scatter('{text}')"
    plain = [path for path in tree if not path.startswith(("table", "many"))]
    folders = [".", *(path for path in plain if tree[path] is None and "/" not in path)]
    path = os.path.normpath(f"{draw.choice(folders)}/{draw.choice(NAMES)}")
    write, make = f"Path('{path}').write_text('{text}')", f"os.mkdir('{path}')"
    if path not in tree:
        others = [other for other in plain if not path.startswith(other + "/")]
        moves = [f"os.rename('{draw.choice(others)}', '{path}')"] if others else []
        return draw.choice([write if "." in path else make] * 3 + moves)
    if tree[path] is None:
        remove = f"shutil.rmtree('{path}')"
        return draw.choice([remove, f"{remove}; {make}", f"{remove}; {write}", "pass", "pass"])
    remove = f"os.remove('{path}')"
    return draw.choice([write, f"open('{path}', 'a').write('{text}')", remove, f"{remove}; {make}"])


class Game:
    def __init__(self, draw, kernels, model, monkeypatch):
        self.draw, self.kernels, self.model, self.monkeypatch = draw, kernels, model, monkeypatch
        self.real, self.scope = kernels[0].folder, {}
        # The user's own files, which only an apply may change.
        self.own = {}
        # The kernel that has acted last, and what the model was before each of its cells since.
        self.actor, self.past, self.future = None, [], []
        exec(PRELUDE + HELPERS, self.scope)

    def perform(self, code, folder):
        self.monkeypatch.chdir(folder)
        exec(code, self.scope)
        return code

    def take_steps(self, text):
        count = self.draw.randint(1, 4)
        steps = (draw_step(self.draw, contents(self.model), f"{text}s{n}") for n in range(count))
        return "\n".join(self.perform(step, self.model) for step in steps)

    def set_model(self, tree):
        shutil.rmtree(self.model)
        self.model.mkdir()
        for path, text in sorted(tree.items()):
            (self.model / path).mkdir() if text is None else (self.model / path).write_text(text)

    def forget(self, actor=None):
        self.actor, self.past, self.future = actor, [], []

    def cell(self, turn, dies=False):
        kernel = (
            self.actor
            if self.actor and self.draw.random() < 0.7
            else self.draw.choice(self.kernels)
        )
        if kernel is not self.actor:
            self.forget(kernel)
        before, code = contents(self.model), self.take_steps(f"cell{turn}")
        result = kernel.run(f"{code}\n{SEGFAULT}" if dies else f"turn = {turn}\n{code}")
        assert result.ename == ("InterpreterCrashed" if dies else None), result.traceback
        self.past.append((result.content["execution_count"], before))
        self.future = []
        return code

    def crash(self, turn):
        return self.cell(turn, dies=True)

    def undo(self, turn):
        index = self.draw.randrange(max(len(self.past) - 2, 0), len(self.past))
        count, tree = self.past[index]
        self.future.append((self.past, contents(self.model)))
        self.past = self.past[:index]
        self.set_model(tree)
        return self.actor.ok(f"%redoubt undo {count}").stderr

    def redo(self, turn):
        self.past, tree = self.future.pop()
        self.set_model(tree)
        return self.actor.ok("%redoubt redo").stderr

    def user(self, turn):
        before = contents(self.real)
        code = self.perform(self.take_steps(f"user{turn}"), self.real)
        now = contents(self.real)
        self.own = {p: t for p, t in now.items() if t and (p in self.own or before.get(p) != t)}
        self.forget()
        return code

    def apply(self, turn):
        listed(changes(self.kernels[0], "apply"))
        now = contents(self.real)
        assert now == contents(self.model)
        self.own = {path: now[path] for path in self.own if now.get(path)}
        self.forget()

    def discard(self, turn):
        listed(changes(self.kernels[0], "discard"))
        self.set_model(contents(self.real))
        self.forget()

    def play(self, turn):
        holds = listed(changes(self.kernels[0], "list"))
        moves = [self.cell] * 5 + [self.crash] + [self.undo] * 3 * bool(self.past)
        moves += [self.redo] * 3 * bool(self.future)
        moves += [self.apply, self.discard] if holds else [self.user] * 4
        move = self.draw.choice(moves)
        print(turn, holds, move.__name__, move(turn), sep="\n  ")

    def check(self):
        real = contents(self.real)
        assert {path: real.get(path) for path in self.own} == self.own
        assert len({text for path, text in real.items() if path.endswith(".parquet")}) <= 1
        for kernel in self.kernels:
            assert eval(kernel.ok("print(contents())").stdout) == contents(self.model)


@pytest.mark.parametrize("seed", range(int(os.environ.get("REDOUBT_FILE_SEEDS", "3"))))
def test_no_byte_of_the_users_is_lost_and_no_dataset_is_mixed(
    fresh, start, base, monkeypatch, seed
):
    kernels = [fresh, beside(start, fresh)]
    for kernel in kernels:
        kernel.ok(PRELUDE + HELPERS)
    Path(base, "model").mkdir()
    game = Game(random.Random(seed), kernels, base / "model", monkeypatch)
    for turn in range(TURNS):
        game.play(turn)
        game.check()
