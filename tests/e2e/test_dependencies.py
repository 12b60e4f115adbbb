"""What tracking sees, and that only what is needed comes back."""

import pytest

from harness import doubts
from pythons import make_venv

pytestmark = pytest.mark.no_checkpoints


@pytest.mark.parametrize(
    ("setup", "code", "reads", "writes"),
    [
        ("a = b = 1", "a = 2; c = a + b", ["b"], ["a", "c"]),
        ("a = [1]; b = a", "b.append(2)", ["a", "b"], ["a", "b"]),
        ("a = [[1]]; b = a[0]", "a.append(2)", ["a"], ["a"]),
        ("a = [1]", "len(a);", ["a"], []),
        ("a = 1\ndef f(): return a", "b = f()", ["a", "f"], ["b"]),
        ("a = 1", "def f(): return a", [], ["f"]),
        ("i = 1", "b = [i for i in (1, 2)]\nfor j in b: j + 1", [], ["b", "j"]),
        ("a = 1", "if a > 1: b = 2\ndel a", ["a"], ["a"]),
        ("a = 1", "%time b = a", ["a"], ["b"]),
        (
            "a = 1; import pandas as p; d = p.DataFrame({'v': [1]})",
            "d.query('v > @a');",
            ["a", "d"],
            [],
        ),
    ],
)
def test_a_reply_names_what_its_cell_read_and_wrote(kernel, setup, code, reads, writes):
    kernel.ok("%reset -f")
    kernel.ok(setup)
    details = kernel.ok(code).details
    assert (sorted(details["reads"]), sorted(details["writes"])) == (reads, writes)


def test_the_metadata_is_whole(kernel):
    assert kernel.ok("pass").details.keys() == {
        *("reads", "writes", "restored", "replayed", "healed", "lost", "changed", "unverified"),
        *("stale", "published", "held", "limit", "usage"),
    }


def test_names_come_back_one_by_one_around_newer_bindings(fresh):
    for code in ("a = 1; gone = 1", "b = a + gone", "c = b * 2", "d = b * 3"):
        fresh.ok(code)
    fresh.crash()
    assert fresh.ok("a = 'new'").details["replayed"] == []
    fresh.ok("del gone")
    result = fresh.run("c, a")
    assert (result.value, result.details["replayed"]) == ("(4, 'new')", [1, 2, 3])
    result = fresh.run("d, 'gone' in dir()")
    assert (result.value, result.details["replayed"]) == ("(6, False)", [4])


def test_hidden_state_comes_back_by_value_and_a_later_replay_leaves_it(fresh):
    fresh.ok("import os, random, warnings, numpy as np, matplotlib as mpl")
    fresh.ok("np.random.seed(); os.mkdir('sub'); os.chdir('sub'); os.environ['A'] = 'old'")
    fresh.ok("early = random.random(), np.random.rand(), os.environ['A']")
    expected = fresh.value("early")
    fresh.ok("os.environ['A'] = 'new'; mpl.rcParams['font.size'] = 7; np.set_printoptions(1)")
    fresh.ok("warnings.simplefilter('error'); random.seed(5)")
    fresh.crash()
    assert 5 not in fresh.ok("random.random()").details["replayed"]
    result = fresh.run("early")
    assert (result.value, result.details["restored"], doubts(result)) == (expected, ["replay"], {})
    probe = "os.getcwd()[-3:], os.environ['A'], mpl.rcParams['font.size'], str(np.ones(1) / 3)"
    assert fresh.value(probe) == "('sub', 'new', 7.0, '[0.3]')"
    assert fresh.value("random.random()") == "0.7417869892607294"
    assert fresh.run("warnings.warn('x')").ename == "UserWarning"


def test_what_cells_did_to_modules_comes_back_once_and_in_order(start, base):
    (base / "helper.py").write_text("SEEN = []\ndef note(x): SEEN.append(x); return len(SEEN)")
    kernel = start(cwd=base)
    kernel.ok("import helper, logging, math")
    kernel.ok("first = helper.note('a')")
    kernel.ok("helper.note('b'); math.answer = 42")
    kernel.ok("logging.getLogger('x').setLevel(5)")
    kernel.ok("%precision 2")
    kernel.crash()
    assert kernel.value("1 / 3") == "0.33"
    result = kernel.run("first, helper.SEEN, math.answer, logging.getLogger('x').level")
    assert (result.value, doubts(result)) == ("(1, ['a', 'b'], 42, 5)", {})


def test_a_part_of_a_value_too_large_to_follow_stays_tied_to_it(start):
    kernel = start("--save=off")
    kernel.ok("big = [[n] for n in range(400_000)]")
    kernel.ok("part = big[300_000]")
    kernel.ok("big[300_000].append('x')")
    kernel.crash()
    result = kernel.run("part, part is big[300_000]")
    assert (result.value, doubts(result)) == ("([300000, 'x'], True)", {})


