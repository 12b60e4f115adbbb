"""The snippets of a long map start from one template, and cannot tell."""

import ast
import asyncio
import os

import pytest

import redoubt
from harness import SEGFAULT, descendants

IS_COPY = "'/run/redoubt/dump' in open('/proc/self/maps').read()"


@pytest.fixture
def run(policy):
    def run_all(snippets, **more):
        return redoubt.Session.map(snippets, parallel=1, progress=False, **policy | more)

    return run_all


def values_of(results):
    assert [result.error for result in results] == [None] * len(results)
    return [ast.literal_eval(result.value) for result in results]


def test_nothing_passes_from_one_snippet_to_the_next(run, base):
    leave = (
        "import builtins, json, os; builtins.mark = json.mark = os.environ['MARK'] = '1'\n"
        "for path in ('/tmp/mark', '/dev/shm/mark', os.path.expanduser('~/mark'), 'mark'):\n"
        "    open(path, 'x').close()\n"
    )
    look = (
        "import builtins, json, os\n"
        "found = hasattr(builtins, 'mark'), hasattr(json, 'mark'), 'MARK' in os.environ\n"
    )
    results = run([f"{look}{leave}{IS_COPY}, found"] * 3)
    assert values_of(results) == [(True, (False, False, False))] * 3
    assert (os.listdir(), descendants(os.getpid())) == ([], [])
    assert not list((base / "state/redoubt/sessions").iterdir())


def test_a_copy_has_the_walls_and_the_surroundings_of_a_fresh_sandbox(run, folder):
    (folder / ".env").write_text("KEY=1")
    look = """
import os, re, resource, sys
read = lambda path: open(path).read()
(
    re.findall(r"(?m)^(?:Cap|NoNewPrivs|Seccomp|Uid|Sig[BIC]|Umask).*", read("/proc/self/status")),
    re.findall(r"(\\w+):", read("/proc/net/dev")),
    [sorted(os.listdir(path)) for path in ("/proc/self/fd", ".", "/tmp", os.environ["HOME"])],
    resource.getrlimit(resource.RLIMIT_FSIZE), sorted(os.environ), sys.path, sorted(globals()),
)
"""
    assert values_of(run([look] * 2)) == values_of(run([look])) * 2


def test_each_has_its_own_limits_and_a_death_costs_only_that_one(run):
    snippets = ["b'x' * (400 << 20)", "print('begun')\nwhile True: pass", SEGFAULT, IS_COPY]
    results = run(snippets, memory="300M", timeout="2s")
    assert [result.limit for result in results] == ["memory", "timeout", None, None]
    assert (results[1].stdout, results[2].error.name) == ("begun\n", "InterpreterCrashed")
    assert results[3].value == "True"


@pytest.mark.parametrize(
    ("code", "draw", "is_copy"),
    [
        ("import random, gc; gc.freeze()", "random.random()", True),
        ("import numpy.random", "numpy.random.randn()", True),
        ("import ssl", "ssl.RAND_bytes(8)", True),
        ("import sqlite3", "sqlite3.connect('').execute('select random()').fetchone()", True),
        ("import numpy; numpy.random.randn()", "numpy.random.randn()", False),
        ("import numpy; own = numpy.random.default_rng()", "own.random()", False),
        ("import random; drawn = random.random()", "drawn", False),
        ("import uuid; drawn = uuid.uuid4().int", "drawn", False),
        (
            "import sqlite3; ask = sqlite3.connect(':memory:').execute; ask('select random()')",
            "ask('select random()').fetchone()",
            False,
        ),
    ],
)
def test_no_two_draw_the_same(run, folder, code, draw, is_copy):
    (folder / "dice.py").write_text(code)
    first, second = values_of(run([f"from dice import *; {IS_COPY}, {draw}"] * 2, preload=["dice"]))
    assert (first[0], first[1] != second[1]) == (is_copy, True)


