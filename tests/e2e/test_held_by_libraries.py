"""What libraries hold where no value shows it: functions, databases and folders."""

import pytest

from harness import SEGFAULT

CONNECT = "import sqlite3, time; db = sqlite3.connect(':memory:')"
ASK = "db.execute('select f()').fetchone()[0]"
COUNTER = "def make(n=0):\n def f():\n  nonlocal n; n += 1; return n\n return f\nf = make()"
LIBRARY = """
import functools, os, pathlib, sqlite3

class Backend:
    def __init__(self):
        self.db = sqlite3.connect(":memory:")
        self.db.execute("create table t(n)")
    def __reduce__(self):
        return Backend, ()
    def insert(self, n):
        self.db.execute("insert into t values (?)", [n])
    def query(self):
        return self
    def delete(self):
        return self.db.execute("delete from t").rowcount
    def count(self):
        return len(self.db.execute("select * from t").fetchall())

def to_table(backend):
    backend.insert(0)
    return 1

def seed(n):
    global state
    state = n

class Store:
    def __init__(self, folder):
        self.folder, self.size = pathlib.Path(folder), 1
        self.folder.mkdir()
        self.resize(1)
    def resize(self, size):
        self.size = size
        (self.folder / "data").write_text("x" * size)
    def is_whole(self):
        return len((self.folder / "data").read_text()) == self.size

class Compiled:
    def __init__(self, function):
        functools.update_wrapper(self, function)
        self._cache = {}
    def __reduce__(self):
        return Compiled, (self.__wrapped__,)
    def __call__(self):
        return self._cache.setdefault(0, self.__wrapped__())
"""


@pytest.mark.parametrize(
    ("cells", "probes"),
    [
        (["k = 1", "db.create_function('f', 0, lambda: k)", "k = 3"], {ASK: "3"}),
        (
            ["seen = []", "def f(): seen.append(1)", "db.create_function('f', 0, f)", f"r = {ASK}"],
            {"seen": "[1]"},
        ),
        (["left = [1, 2]", "db.create_function('f', 0, left.pop)", f"r = {ASK}"], {"left": "[1]"}),
        (
            [COUNTER, "db.create_function('f', 0, f)", f"r = {ASK}; t = time.time()"],
            {"f()": "2", ASK: "3"},
        ),
        (
            [
                "seen = []\nclass Point: pass",
                "sqlite3.register_adapter(Point, lambda point: seen.append(1))",
                "r = db.execute('select ?', [Point()]).fetchall()",
            ],
            {"seen": "[1]"},
        ),
        (
            [
                "import json; seen = []",
                "def note(self): seen.append(1)",
                "json.JSONEncoder.note = note",
                "json.JSONEncoder().note()",
            ],
            {"seen": "[1]"},
        ),
    ],
)
def test_a_function_that_a_library_holds_is_tracked(start, cells, probes):
    kernel = start("--checkpoints=off").ok_all([CONNECT, *cells])
    kernel.crash()
    assert {probe: kernel.value(probe) for probe in probes} == probes


@pytest.mark.parametrize(
    "change",
    [
        "db.execute('pragma foreign_keys = on')",
        "db.create_function('f', 0, lambda: 1)",
        "backend.insert(1)",
        "odd.to_table(backend)",
        "backend.query().delete()",
        "odd.seed(2)",
    ],
)
def test_an_undo_stops_at_a_change_that_no_pickle_shows(start, library, change):
    setup = [CONNECT, "import odd; backend = odd.Backend(); backend.insert(1)", "kept = 1"]
    kernel = start(*library).ok_all([*setup, change, "backend.count()", "%redoubt undo"])
    assert kernel.value("kept, backend.count()") == "(1, 1)"


def test_a_wrapped_function_never_comes_back_as_a_copy(start, library):
    cells = ["import os, odd; k = 2", "@odd.Compiled\ndef f(): return k", "f()", "k = 3"]
    kernel = start("--checkpoints=off", *library).ok_all([*cells, "f(); os.listdir()"])
    kernel.await_saves()
    kernel.crash()
    assert kernel.value("f()") == "2"


def test_an_object_is_lost_if_a_fatal_cell_has_changed_its_folder(start, library):
    kernel = start(*library)
    kernel.ok("import odd; one, two = odd.Store('one'), odd.Store('two')")
    kernel.ok("two.resize(2)")
    kernel.ok("%redoubt undo")
    kernel.run(f"one.resize(3); open('two/note', 'w').close(); {SEGFAULT}")
    result = kernel.run("one.is_whole()")
    assert (result.ename, "a folder whose files" in result.evalue) == ("StateLost", True)
    assert kernel.value("two.is_whole(), two.size") == "(True, 1)"
