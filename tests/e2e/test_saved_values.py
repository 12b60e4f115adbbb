"""Values that are slow to make, or cannot be made again, come back from files."""

import pytest

from harness import doubts

pytestmark = pytest.mark.no_checkpoints


def saved_files(kernel):
    return list(kernel.state.glob("folders/*/journals/*/saved/*"))


def test_slow_and_unrepeatable_cells_are_not_run_again(fresh):
    fresh.ok(
        "import os, time, numpy as np\nclass Box:\n    def size(self): return len(self.held) + k"
    )
    fresh.ok("box = Box(); box.held = [time.time(), os.urandom(8)]; alias = box.held")
    fresh.ok("time.sleep(0.6); large = np.arange(1_000_000); get = lambda: k")
    expected = fresh.value("alias[:]")
    fresh.ok("k = 5")
    fresh.crash()
    result = fresh.run(
        "alias[:], alias is box.held, isinstance(box, Box), box.size(), get(), int(large[-1])"
    )
    assert result.value.replace("\n", "") == f"({expected}, True, True, 7, 5, 999999)"
    assert result.details["restored"] == ["saved", "replay"]
    assert set(result.details["replayed"]) - {1} == {5}  # the imports may have been slow too
    assert doubts(result) == {}
    fresh.ok("k = 6")
    assert fresh.value("get()") == "6"


def test_what_a_copy_would_get_wrong_is_replayed(fresh):
    fresh.ok(
        "import time, numpy as np; time.time(); whole = np.zeros(4); view = whole[1:]\n"
        "from random import random as draw, seed\n"
        "class Loud:\n    def __getstate__(self): print('pickled')\nloud = Loud()"
    )
    fresh.crash()
    result = fresh.run("view[0] = 1; seed(5); whole.tolist(), draw(), type(loud).__name__")
    assert result.value == "([0.0, 1.0, 0.0, 0.0], 0.6229016948897019, 'Loud')"
    assert result.stdout == ""


def test_a_damaged_or_missing_file_gives_way_to_a_replay(fresh):
    fresh.ok("import time; time.time(); a = 1")
    fresh.ok("time.time(); b = 2")
    first, second = saved_files(fresh)
    first.write_bytes(first.read_bytes()[:-3])
    second.unlink()
    fresh.crash()
    result = fresh.run("a, b")
    assert (result.value, result.details["replayed"], doubts(result)) == ("(1, 2)", [1, 2], {})


def test_the_oldest_make_room_within_the_limit(start):
    kernel = start("--save=1M")
    for number in range(6):
        kernel.ok(f"import os; v{number} = os.urandom(300_000)")
    assert 0 < sum(path.stat().st_size for path in saved_files(kernel)) <= 1 << 20
    kernel.crash()
    assert doubts(kernel.run("len(v0), len(v5)")) == {"lost": ["v0"]}


def test_a_password_and_what_comes_of_it_reach_no_file(fresh):
    fresh.answer("import getpass, os, time; word = getpass.getpass()", "swordfish")
    fresh.ok("time.time(); header = {'key': word}; os.environ['KEY'] = word")
    fresh.ok("time.time(); copy = [os.environ['KEY']]")
    fresh.ok("import uuid; plain = 'mack' + 'erel' + str(uuid.uuid4())")
    stored = b"".join(path.read_bytes() for path in fresh.state.rglob("*") if path.is_file())
    assert (b"swordfish" in stored, b"mackerel" in stored) == (False, True)
    fresh.crash()
    lost = doubts(fresh.ok("dir()"))["lost"]
    assert lost == ["copy", "header", "os.environ['KEY']", "word"]


def test_a_class_of_a_slow_cell_comes_back_with_its_instances(fresh):
    fresh.ok("import time; time.time()\nclass K:\n    z = 1\n    def a(self): return n\nk = K()")
    fresh.ok("n = 2")
    fresh.crash()
    result = fresh.run("k.a(), type(k) is K")
    assert (result.value, doubts(result)) == ("(2, True)", {})


def test_values_that_name_the_module_of_format_1_load(fresh):
    fresh.ok("import os; get = (lambda kept: lambda: kept)(os.urandom(8))")
    expected = fresh.value("get()")
    fresh.crash()
    (path,) = saved_files(fresh)
    now, then = b"redoubt_worker.saving.pickling", b"redoubt_worker.tracking.saving"
    assert now in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(now, then))
    result = fresh.run("get()")
    assert (result.value, "saved" in result.details["restored"]) == (expected, True)
