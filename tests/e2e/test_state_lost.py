"""A name that cannot be restored exactly is refused, and one that can is not."""

import os
import signal

import pytest

from harness import SEGFAULT, descendants, doubts, name_of, wait_until

pytestmark = pytest.mark.no_checkpoints


@pytest.fixture
def fresh(start):
    return start("--save=off")


def test_no_way_of_using_a_lost_name_takes_it_for_undefined(fresh):
    fresh.ok("import os, pandas as pd\ndef get(): return token")
    fresh.ok("token = os.urandom(8); round = os.urandom(8).hex")
    fresh.crash()
    uses = [
        "token",
        "get()",
        "round(2.5)",
        "try:\n    token\nexcept NameError:\n    pass",
        "eval('token')",
        "globals()['token']",
        "pd.DataFrame({'a': [1]}).query('a == @token')",
    ]
    for code in uses:
        result = fresh.run(code)
        assert result.ename == "StateLost", code
        assert "execution 2 (`token = os.urandom(8);" in result.evalue
        assert "redoubt_worker" not in result.traceback
    assert fresh.value("'token' in globals(), float(pd.Series([2.6]).round()[0])") == "(False, 3.0)"
    assert fresh.value("try:\n    token\nexcept StateLost:\n    caught = 1\ncaught") == "1"
    assert "Lost: round, token\n" in fresh.ok("%redoubt status").stdout
    assert "drew random numbers" in fresh.ok("%redoubt why token").stdout
    assert fresh.value("token = 5; del round\nget(), round(2.6)") == "(5, 3)"
    assert fresh.run("del token; token").ename == "NameError"


def test_a_name_stays_lost_across_deaths_and_so_does_nothing_else(fresh):
    fresh.ok("import os; token = os.urandom(8); kept = 1")
    for _ in range(2):
        fresh.crash()
        assert (fresh.run("token").ename, fresh.value("kept")) == ("StateLost", "1")
    assert fresh.run("%redoubt restore token").ename == "StateLost"


def test_what_is_made_from_a_lost_value_comes_back_only_by_its_fingerprint(fresh):
    fresh.ok("import os; token = os.urandom(8)")
    fresh.ok("size = len(token); copy = token[:]; stream = (n for n in token)")
    fresh.crash()
    result = fresh.ok("dir(); size")
    assert (result.value, doubts(result)) == ("8", {"lost": ["copy", "stream", "token"]})


NATIVE = "import ctypes; libc = ctypes.CDLL(None); raw = ctypes.create_string_buffer(8)\n"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("libc.getrandom(raw, 8, 0)", "drew random numbers"),
        ("libc.gettimeofday(raw := ctypes.create_string_buffer(16), None)", "read the clock"),
        ("fd = libc.open(b'a.txt', 0); libc.read(fd, raw, 8); libc.close(fd)", "a file that has"),
    ],
)
def test_what_c_code_takes_from_outside_is_seen(fresh, code, cause):
    (fresh.folder / "a.txt").write_text("first")
    fresh.ok("import ctypes")
    fresh.ok(f"{NATIVE}{code}\nstream = (n for n in raw.raw)")
    (fresh.folder / "a.txt").write_text("second")
    fresh.crash()
    assert cause in fresh.run("stream").evalue


def test_an_opaque_value_comes_back_while_its_file_is_unchanged(fresh):
    (fresh.folder / "a.txt").write_text("a\nb\nc\n")
    fresh.ok("lines = (line.strip() for line in open('a.txt'))")
    fresh.ok("next(lines)")
    fresh.crash()
    assert fresh.value("list(lines)") == "['b', 'c']"


def test_timing_and_logging_do_not_make_a_cell_unrepeatable(fresh):
    fresh.ok("%%time\nimport logging; logging.warning('x'); stream = (n for n in [1, 2])")
    fresh.crash()
    assert fresh.value("list(stream)") == "[1, 2]"