def test_what_a_thread_changed_between_cells_comes_back(fresh):
    fresh.ok("import threading; box = []; go = threading.Event()")
    fresh.ok(
        "def work(): go.wait(); box.append(1)\nthreading.Thread(target=work, name='w').start()"
    )
    fresh.ok("go.set(); [t.join() for t in threading.enumerate() if t.name == 'w'];")
    fresh.crash()
    assert fresh.value("box") == "[1]"


def test_an_interrupted_restoring_keeps_what_is_alive(start):
    kernel = start("--save=off")
    kernel.ok("import time; time.sleep(2); slow = 1")
    kernel.crash()
    kernel.ok("import os; token = os.urandom(8)")
    token = kernel.value("token")
    request = kernel.submit("slow")
    kernel.await_text(request, "Restoring your variables")
    kernel.interrupt()
    assert kernel.collect(request).ename == "KeyboardInterrupt"
    assert kernel.value("token, slow") == f"({token}, 1)"


def test_tracebacks_and_the_last_exception_are_as_before(fresh):
    fresh.ok("import time; time.time()\ndef fail(): 1 / 0")
    before = fresh.run("fail()").traceback
    fresh.crash()
    assert "ZeroDivisionError" in fresh.ok("import sys; print(repr(sys.last_value))").stdout
    assert fresh.run("fail()").traceback.replace("[5]", "[2]") == before


# Cells, and then an expression that has to give the same after a crash.
INDIRECT = [
    ["%run script.py", "grow();", "count();", "items, count()"],
    ["def call():\n    import counter\n    return counter.count()", "call();", "call();", "call()"],
    ["d = pd.DataFrame({'a': [1]})", "s = d['a'] * 2", "s.index.name = 'id'", "d.index.name"],
    [
        "e = pd.DataFrame(); m = {}",
        "e.attrs['m'] = m",
        "m['u'] = 2",
        "e.kind = 'k'",
        "e.attrs, e.kind",
    ],
    ["def patch(): math.extra = 5", "patch()", "math.extra"],
    ["rec = np.zeros(1, [('x', int)])", "row = rec[0]", "row['x'] = 5", "rec.tolist()"],
    ["class N: v = 1", "n = N(); w = weakref.ref(n)", "w().v = 2", "n.v"],
    ["raw = bytearray(1); over = np.frombuffer(raw, 'u1'); time.time();", "over.fill(7) or raw"],
    ["MARK = object()", "table = {'v': MARK}; time.time();", "table['v'] is MARK"],
    ["__author__ = 'me'", "__author__"],
]


def test_what_changes_or_shares_indirectly_comes_back(start, base):
    count = "n = 0\ndef count():\n    global n\n    n += 1\n    return n\n"
    (base / "counter.py").write_text(count)
    (base / "script.py").write_text(count + "items = []\ndef grow(): items.append(1)")
    found = []
    for crash in (False, True):
        kernel = start(cwd=base)
        kernel.ok("import math, time, weakref, numpy as np, pandas as pd")
        for code in (code for cells in INDIRECT for code in cells[:-1]):
            kernel.ok(code)
        if crash:
            kernel.crash()
        found.append([kernel.value(f"[{cells[-1]}]") for cells in INDIRECT])
    assert found[1] == found[0]


def test_a_replayed_transaction_doubles_no_row(fresh):
    fresh.ok("import sqlite3; db = sqlite3.connect('a.db')")
    fresh.ok(
        "db.execute('create table if not exists t(a)')\n"
        "db.execute('insert into t values (1)'); db.commit()"
    )
    fresh.ok("db.execute('insert into t values (2)');")
    fresh.crash()
    assert doubts(fresh.run("db.commit()"))["lost"] == ["db"]
    assert fresh.value("sqlite3.connect('a.db').execute('select * from t').fetchall()") == "[(1,)]"


@pytest.mark.parametrize("code", ["x = 2; del x", "for x in [2]: pass\ndel x"])
def test_a_waiting_name_that_a_cell_binds_and_deletes_stays_deleted(fresh, code):
    fresh.ok("x = 1")
    fresh.crash()
    fresh.ok(code)
    assert fresh.run("x").ename == "NameError"


def test_the_names_of_one_cell_are_listed_in_the_same_order_whatever_the_hash_seed(fresh):
    names = [f"name_{letter}" for letter in "abcdefghij"]
    assert fresh.ok(f"{', '.join(reversed(names))} = range(10)").details["writes"] == names
    assert f"Names: {', '.join(names)}\n" in fresh.ok("%redoubt status").stdout


def test_a_file_in_a_folder_that_is_named_like_the_environment_counts_as_outside(start, base):
    python = make_venv(base / "env")
    kernel = start(python=python, cwd=base / "environs")
    (kernel.folder / "f.txt").write_text("first")
    kernel.ok(f"text = open({str(kernel.folder / 'f.txt')!r}).read()")
    (kernel.folder / "f.txt").write_text("second")
    kernel.crash()
    assert kernel.value("text") == "'first'"