@pytest.mark.parametrize(
    ("code", "draw"),
    [
        ("import random; random.seed(1)", "random.random()"),
        ("import numpy; own = numpy.random.default_rng(1)", "own.random()"),
        ("from numpy.random import *; set_state(RandomState(1).get_state())", "rand()"),
    ],
)
def test_a_generator_that_a_module_has_seeded_keeps_its_seed(run, folder, code, draw):
    (folder / "dice.py").write_text(code)
    snippet = f"from dice import *; {draw}"
    assert values_of(run([snippet] * 2, preload=["dice"])) == values_of(run([snippet])) * 2


@pytest.mark.parametrize(
    ("code", "check", "is_copy"),
    [
        ("open('/tmp/made', 'w').write('1')", "open('/tmp/made').read() == '1'", True),
        ("open('made', 'w').write('1')", "open('made').read() == '1'", False),
        ("log = open('/tmp/log', 'w')", "setup.log.write('1') == 1", False),
        (
            "import subprocess; child = subprocess.Popen(['sleep', '30'])",
            "setup.child.poll() is None",
            False,
        ),
        (
            "import concurrent.futures as f; pool = f.ThreadPoolExecutor(1)\n"
            "pool.submit(int).result()",
            "setup.pool.submit(bool, 1).result()",
            True,
        ),
    ],
)
def test_each_finds_what_a_preloaded_module_has_set_up(run, folder, code, check, is_copy):
    (folder / "setup.py").write_text(code)
    snippet = f"import sys; setup = sys.modules['setup']; {check}, {IS_COPY}"
    assert values_of(run([snippet] * 2, preload=["setup"])) == [(True, is_copy)] * 2


@pytest.mark.parametrize("count", [1, 3])
def test_a_module_that_cannot_be_preloaded_is_named(run, count):
    errors = [result.error for result in run(["1"] * count, preload=["absent"])]
    assert [error.name for error in errors] == ["StartError"] * count
    assert all("cannot preload absent: ModuleNotFoundError" in error.message for error in errors)
    with pytest.raises(redoubt.StartError, match="not the name of one module"):
        run(["1"], preload=["a, b"])


def test_results_are_those_of_a_session(run, policy):
    snippets = [
        "import sys; print('é' * 100_000); print('e', file=sys.stderr); x = [1]; x",
        "from IPython.display import HTML; display(HTML('<script>1</script>')); HTML('<b>1</b>')",
        "def f(): 1 / 0\nf()",
        "input()",
        "!echo shell; exit 3",
        "len?",
        "%history -g history\nget_ipython().history_manager.session_number",
        "",
    ]

    def describe(result):
        return result.outputs, result.error, result.exit_code, result.state.writes

    expected = []
    for code in snippets:
        with redoubt.Session(**policy) as session:
            expected.append(describe(session.run(code)))
    assert list(map(describe, run(snippets))) == expected


def test_guarded_snippets_publish_their_results(run, folder):
    snippets = [f"kept = open('{n}.csv', 'w'); kept.write('{n}'); {IS_COPY}" for n in range(3)]
    assert values_of(run(snippets, files="guarded")) == [True] * 3
    assert [(folder / f"{n}.csv").read_text() for n in range(3)] == ["0", "1", "2"]


def test_a_cancelled_map_leaves_nothing(policy, base, folder):
    async def cancel():
        code = "import time; open('begun', 'w').close(); time.sleep(60)"
        mapping = redoubt.AsyncSession.map([code] * 9, parallel=2, files="rw", **policy)
        task = asyncio.ensure_future(mapping)
        while not (folder / "begun").exists() and not task.done():
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel())
    assert descendants(os.getpid()) == []
    assert not list((base / "state/redoubt/sessions").iterdir())


def test_a_preloaded_library_that_draws_a_seed_is_not_replayed(policy, base):
    (base / "site-packages").mkdir()
    (base / "site-packages/lottery.py").write_text(
        "import random\n_own = random.Random()\ndef draws(): return iter([_own.random()].pop, 0)"
    )
    given = {"mount": [str(base / "site-packages")], "checkpoints": "off", "preload": ["lottery"]}
    given["env"] = [*policy["env"], f"PYTHONPATH={base / 'site-packages'}"]
    with redoubt.Session(**policy | given) as session:
        assert session.run("import lottery").ok
        assert session.run("drawn = (n for n in lottery.draws())").ok
        session.run(SEGFAULT)
        assert session.run("next(drawn)").error.name == "StateLost"
