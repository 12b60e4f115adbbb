"""`%redoubt undo` and --on-error rollback, with and without checkpoints."""

import pytest

from harness import doubts

UNDO = "%redoubt undo"


@pytest.fixture(params=["auto", "off"])
def ways(request):
    return f"--checkpoints={request.param}"


def test_undo_goes_back_a_cell_at_a_time_past_those_that_only_look(start, ways):
    kernel = start(ways)
    kernel.ok("import os, random; a = b = [1]; old = 0; random.seed(1)")
    for number in range(2, 9):
        kernel.ok(
            f"a.append({number}); os.listdir(); random.random(); os.environ['N'] = '{number}'"
        )
    kernel.ok("new = 1; del old; b = None")
    assert "before execution 9, which had changed b, old, new" in kernel.ok(UNDO).stdout
    assert kernel.value("a is b, old, 'new' in dir(), os.environ['N']") == "(True, 0, False, '8')"
    for length in range(7, 0, -1):
        kernel.ok(UNDO)
        result = kernel.run("len(a), a is b")
        assert (result.value, doubts(result)) == (f"({length}, True)", {})
    assert kernel.value("random.random(), os.getenv('N')") == "(0.13436424411240122, None)"
    kernel.ok(f"{UNDO}\n{UNDO}")
    assert kernel.run("a").ename == "NameError"
    assert "no cell left to undo" in kernel.run(UNDO).stderr


def test_undo_leaves_the_files_of_a_real_folder_and_says_so(start, ways):
    kernel = start(ways, "--files=rw")
    kernel.ok("text = 'kept'; open('out.txt', 'w').write(text)")
    assert "files or on the network stays" in kernel.ok(UNDO).stdout
    assert kernel.value("open('out.txt').read()") == "'kept'"


def test_undo_takes_back_a_librarys_setting(start, ways):
    kernel = start(ways)
    kernel.ok("import json; kept = 1")
    kernel.ok("json.dumps = None")
    kernel.ok(UNDO)
    assert kernel.value("json.dumps(kept)") == "'1'"


def test_without_checkpoints_what_the_cell_left_alone_stays_alive(start):
    kernel = start("--checkpoints=off", "--save=off")
    kernel.ok("import os; stream = iter(os.urandom(9)); address = id(stream)")
    kernel.ok("other = 1")
    kernel.ok(UNDO)
    result = kernel.run("id(stream) == address")
    assert (result.value, result.details["restored"]) == ("True", [])


def test_a_failed_cell_is_rolled_back_and_keeps_its_error(start, ways):
    kernel = start(ways, "--on-error=rollback")
    kernel.ok("data = [1]")
    failed = kernel.run("data.append(2); extra = 1; 1 / 0")
    assert (failed.ename, failed.details["writes"]) == ("ZeroDivisionError", [])
    assert "Rolled back" in failed.stderr
    assert kernel.value("data, 'extra' in dir()") == "([1], False)"
    assert "Rolled back" not in kernel.run("data[5]").stderr
    timed_out = kernel.run("data.clear()\nwhile True: pass", {"redoubt": {"timeout": 0.5}})
    assert "as they were before it ran" in timed_out.evalue
    assert kernel.value("data") == "[1]"


def test_the_journal_agrees_with_undo_and_rollback(start, base):
    flags = "--session=s", "--on-error=rollback"
    state = {"cwd": base / "work", "env": {"XDG_STATE_HOME": str(base / "state")}}
    first = start(*flags, **state)
    for code in (
        "a = [1]",
        "a.append(2)",
        "a.append(3)",
        UNDO,
        "a.append(4); 1 / 0",
        "a.append(5)",
    ):
        first.run(code)
    first.kill()
    second = start(*flags, **state)
    result = second.run("a")
    assert (result.value, result.details["replayed"]) == ("[1, 2, 5]", [1, 2, 6])
    assert "[3] a.append(3)  (undone" in second.ok("%redoubt history").stdout
    second.ok(UNDO)
    assert second.value("a") == "[1, 2]"


