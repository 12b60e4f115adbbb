"""Snapshots and rollbacks."""

import os
import signal

import pytest
from api_sessions import kernel_of, value

import redoubt
from harness import PATIENCE, SEGFAULT, descendants, name_of


@pytest.fixture
def session(policy):
    with redoubt.Session(timeout=PATIENCE, **policy) as made:
        yield made


def test_one_can_go_back_and_forth_among_branches(session):
    value(session, "import os; rows = [1]; token = os.urandom(4); stream = (n for n in range(9))")
    token, root = value(session, "token"), session.snapshot()
    value(session, "rows.append(next(stream)); left = os.environ['SIDE'] = 'left'")
    session.snapshot("left")
    assert session.rollback(root).stdout == f"Rolled back to the snapshot {root.name}.\n"
    value(session, "rows += [next(stream), next(stream)]; del token")
    session.snapshot("right")
    state = "rows, next(stream), os.environ.get('SIDE'), 'left' in dir(), globals().get('token')"
    for _ in range(3):
        for snapshot, expected in (
            ("left", f"([1, 0], 1, 'left', True, {token})"),
            ("right", "([1, 0, 1], 2, None, False, None)"),
            (root, f"([1], 0, None, False, {token})"),
        ):
            assert session.rollback(snapshot).state.restored == ["checkpoint"]
            assert value(session, state) == expected
    assert session.run("%redoubt snapshots").stdout.splitlines() == [
        f"{root.name}: after execution 2; in memory; the present state comes from it",
        f"left: after execution 3, from {root.name}; in memory",
        f"right: after execution 4, from {root.name}; in memory",
    ]


def test_a_rollback_does_not_wait_for_the_interpreter(session):
    value(session, "import os, signal; n = 1")
    start = session.snapshot()
    value(session, "n = 2")
    (worker,) = [pid for pid in descendants(kernel_of(session)) if "python" in name_of(pid)]
    os.kill(worker, signal.SIGSTOP)
    assert session.rollback(start).state.restored == ["checkpoint"]
    assert value(session, "n") == "1"


def test_nor_for_a_take_over_that_a_thread_holds_up(session):
    value(session, "import re, threading, time; stream = (n for n in range(9))")
    start = session.snapshot()
    hog = "lambda: [time.sleep(0.3), open('begun', 'w'), re.match('(a*)*b', 'a' * 60)]"
    value(session, f"threading.Thread(target={hog}).start()")
    assert session.run("time.sleep(0.1); " + SEGFAULT).error.name == "InterpreterCrashed"
    assert session.run("time.sleep(9)", timeout=0.5).error.name == "TimeLimitExceeded"
    with pytest.raises(redoubt.RedoubtError, match="there is no snapshot 'typo'"):
        session.rollback("typo")
    assert session.rollback(start).state.restored == ["checkpoint"]
    assert value(session, "next(stream), threading.active_count()") == "(0, 1)"


def test_a_rollback_tells_nothing_of_an_earlier_take_over(session):
    start = session.snapshot()
    session.pause()
    value(session, "import os; token = os.urandom(4)")
    session.run(SEGFAULT)
    session.context()
    assert session.rollback(start).state.restored == []


def test_threads_and_open_databases_are_as_they_were(session):
    value(
        session,
        "import sqlite3; from concurrent.futures import ThreadPoolExecutor\n"
        "pool = ThreadPoolExecutor(1); pool.submit(int).result()\n"
        "cons = [sqlite3.connect(path) for path in ('/tmp/a.db', 'b.db')]\n"
        "for con in cons: con.executescript('create table t(n); insert into t values (1)')",
    )
    first = session.snapshot()
    value(session, "for con in cons: con.executescript('insert into t values (2)')")
    second = session.snapshot()
    value(session, "pool.shutdown(); [con.close() for con in cons]")
    total = "[con.execute('select sum(n) from t').fetchone()[0] for con in cons + anew]"
    for snapshot, expected in ((first, 1), (second, 3), (first, 1)):
        session.rollback(snapshot)
        value(session, "for con in cons: con.executescript('insert into t values (10)')")
        value(session, "anew = [sqlite3.connect(path) for path in ('/tmp/a.db', 'b.db')]")
        assert value(session, total) == str([expected + 10] * 4)
        assert value(session, "pool.submit(pow, 2, 5).result()") == "32"
    value(session, "[con.close() for con in cons + anew]\n!rm /tmp/a.db b.db")
    session.rollback(second)
    value(session, "for con in cons: con.executescript('insert into t values (1)')")
    value(session, "anew = [sqlite3.connect(path) for path in ('/tmp/a.db', 'b.db')]")
    assert value(session, total) == "[4, 4, 4, 4]"