def test_the_first_draws_of_a_session_are_repeated(fresh):
    fresh.ok("import numpy.random as r, random\nstream = (n for n in [r.rand(), random.random()])")
    fresh.ok("import itertools; stream, twin = itertools.tee(stream)")
    expected = fresh.value("list(twin)")
    fresh.crash()
    assert fresh.value("list(stream)") == expected


def test_a_large_value_that_differs_in_one_byte_is_lost(fresh):
    (fresh.folder / "n.txt").write_text("1")
    fresh.ok("import numpy as np; big = np.zeros(10**8, 'u1'); big[77] = int(open('n.txt').read())")
    fresh.ok("same = np.zeros(10**8, 'u1'); same[77] = len(open('n.txt').read())")
    (fresh.folder / "n.txt").write_text("2")
    fresh.crash()
    result = fresh.ok("dir(); int(same[77])")
    assert (result.value, doubts(result)) == ("1", {"lost": ["big"]})


LIBRARY = """
import os
table = {}
def put(key, value): table[key] = value
def draw(key): table[key] = os.urandom(4)
class Note:
    def __getstate__(self): return {}
"""


def test_the_state_of_an_unknown_library_is_replayed_or_refused(start, library):
    kernel = start(*library)
    kernel.ok("import odd\ndef fill(n): return odd.put(n, n)")
    kernel.ok("one = fill(1)")
    kernel.crash()
    assert kernel.value("odd.table") == "{1: 1}"
    kernel.ok("two = odd.draw(2)")
    kernel.crash()
    for code in ("odd.table", "import odd as again", "fill(3)"):
        assert "the state of odd could not be restored" in kernel.run(code).evalue
    result = kernel.run("%redoubt restore --rerun odd\nsorted(odd.table)")
    assert (result.value, result.details["unverified"]) == ("[1, 2]", ["module odd"])


def test_a_saved_value_that_does_not_load_back_equal_is_replayed(start, library):
    kernel = start(*library)
    kernel.ok("import odd, time; time.sleep(0.6); note = odd.Note(); note.text = 'kept'")
    kernel.crash()
    result = kernel.run("note.text")
    assert (result.value, doubts(result)) == ("'kept'", {})


@pytest.mark.parametrize(
    ("extra", "probe", "expected"),
    [
        ("b = a[:2]", "b[0] = 7; int(a[0])", "7"),
        ("with open('a.txt', 'w') as f: f.write(str(a))", "f.closed, f.name", "(True, 'a.txt')"),
        ("fig, ax = plt.subplots(); ax.plot(a);", "len(ax.lines), ax.figure is fig", "(1, True)"),
    ],
)
def test_a_view_a_closed_file_or_a_figure_does_not_cost_the_slow_work(
    start, extra, probe, expected
):
    kernel = start()
    kernel.ok("import time, numpy as np, matplotlib.pyplot as plt")
    kernel.ok(f"time.sleep(0.6); a = np.arange(5)\n{extra}")
    kernel.crash()
    assert 2 not in kernel.ok("%redoubt restore").details["replayed"]
    assert kernel.value(probe) == expected


def test_a_kill_during_a_replay_does_not_lose_the_name(fresh):
    fresh.ok("import time; time.sleep(2); x = 42")
    fresh.crash()
    request = fresh.submit("x")
    fresh.await_text(request, "Restoring your variables")

    def find_sleeper():
        pids = [pid for pid in descendants(fresh.process.pid) if name_of(pid).startswith("python")]
        return [pid for pid in pids if "nanosleep" in open(f"/proc/{pid}/wchan").read()]

    os.kill(wait_until(find_sleeper, "the replay")[0], signal.SIGKILL)
    assert fresh.collect(request).value == "42"


def test_a_replay_writes_nothing_to_a_log_that_is_open(fresh):
    fresh.ok("import logging; logging.basicConfig(filename='log.txt', format='%(message)s')")
    fresh.ok("logging.warning('once'); x = 1")
    fresh.crash()
    fresh.ok("logging.warning('more')")
    assert fresh.value("x, open('log.txt').read()") == repr((1, "once\nmore\n"))


