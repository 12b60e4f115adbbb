"""Random sessions on real libraries, for comparing a kernel that keeps dying with plain IPython.

Importing the libraries takes seconds, so many sessions share a kernel and its deaths. Each has
names, tables and files of its own, and their cells are shuffled together.

A cell reads all its names before it changes anything, so one that raises StateLost has done
nothing. IPython runs afterwards, in a process of its own, and leaves out those cells too. A file is
opened once and only seen through that handle, since a closed file need not be taken back.
"""

import contextlib
import io
import json
import random
import re
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from harness import PATIENCE
from state_cases import UNDO, Refused

PRELUDE = [
    "import os, queue, sqlite3, threading\nfrom concurrent.futures import ThreadPoolExecutor",
    "import duckdb, h5py, numpy as np, pandas as pd, polars as pl, torch",
    "from sklearn.linear_model import SGDRegressor\n"
    "from sklearn.model_selection import train_test_split\n"
    "from sklearn.preprocessing import StandardScaler",
    "torch.manual_seed(0);",
    "def serve(inbox, items):\n"
    "    for item, reply in iter(inbox.get, None):\n"
    "        items.append(item)\n"
    "        reply.put(len(items))\n"
    "def ask(inbox, item):\n"
    "    reply = queue.Queue()\n"
    "    inbox.put((item, reply))\n"
    "    return reply.get(timeout=20)",
]


class Kit(NamedTuple):
    """Cells on one library. $name is a name of the session's own, and $N a number."""

    setup: list
    # Undo has to see by itself that these change a value.
    sure_changes: list
    # These may change nothing, or only what is inside a library.
    changes: list
    looks: list
    # One for each name.
    probes: list
    # No seed fixes these. Each gives a value whose repr shows it whole.
    draws: list


def duckdb_kit(con, connect):
    def on(cells):
        return [cell.replace("$con", con) for cell in cells]

    return Kit(
        setup=on(
            [
                *connect,
                "$con.execute('create table $table as select i k, i + $N n from range(4) r(i)');",
                "$rows = []",
                "$lookup = pd.DataFrame({'k': [1, 2], 'n': [$N, $N]})",
            ]
        ),
        sure_changes=on(["$rows.append($con.sql('select sum(n) from $table').fetchone())"]),
        changes=on(
            [
                "$con.execute('update $table set n = n + $N');",
                "$con.execute('insert into $table values ($N, $N)');",
                "$con.execute('insert into $table from $lookup');",
                "$con.sql('delete from $table where k = $N')",
                "$con.execute('checkpoint');",
                "$rows = $con.sql('from $table order by all').fetchall()",
            ]
        ),
        looks=on(["$con.sql('from $table').fetchall()", "$con.sql('from $table')"]),
        probes=on(["$con.sql('from $table order by all').fetchall()", "$rows"]),
        draws=on(["$con.sql('select random(), epoch_us(now())').fetchall()"]),
    )


def sqlite_kit(path, *pragmas):
    return Kit(
        setup=[
            f"$lite = sqlite3.connect({path!r})",
            *[f"$lite.execute('pragma {pragma}').fetchall();" for pragma in pragmas],
            "$lite.execute('create table t as select 1 k, $N n');",
            "$found = []",
        ],
        sure_changes=["$found.append($lite.execute('select sum(n) from t').fetchall())"],
        changes=[
            "with $lite: $lite.execute('update t set n = n + $N')",
            "with $lite: $lite.executemany('insert into t values (?, ?)', [($N, $N), ($N, $N)])",
            "$lite.execute('insert into t values ($N, $N)');",
            "$lite.commit()",
            "$lite.rollback()",
            "$found = $lite.execute('select * from t').fetchall()",
        ],
        looks=["$lite.execute('select * from t').fetchall()", "$lite.total_changes"],
        probes=["$lite.execute('select * from t').fetchall(), $lite.in_transaction", "$found"],
        draws=["$lite.execute('select random()').fetchall()"],
    )


