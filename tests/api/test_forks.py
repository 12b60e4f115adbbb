"""Forks, and adopting one."""

import asyncio
import contextlib

import pytest
from api_sessions import value

import redoubt
from harness import SEGFAULT
from harness import redoubt as command

FILES = "{p: open(p).read() for p in sorted(glob.glob('*.*') + glob.glob('/tmp/*.txt'))}"


@pytest.fixture
def start(policy):
    with contextlib.ExitStack() as stack:

        def start_session(code, forks, reseed=False, **more):
            parent = stack.enter_context(redoubt.Session(**policy | more))
            value(parent, code)
            return parent, *map(stack.enter_context, parent.fork(forks, reseed=reseed))

        yield start_session


def test_each_goes_its_own_way_and_outlives_its_parent(start, base):
    code = "import os; rows = [os.urandom(2)]; same = rows; open('/tmp/a.txt', 'w').write('0')"
    parent, left, right = start(code, 2)
    first = value(parent, "rows[0]")
    parent.close()
    value(left, "rows.append(1); open('/tmp/a.txt', 'w').write('1')")
    left.run(SEGFAULT)
    with left.fork()[0] as deeper:
        value(deeper, "rows.append(2)")
        left.pause()
        assert [
            value(each, "same, open('/tmp/a.txt').read()") for each in (left, right, deeper)
        ] == [
            f"([{first}, 1], '1')",
            f"([{first}], '0')",
            f"([{first}, 1, 2], '1')",
        ]
    left.close(), right.close()
    assert not list(base.glob("state/**/journals/*"))


@pytest.mark.parametrize("reseed", [False, True])
def test_generators_go_on_unless_they_are_reseeded(start, reseed):
    code = "import random, numpy as np; rng = np.random.default_rng(); own = random.Random()"
    sessions = start(code, 2, reseed)
    for draw in (
        "random.random()",
        "np.random.rand()",
        "rng.random()",
        "own.random()",
    ):
        assert len({value(each, draw) for each in sessions}) == (3 if reseed else 1)
    if reseed:  # which is what spawn() draws from
        assert len({value(each, "rng.bit_generator._seed_seq.entropy") for each in sessions}) == 3


def test_under_guarded_only_the_adopted_files_reach_the_real_folder(start, folder):
    def real():
        return {path.name: path.read_text() for path in folder.iterdir()}

    (folder / "mine.csv").write_text("mine")
    write = "import glob, os\ndef write(text, *paths):\n for p in paths: open(p, 'w').write(text)\n"
    parent, good, bad = start(write + "write('0', 'a.csv', 'b.csv', 'c.csv')", 2, files="guarded")
    value(good, "write('good', 'a.csv', 'new.csv', 'mine.csv', '/tmp/g.txt'); os.remove('b.csv')")
    value(bad, "write('bad', 'a.csv', 'bad.csv')")
    assert real() == {"mine.csv": "mine", "a.csv": "0", "b.csv": "0", "c.csv": "0"}
    wanted, others = value(good, FILES), value(bad, FILES)
    value(parent, "write('parent', 'a.csv', 'c.csv', 'later.py', '/tmp/p.txt')")
    assert (value(good, FILES), value(bad, FILES)) == (wanted, others)
    parent.adopt(good)
    assert value(parent, FILES) == wanted
    assert real() == {"mine.csv": "mine", "a.csv": "good", "c.csv": "0", "new.csv": "good"}
    assert value(bad, "open('a.csv').read(), open('b.csv').read()") == "('bad', '0')"


def test_adopting_overwrites_nothing_that_the_user_has_changed_meanwhile(start, folder):
    names = "edited.txt", "deleted.txt", "new.csv", "published.txt"
    for name in names[:2]:
        (folder / name).write_text("old")
    parent, fork = start("!echo 1 | tee published.txt > gone.txt", 1, files="guarded")
    value(fork, "!echo 2 | tee -a edited.txt > new.csv; rm deleted.txt")
    for name in names:
        (folder / name).write_text("mine")
    (folder / "gone.txt").unlink()
    parent.adopt(fork)
    applied = command("changes", "apply", cwd=folder)
    assert applied.returncode == 1
    assert {path.name: path.read_text() for path in folder.iterdir()} == dict.fromkeys(
        names, "mine"
    )
    assert (
        value(parent, "open('published.txt').read(), open('new.csv').read()") == "('mine', '2\\n')"
    )


def test_a_module_that_a_cell_has_written_and_the_inputs_go_along(start):
    parent, _ = start("%%writefile helper.py\ndef f(): return 2", 1)
    value(parent, "import helper")
    with parent.fork()[0] as fork:
        value(parent, "discarded = 1")
        assert value(fork, "(n := helper.f())") == "2"
        parent.adopt(fork)
    assert value(parent, "helper.f(), n, In[3]") == "(2, 2, '(n := helper.f())')"


def test_adopting_keeps_the_parents_snapshots_and_can_be_repeated(start):
    parent, fork = start("import os; rows = []; stream = iter(os.scandir('/'))", 1)
    value(parent, "rows.append('parent'); only = 1")
    snapshot = parent.snapshot()
    value(fork, "rows.append('undone')")
    fork.undo()
    token = value(fork, "rows.append(os.urandom(4)); rows[0]")
    parent.adopt(fork)
    assert value(parent, "rows, 'only' in dir()") == f"([{token}], False)"
    for number in range(2):
        with parent.fork()[0] as again:
            value(again, f"rows.append({number})")
            parent.adopt(again)
    parent.run(SEGFAULT)
    assert value(parent, "rows") == f"[{token}, 0, 1]"
    parent.undo()
    assert value(parent, "rows") == f"[{token}, 0]"
    parent.rollback(snapshot)
    assert value(parent, "rows, only") == "(['parent'], 1)"


def test_a_fork_has_its_parents_limits_and_sees_no_secret(start, folder):
    (folder / ".env").write_text("KEY=hunter2")
    parent, fork = start("n = 1", 1, memory="300M", timeout=2, files="guarded")
    assert fork.run("b = bytes([1]) * (400 << 20)").limit == "memory"
    assert fork.run("while True: pass", timeout=0.1).limit == "timeout"
    assert "hunter2" not in fork.run("!cat .env").stdout
    assert value(fork, "n") == value(parent, "n") == "1"


def test_what_cannot_be_forked_or_adopted_says_why(start, policy):
    parent, _ = start("n = 1", 1)
    for count in (0, 65, "2", True):
        with pytest.raises(ValueError, match="from 1 to 64"):
            parent.fork(count)
    with pytest.raises(TypeError, match="fork"):
        parent.adopt("name")
    with (
        redoubt.Session(**policy) as stranger,
        pytest.raises(redoubt.RedoubtError, match="no fork"),
    ):
        parent.adopt(stranger)
    with pytest.raises(redoubt.RedoubtError, match="--files rw"):
        start("n = 1", 1, files="rw")
    assert value(parent, "n") == "1"


def test_asyncio_has_the_same_calls(policy):
    async def search():
        async with redoubt.AsyncSession(**policy) as session:
            await session.run("n = 2")
            snapshot, forks = await session.snapshot(), await session.fork(2)
            await asyncio.gather(*(fork.run(f"n **= {i + 2}") for i, fork in enumerate(forks)))
            await session.adopt(forks[1])
            await asyncio.gather(session.pause(), *(fork.close() for fork in forks))
            adopted = await session.run("n")
            await session.rollback(snapshot)
            return adopted.value, (await session.run("n")).value

    assert asyncio.run(search()) == ("8", "2")