@pytest.mark.parametrize("files", ["scratch", "guarded", "none"])
def test_all_files_that_cells_can_write_go_back(policy, folder, files):
    places = ".", "/tmp", "~", "/dev/shm", "/var/lib/redoubt"
    show = "!find t -printf '%p %y %m %l\\n' | sort; cat t/*.txt"

    def everywhere(session, code):
        return [session.run(f"%cd -q {place}\n{code}").stdout for place in (folder, *places[1:])]

    with redoubt.Session(files=files, **policy) as session:
        everywhere(
            session, "!mkdir -p t/d t/e; echo 1 > t/a.txt; echo 2 > t/b.txt; ln -s a.txt t/l"
        )
        before, shown = session.snapshot(), everywhere(session, show)
        everywhere(
            session, "!cd t; echo 3 > a.txt; rm -r b.txt d l; touch d; mkdir -p l/m; echo 4 > c.txt"
        )
        after, changed = session.snapshot(), everywhere(session, show)
        assert all(one != other for one, other in zip(shown, changed, strict=True))
        for _ in range(2):
            everywhere(session, "!rm -r t")
            session.rollback(before)
            assert everywhere(session, show) == shown
            session.rollback(after)
            assert everywhere(session, show) == changed
        assert sorted(path.name for path in folder.glob("t/*.txt")) == (
            ["a.txt", "c.txt"] if files == "guarded" else []
        )


def test_files_are_of_the_same_moment_as_the_threads_that_write_them(session):
    value(
        session,
        "import itertools, threading, time\n"
        "stop, kept = threading.Event(), open('/tmp/kept', 'a', buffering=1)\n"
        "def work():\n"
        "    for n in itertools.takewhile(lambda _: not stop.wait(0.001), itertools.count()):\n"
        "        print(n, file=kept)\n"
        "        with open('log.txt', 'a') as file: file.write(f'{n}\\n')\n"
        "(thread := threading.Thread(target=work)).start(); time.sleep(0.05)",
    )
    snapshot = session.snapshot()
    value(session, "time.sleep(0.05)")
    session.rollback(snapshot)
    value(session, "time.sleep(0.05); stop.set(); thread.join()")
    for path in ("/tmp/kept", "log.txt"):
        numbers = value(session, f"open({path!r}).read().replace('\\n', ' ')").strip("'").split()
        assert numbers == list(map(str, range(len(numbers)))) != []


def test_a_rollback_follows_no_link_that_a_cell_has_left(session, base):
    (outside := base / "outside").mkdir()
    (outside / "file").write_text("mine")
    value(session, "!mkdir /tmp/d; echo theirs | tee /tmp/f > /tmp/d/file")
    snapshot = session.snapshot()
    value(session, f"!rm -r /tmp/d /tmp/f; ln -s {outside} /tmp/d; ln -s {outside}/file /tmp/f")
    session.rollback(snapshot)
    assert session.run("!cat /tmp/f /tmp/d/file").stdout.split() == ["theirs", "theirs"]
    assert (outside / "file").read_text() == "mine"


def test_without_its_process_a_snapshot_is_right_or_refused(policy):
    with redoubt.Session(checkpoints="off", **policy) as session:
        value(
            session, "import os; token = os.urandom(4); rows = [1]; open('/tmp/f', 'w').write('1')"
        )
        value(session, "stream = (n for n in os.urandom(4))")
        token, first = value(session, "token"), session.snapshot()
        value(session, "rows.append(2); token = None; open('/tmp/f', 'w').write('2')")
        second = session.snapshot()
        for snapshot, expected in (
            (first, f"([1], {token}, '1')"),
            (second, "([1, 2], None, '2')"),
        ):
            session.rollback(snapshot)
            assert value(session, "rows, token, open('/tmp/f').read()") == expected
            assert session.run("next(stream)").error.name == "StateLost"


def test_crashes_and_undos_go_on_from_the_branch(session):
    value(session, "rows = [0]")
    value(session, "rows.append(1)")
    first = session.snapshot()
    value(session, "rows.append(2)")
    second = session.snapshot()
    session.rollback(first)
    value(session, "rows.append(3)")
    session.run(SEGFAULT)
    assert value(session, "rows") == "[0, 1, 3]"
    session.rollback(second)
    for expected in ("[0, 1]", "[0]"):
        assert session.undo().ok
        assert value(session, "rows") == expected
    assert session.run("%redoubt redo\nrows").value == "[0, 1]"
    session.rollback(second)
    assert value(session, "rows") == "[0, 1, 2]"