PANDAS = Kit(
    setup=["$frame = pd.DataFrame({'k': [0, 1, 0], 'n': [$N, $N, $N]})", "$other = $frame.copy()"],
    sure_changes=["$frame['n'] += 1", "$other.loc[len($other)] = [$N, $N]"],
    changes=[
        "$other = $frame",
        "$other = $frame.groupby('k', as_index=False).sum()",
        "$frame = pd.concat([$frame, $other], ignore_index=True)",
        "$frame.sort_values(['n', 'k'], inplace=True, ignore_index=True)",
        "$frame = $frame.sample(frac=1, random_state=$N, ignore_index=True)",
        "$frame.source = 'lab $N'",
        "$other.attrs['unit'] = $N",
    ],
    looks=["$frame.head()", "$other.describe()", "$frame.groupby('k').n.sum()"],
    probes=[
        "$frame.to_dict('list'), getattr($frame, 'source', None)",
        "$other.to_dict('list'), $other.attrs",
        "$other is $frame",
    ],
    draws=["pd.Series(range(1000)).sample(5)", "pd.Timestamp.now()"],
)
POLARS = Kit(
    setup=[
        "$polar = pl.DataFrame({'k': [0, 1, 0], 'n': [$N, $N, $N]})",
        "$lazy = $polar.lazy()",
    ],
    sure_changes=["$polar[0, 'n'] += 1", "$polar = $polar.with_columns(pl.col('n') + 1)"],
    changes=[
        "$polar = $polar.group_by('k').agg(pl.col('n').sum()).sort('k')",
        "$polar.extend(pl.DataFrame({'k': [$N], 'n': [$N]}));",
        "$polar = $polar.sample(fraction=1, shuffle=True, seed=$N)",
        "$polar = $lazy.collect()",
        "$lazy = $polar.lazy().with_columns(pl.col('n') * $N)",
        "$lazy = $lazy.sort('n', 'k')",
    ],
    looks=["$polar.head()", "$polar.group_by('k').len()", "$lazy.collect()"],
    probes=["$polar.rows()", "$lazy.collect().rows()"],
    draws=["pl.Series(range(1000)).sample(5)", "pl.DataFrame({'n': range(1000)}).sample(5)"],
)
H5PY = Kit(
    setup=[
        "$store = h5py.File('$store.h5', 'a')",
        "$dataset = $store.require_dataset('d', (3,), 'i8')",
        "$array = np.arange(3)",
    ],
    sure_changes=["$array += 1"],
    changes=[
        "$dataset[:] += $N",
        "$dataset[:] = $dataset[:] + $array",
        "$store.attrs['n'] = $store.attrs.get('n', 0) + $N",
        "$store[f'more{len($store)}'] = $array",
        "$store.flush()",
        "$array = $dataset[:]",
    ],
    looks=["$dataset[:]", "list($store)"],
    probes=[
        "{key: item[:].tolist() for key, item in $store.items()}, dict($store.attrs)",
        "$dataset[:].tolist()",
        "$array.tolist()",
    ],
    draws=["np.random.default_rng().integers(1000, size=5)"],
)
SKLEARN = Kit(
    setup=[
        "$points = np.arange(8.0).reshape(4, 2) / 8",
        "$scaler = StandardScaler().fit($points)",
        "$regressor = SGDRegressor(random_state=$N).partial_fit($points, [0, 1, 2, $N])",
    ],
    sure_changes=[
        "$regressor.partial_fit($points, [$N, 1, 2, 3]);",
        "$scaler.partial_fit($points);",
    ],
    changes=[
        "$points = $scaler.transform($points).clip(-2, 2)",
        "$points[0] = $N / 8",
        "$regressor.set_params(alpha=$N / 100);",
        "$scaler = StandardScaler().fit($points + $N)",
    ],
    looks=["$regressor.predict($points)", "$scaler.transform($points)"],
    probes=[
        "$points.round(8).tolist()",
        "$scaler.mean_.round(8).tolist(), $scaler.n_samples_seen_",
        "$regressor.coef_.round(8).tolist(), $regressor.t_, $regressor.alpha",
    ],
    draws=["train_test_split(list(range(1000)), test_size=5)[1]"],
)
TORCH = Kit(
    setup=[
        "$tensor = torch.arange(3.0)",
        "$view = $tensor[1:]",
        "$model = torch.nn.Linear(3, 1)",
        "$sgd = torch.optim.SGD($model.parameters(), lr=0.01, momentum=0.5)",
    ],
    sure_changes=["$tensor += 1", "$view.add_(1);", "$model.bias.data.add_(1);"],
    changes=[
        "$tensor = $tensor + torch.rand(3)",
        "$tensor.uniform_();",
        "$view = $tensor[:2]",
        "$model($tensor).sum().backward()",
        "$model($tensor).sum().backward()",
        "$sgd.step()",
        "$sgd.zero_grad()",
        "torch.manual_seed($N);",
    ],
    looks=["$tensor.sum()", "$model($tensor)", "$model.state_dict()"],
    probes=[
        "$tensor.tolist()",
        "$view.tolist(), $view._base is $tensor",
        "[(each.data, each.grad) for each in $model.parameters()]",
        "$sgd.state_dict()['state'], $sgd.param_groups[0]['params'][0] is $model.weight",
    ],
    draws=["torch.rand(5, generator=torch.Generator().manual_seed(hash(os.urandom(8))))"],
)
THREADS = Kit(
    setup=[
        "$pool = ThreadPoolExecutor(2)",
        "$items = [$N]",
        "$future = $pool.submit(abs, $N); $future.result(20);",
        "$inbox = queue.Queue()",
        "threading.Thread(target=serve, args=($inbox, $items), daemon=True).start()",
    ],
    sure_changes=["$items.append($N)", "$pool.submit($items.append, $N).result(20)"],
    changes=[
        "$future = $pool.submit(sum, $items); $future.result(20);",
        "$items.extend($pool.map(abs, [$N, -$N], timeout=20))",
        "ask($inbox, $N);",
    ],
    looks=["$future.done()", "len($items)", "$inbox.qsize()"],
    probes=["$items", "$future.result(20)", "$pool.submit(abs, -1).result(20)", "ask($inbox, 0)"],
    draws=["$pool.submit(os.urandom, 8).result(20)"],
)
# A session takes two libraries, and one kit of each.
LIBRARIES = {
    "pandas": [PANDAS],
    "polars": [POLARS],
    "duckdb": [
        duckdb_kit("duckdb", []),
        duckdb_kit("$duck", ["$duck = duckdb.connect(config={'threads': 2})"]),
        duckdb_kit("$duck", ["$duck = duckdb.connect('$duck.duckdb', config={'threads': 2})"]),
    ],
    "sqlite": [
        sqlite_kit(":memory:"),
        sqlite_kit("$lite.db"),
        sqlite_kit("$lite.db", "journal_mode=wal"),
    ],
    "h5py": [H5PY],
    "sklearn": [SKLEARN],
    "torch": [TORCH],
    "threads": [THREADS],
}
# For a session that has both libraries.
BRIDGES = [
    ({"pandas", "polars"}, "$polar = pl.from_pandas($frame)"),
    ({"pandas", "polars"}, "$other = $polar.to_pandas()"),
    ({"pandas", "duckdb"}, "$lookup = $frame.copy()"),
    ({"pandas", "sqlite"}, "$other = pd.read_sql('select * from t', $lite)"),
    ({"polars", "duckdb"}, "$lookup = $polar.to_pandas()"),
    ({"polars", "sqlite"}, "$lite.executemany('insert into t values (?, ?)', $polar.rows());"),
    ({"polars", "threads"}, "$polar = $pool.submit($lazy.collect).result(20)"),
    ({"duckdb", "sqlite"}, "$found = $rows"),
    ({"h5py", "torch"}, "$tensor = torch.from_numpy($dataset[:]).float()"),
    ({"h5py", "sklearn"}, "$store.attrs['coef'] = $regressor.coef_"),
    ({"sklearn", "threads"}, "$pool.submit($scaler.partial_fit, $points).result(20);"),
    ({"torch", "threads"}, "$pool.submit($tensor.add_, $N).result(20);"),
]
NEW_DATABASES = [
    "doomed = sqlite3.connect('$doomed.db'); doomed.execute('create table t(x)')",
    "doomed = duckdb.connect('$doomed.duckdb'); doomed.execute('create table t(x int)')",
]