def test_a_handle_is_not_connected_to_a_file_that_has_had_its_writes(fresh):
    (fresh.folder / "n.dat").write_bytes(b"\1")
    fresh.ok("import mmap; f = open('n.dat', 'r+b'); m = mmap.mmap(f.fileno(), 0)")
    fresh.ok("m[0] += 1; m.flush()")
    fresh.crash()
    for code in ("m[0]", "%redoubt restore --rerun m", "f"):
        assert "an open file that is no longer as it was" in fresh.run(code).evalue
    assert fresh.value("open('n.dat', 'rb').read()") == repr(b"\2")


def test_many_names_that_share_a_list_come_back_together(fresh):
    fresh.ok("L = list(range(1000))\nfor i in range(5000): globals()[f'v{i}'] = [L]")
    assert fresh.ok("len(v7), len(L)").details["writes"] == []
    fresh.ok("L.append(1)")
    assert fresh.run(SEGFAULT).ename == "InterpreterCrashed"
    assert fresh.value("len(v4999[0]), v7[0] is L") == "(1001, True)"


@pytest.mark.parametrize("cache", ["cache", "lru_cache(4)"])
def test_a_cached_result_is_part_of_its_function(fresh, cache):
    fresh.ok(f"import functools, os\n@functools.{cache}\ndef draw(n): return os.urandom(n)")
    fresh.ok(f"@functools.{cache}\ndef square(n): return n * n")
    fresh.ok("print(draw(8), square(3))")
    fresh.crash()
    assert fresh.run("draw(8)").ename == "StateLost"
    assert fresh.value("square.cache_info().currsize") == "1"


def test_a_module_that_a_cell_has_made_is_a_value(fresh):
    fresh.ok("import types; settings = types.ModuleType('settings'); settings.rate = 1")
    fresh.ok("settings.rate = 2")
    fresh.crash()
    assert fresh.value("settings.rate") == "2"


@pytest.mark.parametrize("look", ["os.lstat('x').st_size", "os.readlink('link')"])
def test_a_look_at_a_file_that_follows_no_link_is_observed(fresh, look):
    fresh.ok("import os; open('x', 'w').write('1'); os.symlink('x', 'link')")
    fresh.ok(f"found = (each for each in [{look}])")
    fresh.ok("open('x', 'w').write('123'); os.remove('link'); os.symlink('y', 'link')")
    fresh.crash()
    assert fresh.run("next(found)").ename == "StateLost"


def test_an_addition_to_the_builtins_is_refused_too(fresh):
    fresh.ok("import builtins, os; builtins.token = os.urandom(8)")
    fresh.crash()
    assert fresh.run("token").ename == "StateLost"
    assert fresh.value("len('ab')") == "2"


def test_a_queue_stays_tied_to_its_thread_however_many_others_start(fresh):
    fresh.ok("import queue, threading; inbox, items = queue.Queue(), []")
    fresh.ok("def serve():\n    while True: items.append(inbox.get()); inbox.task_done()")
    fresh.ok("threading.Thread(target=serve, daemon=True).start()")
    for _ in range(25):
        fresh.ok("threading.Thread(target=threading.Event().wait, daemon=True).start()")
    fresh.ok("inbox.put(1); inbox.join()")
    fresh.crash()
    assert fresh.run("inbox").ename == "StateLost"


@pytest.mark.parametrize("cut", [0, 1, 2])
def test_an_own_module_is_not_restored_from_a_file_that_has_changed_since_its_import(fresh, cut):
    steps = ["import helper", "open('helper.py', 'w').write('def f(): return 2')", "helper.f()"]
    fresh.ok("open('helper.py', 'w').write('def f(): return 0')")
    for cell in (steps[:cut], steps[cut:]):
        fresh.ok("\n".join(cell))
    fresh.crash()
    assert fresh.run("helper.f()").ename == "StateLost"