def test_undo_goes_back_to_a_count(start, ways):
    kernel = start(ways)
    for code in ("import numpy as np; a = np.ones(10**8, 'u1')", "a[0] = 5", "a[1] = 6", UNDO):
        result = kernel.ok(code)
    assert "execution 3, which had changed a" in result.stdout
    kernel.ok("a.sum(); b = 1")
    assert "execution 2, which with the later ones had changed" in kernel.ok(f"{UNDO} 2").stdout
    assert kernel.value("int(a[0]), 'b' in dir()") == "(1, False)"
    assert "undone already" in kernel.run(f"{UNDO} 2").stderr
    for wrong in ("99", "two", "-1", "4294967298"):
        assert "takes the count" in kernel.run(f"{UNDO} {wrong}").stderr


def test_a_file_that_was_open_goes_back_with_the_variables(start):
    kernel = start("--on-error=rollback")
    kernel.ok("f = open('rows.txt', 'w'); f.write('head ')")
    kernel.run("print('row', end=' ', file=f, flush=True); 1 / 0")
    assert doubts(kernel.ok("f.write('end'); f.close()")) == {}
    assert (kernel.folder / "rows.txt").read_text() == "head end"
    kernel.ok("g = open('out.txt', 'w'); g.write('draft')")
    kernel.ok("g.close(); open('out.txt', 'w').write('the final text')")
    kernel.ok(UNDO)
    kernel.ok("del g")
    assert (kernel.folder / "out.txt").read_text() == "draft"


def test_a_thread_goes_back_with_the_object_that_it_holds_or_that_is_lost(start, ways):
    kernel = start(ways)
    kernel.ok(
        "import queue, threading; seen = []; inbox = queue.Queue()\n"
        "threading.Thread(target=lambda l, q: l.append(q.get()) or q.task_done(),"
        " args=(seen, inbox), daemon=True).start()"
    )
    kernel.ok("seen.append(0)")
    kernel.ok(UNDO)
    result = kernel.run("inbox.put(1); inbox.join(); seen")
    assert (result.ename or result.value) == ("[1]" if ways.endswith("auto") else "StateLost")


def test_undo_says_that_it_has_ended_processes_that_no_name_holds(fresh):
    fresh.ok("import os; os.system('sleep 100 &');")
    fresh.ok("x = 1")
    assert "left running have been ended" in fresh.ok(UNDO).stderr


def test_a_connection_goes_back_into_its_transaction(fresh):
    fresh.ok("import sqlite3; db = sqlite3.connect('a.db'); db.execute('create table t(a)');")
    fresh.ok("db.execute('insert into t values (1)');")
    fresh.ok("db.commit()")
    assert doubts(fresh.ok(UNDO)) == {}
    rows = "sqlite3.connect('a.db').execute('select * from t').fetchall()"
    assert fresh.value(f"db.in_transaction, {rows}") == "(True, [])"
    assert fresh.value(f"db.commit(); {rows}") == "[(1,)]"


REDO = "%redoubt redo"


def test_redo_reverses_each_undo_until_something_changes(start, ways):
    kernel = start(ways)
    for code in ("import os; x = [1]", "x.append(2); token = os.urandom(4)", "x = x + [3]"):
        kernel.ok(code)
    token = kernel.value("token")
    kernel.ok(f"{UNDO}\n{UNDO}")
    assert kernel.value("x") == "[1]"
    assert kernel.value(f"{REDO}\nx, token") == f"([1, 2], {token})"
    assert kernel.value(f"{REDO}\nx") == "[1, 2, 3]"
    assert "no undo to reverse" in kernel.run(REDO).stderr
    kernel.crash()
    assert kernel.value("x, token") == f"([1, 2, 3], {token})"
    assert kernel.value(f"{UNDO}\nx") == "[1, 2]"
    kernel.ok("y = 1")
    assert "no undo to reverse" in kernel.run(REDO).stderr


def test_redo_brings_back_what_only_a_checkpoint_holds(fresh):
    fresh.ok("import os, sqlite3; db = sqlite3.connect('a.db')")
    fresh.ok("db.execute('create table t as select 7'); stream = (n for n in os.urandom(3))")
    fresh.ok(UNDO)
    assert fresh.value("db.execute('select name from sqlite_master').fetchall()") == "[]"
    result = fresh.run(f"{REDO}\nlen(list(stream)), db.execute('select * from t').fetchall()")
    assert (result.value, doubts(result)) == ("(3, [(7,)])", {})
    assert (
        fresh.value("len(In), In[3]")
        == f"(7, {'get_ipython().run_line_magic' + repr(('redoubt', 'undo'))!r})"
    )