class Step(NamedTuple):
    """Of kind `cell`, `probe`, `draw`, `draw-probe`, `undone`, `crash`, `kill` or `pause`."""

    kind: str
    seed: int | None = None
    code: str = ""
    # The looks that follow a cell which is undone, or what a fatal cell does first.
    parts: tuple = ()


class Session:
    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        libraries = self.random.sample(sorted(LIBRARIES), 2)
        self.kits = [self.random.choice(LIBRARIES[library]) for library in libraries]
        bridges = [cell for needed, cell in BRIDGES if needed == set(libraries)]
        changes = self._all("sure_changes") + self._all("changes") + 2 * bridges
        cells = self.random.choices(changes, k=self.random.randint(5, 9))
        self.setup = [self._step("cell", code) for code in self._all("setup")]
        self.steps = [self._step("cell", code) for code in cells]
        self.probes = [self._step("probe", f"print({code})") for code in self._all("probes")]
        if self.random.random() < 0.5:
            self._add_draw()

    def _all(self, part):
        return [code for kit in self.kits for code in getattr(kit, part)]

    def _fill(self, template):
        code = re.sub(r"\$N", lambda _: str(self.random.randint(1, 9)), template)
        return re.sub(r"\$([a-z]+)", rf"\1_{self.seed}", code)

    def _step(self, kind, template, parts=()):
        return Step(kind, self.seed, self._fill(template), parts)

    def _add_draw(self):
        draw = self._step("draw", f"$drawn = {self.random.choice(self._all('draws'))}")
        self.steps.insert(self.random.randrange(len(self.steps)), draw)
        self.probes.append(self._step("draw-probe", "print(repr($drawn))"))

    def make_undone(self, number):
        if self.random.random() < 0.5:
            change = self.random.choice(self._all("sure_changes"))
        else:
            change = f"{self.random.choice(self._all('changes'))}\n$detour = {number}"
        looks = self.random.choices(self._all("looks"), k=self.random.randint(0, 2))
        return self._step("undone", change, tuple(self._step("cell", look) for look in looks))

    def make_fatal_change(self):
        changes = self._all("sure_changes") + self._all("changes") + NEW_DATABASES
        return self._step("cell", self.random.choice(changes))