def test_after_a_kill_of_the_kernel_only_a_snapshot_without_files_is_left(session):
    value(session, "n = 1")
    snapshot = session.snapshot()
    value(session, "n = 2")
    os.kill(kernel_of(session), signal.SIGKILL)
    value(session, "n = open('/tmp/f', 'w').write('abc')")
    session.rollback(snapshot)
    assert value(session, "import os; n, os.path.exists('/tmp/f')") == "(1, False)"
    value(session, "n = open('/tmp/f', 'w').write('abc')")
    os.kill(kernel_of(session), signal.SIGKILL)
    with pytest.raises(redoubt.RedoubtError, match=r"files of the snapshot .* are gone"):
        session.rollback(snapshot)
    assert value(session, "'n' in dir()") == "True"


def test_the_oldest_give_up_their_processes_and_still_work(policy):
    with redoubt.Session(pids=32, **policy) as session:
        for number in range(12):
            value(session, f"n = {number}")
            session.snapshot(f"s{number}")
        assert session.run("%redoubt snapshots").stdout.count("in memory") == 8
        assert sum(name_of(pid) == "redoubt-copy" for pid in descendants(kernel_of(session))) == 8
        for number in (11, 5, 0, 7):
            session.rollback(f"s{number}")
            assert value(session, "n") == str(number)


def test_snapshots_give_way_before_the_memory_limit_is_missed(policy):
    with redoubt.Session(memory="400M", **policy) as session:
        for number in range(6):
            value(session, f"data = None; data = bytes([{number}]) * (150 << 20)")
            session.snapshot(f"s{number}")
        value(session, "more = bytes([9]) * (150 << 20)")
        assert 1 <= session.run("%redoubt snapshots").stdout.count("in memory") < 6
        session.rollback("s0")
        assert value(session, "data[0], len(data) >> 20") == "(0, 150)"


def test_files_beyond_the_disk_limit_refuse_a_snapshot_until_one_is_deleted(policy):
    with redoubt.Session(disk="40M", **policy) as session:
        write = "import os; open('/tmp/big', 'wb').write(os.urandom(25 << 20))"
        value(session, write)
        first, again = session.snapshot(), session.snapshot()
        value(session, write)
        with pytest.raises(redoubt.RedoubtError, match=r"no snapshot .*/tmp/big.*--disk"):
            session.snapshot("second")
        session.delete_snapshot(first)
        session.delete_snapshot(again)
        assert session.snapshot("second").name == "second"


def test_a_snapshot_neither_drops_nor_pays_for_the_copies_of_saved_values(policy, base):
    def list_copies():
        paths = (base / "state").glob("redoubt/sessions/*/spare/snapshots/contents/*")
        return {path for path in paths if path.stat().st_size > 20 << 20}

    with redoubt.Session(disk="40M", **policy) as session:
        value(session, "import os, time; time.sleep(0.6); data = os.urandom(25 << 20)")
        session.fork()[0].close()
        (copy,) = list_copies()
        value(session, "open('/tmp/big', 'wb').write(data[::-1])")
        session.snapshot()
        assert copy in list_copies()


def test_a_file_of_holes_costs_no_time_and_no_room(policy):
    with redoubt.Session(file_size=0, **policy) as session:
        for word in ("one", "two"):
            value(session, f"with open('/tmp/f', 'w') as f: f.write({word!r}); f.truncate(1 << 40)")
            session.snapshot(word)
        session.rollback("one")
        assert value(session, "open('/tmp/f').read(3)") == "'one'"


def test_a_worker_that_does_not_fork_is_stopped_at_the_time_limit(policy):
    with redoubt.Session(timeout=2, **policy) as session:
        value(session, "rows = [1]")
        hang = "sys.modules['redoubt_worker.protocol.calls'].prepare_hold = lambda: time.sleep(99)"
        value(session, f"import sys, time; {hang}")
        assert "no checkpoint" in session.run("%redoubt snapshot a").stdout
        value(session, "rows.append(2)")
        session.rollback("a")
        assert value(session, "rows") == "[1]"


def test_bad_names_are_refused_and_change_nothing(session):
    value(session, "n = 1")
    old = session.snapshot("a")
    value(session, "n = 2")
    session.snapshot("a")
    for name in ("", "two words", "a\nn = 3", "--delete", "é"):
        with pytest.raises(ValueError, match="a snapshot's name"):
            session.snapshot(name)
    with pytest.raises(redoubt.RedoubtError, match="no snapshot 'b'; the latest are a"):
        session.rollback("b")
    with pytest.raises(redoubt.RedoubtError, match="has been replaced"):
        session.rollback(old)
    for line in ("snapshot a b", "snapshot --delete", "rollback"):
        assert session.run(f"%redoubt {line}").error.name == "UsageError"
    assert session.run("n = 3\n%redoubt rollback a\nn").value == "2"