@pytest.mark.parametrize(
    ("setup", "change", "looks", "probe"),
    [
        ("v = [[n] for n in range(10**6)]", "v.pop()", ["v[5]", "len(v)"], "len(v) == 10**6"),
        ("v = np.zeros(10**8, 'u1')", "v.fill(1)", ["v.argmax()", "v.any();"], "not v.any()"),
        ("v = queue.Queue(); v.put(1)", "v.get()", ["v.qsize()"], "v.qsize() == 1"),
        ("v = (n for n in [1, 2])", "next(v)", ["v"], "next(v) == 1"),
        (
            "v = sqlite3.connect(':memory:'); v.execute('create table t(n)');",
            "v.execute('insert into t values (1)').rowcount",
            ["v.execute('select * from t').fetchall()"],
            "not v.execute('select * from t').fetchall()",
        ),
        ("v = 1", "v = 2", ["calendar.isleap(2020)"], "v == 1"),
    ],
)
def test_undo_passes_over_looks_at_any_value(start, ways, setup, change, looks, probe):
    kernel = start(ways)
    for code in ("import calendar, queue, sqlite3, numpy as np", setup, change, *looks):
        kernel.ok(code)
    assert "before execution 3," in kernel.ok(UNDO).stdout
    assert kernel.value(probe) == "True"


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        (f"if False:\n    {UNDO}\nprint(x)", "2"),
        (f"print(x)\nif x == 2:\n    {UNDO}\n    print(x)\nelse:\n    print(0)\nprint(x)", "2 1 1"),
        (f"try:\n    1 / 0\nexcept Exception:\n    {UNDO}\nprint(x)", "1"),
        (f"def back():\n    {UNDO}\nback()\nprint(x)", "1"),
        ("verb = 'undo'; _ = 0\nget_ipython().run_line_magic('redoubt', verb)\nprint(x)", "1"),
    ],
)
def test_the_magic_acts_when_its_line_is_reached(start, ways, code, printed):
    kernel = start(ways)
    kernel.ok("x = 1")
    kernel.ok("x = 2")
    result = kernel.ok(code)
    assert [line for line in result.stdout.splitlines() if len(line) == 1] == printed.split()
    kernel.crash()
    result = kernel.run("x")
    assert (result.value, result.content["execution_count"]) == (printed[-1], 5)


def test_the_parts_around_the_magic_are_each_replayed_once(start):
    kernel = start("--checkpoints=off", "--save=off")
    kernel.ok("log = []")
    kernel.ok("log.append(1)\n%redoubt restore\nlog.append(2)\n%redoubt refresh\nlog.append(3)")
    kernel.crash()
    assert kernel.value("log") == "[1, 2, 3]"


@pytest.mark.parametrize(
    "code",
    [
        f"for _ in range(2):\n    {UNDO}",
        f"def f():\n    {UNDO}\n    print(x)\nf()",
        f"%%time\n{UNDO}",
    ],
)
def test_the_magic_does_nothing_where_the_cell_could_not_go_on(kernel, code):
    kernel.ok("x = 2")
    assert "cannot stand in a loop" in kernel.run(code).stderr
    assert kernel.value("x") == "2"


@pytest.mark.parametrize(
    ("setup", "change"),
    [
        ("import matplotlib.figure as m; ax = m.Figure().subplots()", "ax.set_title('a')"),
        ("import csv; file = open('r.csv', 'w'); rows = csv.writer(file)", "rows.writerow([1])"),
        ("import types; own = types.ModuleType('own')", "own.rate = 2"),
    ],
)
def test_a_change_that_shows_a_result_is_not_passed_over(fresh, setup, change):
    for code in (setup, "x = 1", change, "%redoubt undo"):
        fresh.ok(code)
    assert fresh.value("x") == "1"


@pytest.mark.no_checkpoints
def test_a_mistyped_magic_stops_its_cell_in_a_replay_too(fresh):
    assert fresh.run("made = (n for n in [1])\n%redoubt bogus\nmade = None").ename == "UsageError"
    fresh.crash()
    result = fresh.run("next(made)")
    assert (result.value, "had failed" in result.stderr) == ("1", False)