def ignoring_errors(step):
    return f"try:\n    {step.code}\nexcept BaseException:\n    pass"


def interleave(shuffler, queues):
    turns = [turn for steps in queues for turn in [iter(steps)] * len(steps)]
    shuffler.shuffle(turns)
    return [next(turn) for turn in turns]


def make_script(seeds, deaths, undos):
    """The last of the `deaths` comes just before the probes, and the rest anywhere."""
    shuffler = random.Random(seeds[0])
    sessions = [Session(seed) for seed in seeds]

    def die(kind):
        victims = shuffler.sample(sessions, shuffler.choice([0, 1, len(sessions) // 3]))
        changes = tuple(victim.make_fatal_change() for victim in victims)
        return [Step("pause")] * shuffler.randint(0, 1) + [Step(kind, parts=changes)]

    for number in range(undos):
        session = shuffler.choice(sessions)
        place = shuffler.randint(0, len(session.steps))
        session.steps.insert(place, session.make_undone(number))
    steps = interleave(shuffler, [session.setup + session.steps for session in sessions])
    for kind in deaths[:-1]:
        place = shuffler.randrange(len(steps) // 3, len(steps))
        steps[place:place] = die(kind)
    probes = [probe for session in sessions for probe in session.probes]
    shuffler.shuffle(probes)
    return [*(Step("cell", None, code) for code in PRELUDE), *steps, *die(deaths[-1]), *probes]


@dataclass
class Report:
    names: int = 0
    refused_names: int = 0
    cells: int = 0
    refused_cells: int = 0
    # The first of each session, with its cells.
    differences: list = field(default_factory=list)

    def __str__(self):
        return (
            f"{self.names} names compared, {self.refused_names / self.names:.1%} refused; "
            f"{self.cells} cells, {self.refused_cells / self.cells:.1%} refused; "
            f"{len(self.differences)} sessions differ"
        )


class Comparison:
    def __init__(self, notebook, report):
        self.notebook, self.report = notebook, report
        self.log = []  # (seed, text), for reproducing a difference
        self.counted = []  # (step, outcome), for IPython
        self.draws = {}
        self.differences = {}

    def _run(self, step):
        """The error's name and what it printed, or None if it was refused."""
        result = self.notebook.kernel.run(step.code)
        note = f"  # {result.ename}: {result.evalue!s:.200}" if result.ename else ""
        self.log.append((step.seed, step.code + note))
        refused = result.ename == "StateLost"
        if step.kind.endswith("probe"):
            self.report.names += 1
            self.report.refused_names += refused
        else:
            self.report.cells += 1
            self.report.refused_cells += refused
        return None if refused else [result.ename, result.stdout]

    def _differ(self, step, found, wanted):
        if found != wanted:
            text = f"{step.code}\n  found:  {found}\n  wanted: {wanted}"
            self.differences.setdefault(step.seed, text)

    def _undo(self, step):
        outcome = self._run(step)
        if outcome and outcome[0]:
            self.counted.append((step, outcome))  # it failed, so there is nothing to undo
        elif outcome:
            for look in step.parts:
                self._run(look)
            result = self.notebook.run(UNDO)
            self.log.append((None, f"{UNDO}  # for session {step.seed}: {result.stdout.strip()}"))

    def _die(self, step):
        die = getattr(self.notebook, step.kind)
        try:
            die("\n".join(map(ignoring_errors, step.parts)))
            self.log += [(part.seed, f"# in the fatal cell: {part.code}") for part in step.parts]
        except Refused:
            die()
        self.log.append((None, f"# {step.kind}"))

    def _draw(self, step):
        """IPython would draw another value, so the one to keep is that which it has at first."""
        outcome = self._run(step)
        if outcome and outcome[0] is None:
            self.draws[step.seed] = self._run(step._replace(code=f"print(repr(drawn_{step.seed}))"))

    def play(self, step):
        match step.kind:
            case "cell" | "probe":
                if outcome := self._run(step):
                    self.counted.append((step, outcome))
            case "draw":
                self._draw(step)
            case "draw-probe":
                if self.draws.get(step.seed) and (outcome := self._run(step)):
                    self._differ(step, outcome, self.draws[step.seed])
            case "undone":
                self._undo(step)
            case "crash" | "kill":
                self._die(step)
            case "pause":
                time.sleep(0.5)  # as a user's, in which an idle kernel takes a checkpoint
                self.log.append((None, "# a pause of 0.5 s"))

    def check(self, folder):
        expected = run_on_ipython(folder, [step.code for step, _ in self.counted])
        for (step, found), wanted in zip(self.counted, expected, strict=True):
            self._differ(step, found, wanted)
        whole = folder / "all-cells.txt"
        whole.write_text("\n# %%\n".join(text for _, text in self.log))
        for seed, difference in self.differences.items():
            cells = [text for owner, text in self.log[len(PRELUDE) :] if owner in (seed, None)]
            heading = f"Session {seed} differs at {difference}\nIts cells, out of {whole}:"
            self.report.differences.append("\n".join([heading, *cells]))


def compare(notebook, script, report):
    comparison = Comparison(notebook, report)
    for step in script:
        try:
            comparison.play(step)
        except BaseException:
            print(*(text for _, text in comparison.log), f"It stopped at {step}", sep="\n")
            raise
    notebook.kernel.stop()
    comparison.check(notebook.folder.with_name("ipython"))


def run_on_ipython(folder, cells):
    folder.mkdir()
    (folder / "cells.json").write_text(json.dumps(cells))
    subprocess.run([sys.executable, __file__], cwd=folder, check=True, timeout=5 * PATIENCE)
    return json.loads((folder / "outcomes.json").read_text())


def main():
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.showtraceback = lambda *arguments, **options: None
    shell.displayhook.write_output_prompt = lambda: None
    shell.displayhook.write_format_data = lambda *arguments: None
    outcomes = []
    for code in json.loads(Path("cells.json").read_text()):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            result = shell.run_cell(code, store_history=True)
        error = result.error_in_exec or result.error_before_exec
        outcomes.append([type(error).__name__ if error else None, printed.getvalue()])
    Path("outcomes.json").write_text(json.dumps(outcomes))


if __name__ == "__main__":
    main()
