"""A file that is open for writing goes back with the checkpoint, or its names are lost."""

import pytest

from harness import SEGFAULT, doubts

OPEN = "import sqlite3; db = sqlite3.connect('a.db'); db.execute('create table t as select 1 n');"
ROWS = "db.execute('select * from t').fetchall()"


def list_blocks(kernel):
    kernel.copies()
    return list(kernel.state.glob("sessions/*/versions/*/*"))


@pytest.mark.parametrize("mode", ["delete", "wal"])
@pytest.mark.parametrize("end", ["db.commit()", "db.commit(); db.close()", "pass"])
def test_what_a_fatal_cell_did_to_an_open_database_is_gone(fresh, mode, end):
    fresh.ok(OPEN + f"db.execute('pragma journal_mode={mode}'); db.execute('pragma cache_size=1');")
    fatal = "db.executemany('insert into t values (?)', [['x' * 999]] * 999)"
    assert fresh.run(f"{fatal}; {end}\n{SEGFAULT}").ename == "InterpreterCrashed"
    result = fresh.run(f"db.execute('insert into t values (2)'); db.commit(); {ROWS}")
    assert (result.value, doubts(result)) == ("[(1,), (2,)]", {})
    fresh.ok("db.close(); db = sqlite3.connect('a.db')")
    assert fresh.value(f"db.execute('pragma integrity_check').fetchone(), {ROWS}") == (
        "(('ok',), [(1,), (2,)])"
    )


def test_a_file_without_a_name_goes_back_too(fresh):
    fresh.ok("import tempfile; f = tempfile.TemporaryFile(buffering=0); f.write(b'kept')")
    fresh.run(f"f.seek(0); f.write(b'overwritten')\n{SEGFAULT}")
    assert fresh.value("f.tell(), f.seek(0), f.read()") == "(4, 0, b'kept')"


def test_only_the_blocks_that_have_changed_are_copied(fresh):
    fresh.ok("import os; f = open('a.dat', 'w+b', 0); f.write(os.urandom(8 << 20))")
    fresh.ok("os.pwrite(f.fileno(), b'changed', 3 << 20)")
    blocks = list_blocks(fresh)
    assert (len(blocks), len({path.stat().st_ino for path in blocks})) == (16, 9)
    for number in range(8):
        fresh.ok(f"os.pwrite(f.fileno(), b'{number}', 0)")
    assert len(list_blocks(fresh)) <= 5 * 8


@pytest.mark.parametrize("flag", ["--files=rw", "--disk=32M"])
def test_a_file_that_cannot_go_back_costs_its_names_only_if_it_has_changed(start, flag):
    kernel = start(flag)
    kernel.ok(OPEN + "db.execute('create table big as select zeroblob(5000000)'); other = 1")
    kernel.ok("cursor = db.cursor()")
    kernel.crash()
    assert kernel.value(ROWS) == "[(1,)]"
    kernel.run(f"db.execute('update t set n = 2'); db.commit()\n{SEGFAULT}")
    result = kernel.run(ROWS)
    assert (result.ename, doubts(result)) == ("StateLost", {"lost": ["cursor", "db"]})
    assert kernel.value(f"db = sqlite3.connect('a.db'); {ROWS}, other") == "([(2,)], 1)"


def test_locks_are_held_again(fresh):
    fresh.ok(
        "import fcntl, subprocess, sys\n"
        "whole = open('a', 'w'); fcntl.flock(whole, fcntl.LOCK_EX)\n"
        "part = open('b', 'w+'); part.write('text'); part.flush()\n"
        "fcntl.lockf(part, fcntl.LOCK_EX)\n"
        "def is_locked(call, name):\n"
        "    code = f'from fcntl import *; {call}(open({name!r}, \"a\"), LOCK_EX | LOCK_NB)'\n"
        "    ended = subprocess.run([sys.executable, '-c', code], capture_output=True)\n"
        "    return b'BlockingIO' in ended.stderr"
    )
    for _ in range(2):
        assert fresh.value("is_locked('flock', 'a'), is_locked('lockf', 'b')") == "(True, True)"
        fresh.crash()


def test_the_notice_names_the_files_that_are_set_back(fresh):
    fresh.ok("one = open('one', 'w'); other = open('other', 'w')")
    fresh.run(f"print('text', file=one, flush=True)\n{SEGFAULT}")
    assert "set back: one." in fresh.run("one").stderr


def test_an_older_file_that_was_moved_over_an_open_one_is_kept(fresh):
    fresh.ok("import os; open('b', 'w').write('new'); os.utime('b', (9, 9)); f = open('a', 'w')")
    fresh.run(f"os.replace('b', 'a')\n{SEGFAULT}")
    assert (fresh.value("open('a').read()"), fresh.run("f").ename) == ("'new'", "StateLost")


@pytest.mark.parametrize(("files", "expected"), [("guarded", "1"), ("rw", "StateLost")])
def test_a_shelf_that_reopens_its_files_goes_back_or_is_lost(start, files, expected):
    kernel = start(f"--files={files}")
    kernel.ok("import dbm.dumb, shelve; shelf = shelve.Shelf(dbm.dumb.open('s')); shelf['a'] = 1")
    kernel.run(f"shelf['a'] = 5\n{SEGFAULT}")
    result = kernel.run("shelf['a']")
    assert (result.ename or result.value) == expected


def test_an_open_transaction_outlasts_an_undo_and_a_redo(fresh):
    fresh.ok("import sqlite3; con = sqlite3.connect('a.db'); con.execute('create table t(x)');")
    fresh.ok("con.execute('insert into t values (1)')")
    fresh.ok("%redoubt undo")
    assert fresh.value("con.execute('select * from t').fetchall()") == "[]"
    fresh.ok("%redoubt redo")
    assert fresh.value("con.execute('select * from t').fetchall()") == "[(1,)]"


def test_a_pool_of_processes_is_lost_and_holds_nothing_up(fresh):
    fresh.ok("import multiprocessing; pool = multiprocessing.Pool(2); x = pool.map(abs, [-1])")
    fresh.crash()
    assert (fresh.value("x"), fresh.run("pool").ename) == ("[1]", "StateLost")
    assert fresh.value("multiprocessing.Pool(1).map(abs, [-2])") == "[2]"


def test_a_query_that_only_marks_its_place_in_the_log_is_a_look(fresh):
    fresh.ok(f"{OPEN} db.execute('pragma journal_mode=wal'); db.execute('update t set n = 2');")
    fresh.ok("db.commit()")
    fresh.crash()
    for code in ("x = 1", "x = 2", ROWS, "%redoubt undo"):
        fresh.ok(code)
    assert fresh.value(f"x, {ROWS}") == "(1, [(2,)])"
