"""What reaches the real folder unasked, and what is held."""

import contextlib
import os
import re
import sqlite3

import pytest

from folders import PRELUDE, changes, contents, fill, guarded, listed, mode_of, seen_by
from harness import ROOT, SEGFAULT


@pytest.fixture(scope="module")
def shared(kernel):
    kernel.ok(PRELUDE)
    return kernel


def rows(path):
    with contextlib.closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as database:
        assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
        return database.execute("select count(*) from t").fetchone()[0]


def test_a_data_file_appears_after_each_cell_that_writes_it(shared):
    real = shared.folder / "new/deep/a.csv"
    for code, text in [
        ("os.makedirs('new/deep'); a = Path('new/deep/a.csv'); a.write_text('1')", "1"),
        ("a.write_text('2')", "2"),
        ("with a.open('a') as file: file.write('3')", "23"),
        ("Path('new/a.tmp').write_text('4'); os.replace('new/a.tmp', a)", "4"),
        ("a.unlink(); a.write_text('5')", "5"),
        ("shutil.rmtree('new'); os.makedirs('new/deep'); a.write_text('6')", "6"),
    ]:
        result = shared.ok(code)
        assert (real.read_text(), result.details["held"], result.text) == (text, [], "")


def test_a_file_that_stays_open_is_published_as_far_as_it_is_flushed(shared):
    shared.ok("log = open('open.log', 'w', buffering=1)")
    for count in range(1, 4):
        shared.ok("log.write('x\\n')")
        assert (shared.folder / "open.log").read_text() == "x\n" * count


@pytest.mark.parametrize("others", [0, 250])
def test_writes_to_a_mapping_are_published(shared, others):
    shared.ok(f"for i in range({others}): Path(f'many{{i}}.txt').touch()")
    shared.ok(f"import numpy; mapped = numpy.memmap('map{others}.dat', 'u1', 'w+', shape=3)")
    for value in range(1, 5):
        shared.ok(f"mapped[:] = {value}")
        assert (shared.folder / f"map{others}.dat").read_bytes() == bytes([value] * 3)


def test_a_database_is_published_only_between_transactions(shared):
    real = shared.folder / "a.db"
    shared.ok("import sqlite3; db = sqlite3.connect('a.db'); db.execute('create table t(x)')")
    shared.ok("db.execute('insert into t values (1)'); db.commit()")
    assert rows(real) == 1
    committed = real.read_bytes()
    # More than the cache holds, so that uncommitted pages reach the file.
    spill = "db.executemany('insert into t values (?)', [('x' * 1000,)] * 500)"
    shared.ok(f"db.execute('pragma cache_size = 10'); {spill}")
    assert real.read_bytes() == committed
    shared.ok("db.commit()")
    assert rows(real) == 501
    assert not [line for line in listed(changes(shared, "list")) if "a.db" in line]


def test_a_database_with_a_log_is_published_when_it_is_closed(shared):
    shared.ok("import sqlite3; wal = sqlite3.connect('wal.db')")
    script = "pragma journal_mode = wal; create table t(x); insert into t values (1)"
    assert "wal.db-wal" in shared.ok(f"wal.executescript({script!r})").details["held"]
    assert shared.ok("wal.close()").details["held"] == []
    assert rows(shared.folder / "wal.db") == 1


def test_names_need_not_be_utf8(shared):
    result = shared.ok("for name in b'caf\\xe9.csv', b'caf\\xe9.py': open(name, 'w').close()")
    assert {b"caf\xe9.csv", b"caf\xe9.py"} & {*os.listdir(bytes(shared.folder))} == {b"caf\xe9.csv"}
    assert result.details["held"] == ["caf\ufffd.py"]
    assert "caf\ufffd.py" in result.stderr


def test_a_published_file_that_the_user_changed_is_theirs(shared):
    real = shared.folder / "taken.csv"
    shared.ok("Path('taken.csv').write_text('cell')")
    real.write_text("user")
    result = shared.ok("with open('taken.csv', 'a') as file: file.write(' and cell')")
    assert result.details["held"] == ["taken.csv"]
    assert real.read_text() == "user"
    assert shared.value("Path('taken.csv').read_text()") == "'user and cell'"


def test_held_changes_are_named_once_in_one_line(shared):
    result = shared.ok("for i in range(7): Path(f'{i}.py').touch()")
    assert result.details["held"] == [f"{i}.py" for i in range(7)]
    (line,) = result.stderr.splitlines()
    assert "0.py, 1.py, 2.py, 3.py, 4.py and 2 more" in line
    assert "redoubt changes apply" in line
    assert shared.ok("pass").text == ""


OWN = {"own.csv": "1", "gone.csv": "2", "moved.txt": "3", "tree/a.csv": "4", "tree/b/c.txt": "5"}
NOT_DATA = ["a.py", "a.pkl", "a.ipynb", ".a.csv", ".dot/a.csv", "a.yaml", "a", "a.pkl.gz"]
NOT_DATA += ["requirements-dev.txt", "Package.json", "node_modules/a.json", "-a.csv", "a\nb.csv"]


def test_all_else_is_held_and_stays_visible_in_later_sessions(user):
    fill(user.folder, OWN)
    before = contents(user.folder)
    result = guarded(
        user,
        f"""
Path("own.csv").write_text("changed")
os.remove("gone.csv")
os.rename("moved.txt", "moved.py")
shutil.rmtree("tree")
for path in map(Path, {NOT_DATA} + ["run.txt"]):
    path.parent.mkdir(exist_ok=True)
    path.write_text("new")
os.chmod("run.txt", 0o755)
os.symlink("own.csv", "link.csv")
print(contents())""",
    )
    others = ["own.csv", "gone.csv", "moved.txt", "moved.py", "tree", "run.txt", "link.csv"]
    assert sorted(result.held) == sorted(NOT_DATA + others)
    assert contents(user.folder) == before
    later = guarded(user, "print(contents())")
    assert eval(later.stdout) == eval(result.stdout)
    assert later.held == result.held


def test_the_manual_lists_every_pattern():
    source = (ROOT / "sandbox/workspace/datafiles.c").read_text()
    tables = " ".join(re.findall(r"static const char [A-Z_]+\[\] =(.*?);", source, re.DOTALL))
    patterns = tables.replace('"', " ").split()
    manual = (ROOT / "docs/files.md").read_text().replace("`", " ").split()
    assert "*.csv" in patterns
    assert [pattern for pattern in patterns if pattern not in manual] == []


@pytest.mark.parametrize(("output", "held"), [("allow", []), ("strip", ["a.html", "a.svg"])])
def test_pages_are_published_only_where_active_output_is_allowed(user, output, held):
    names = ["a.CSV", "a.csv.gz", "a.html", "a.svg"]
    result = guarded(user, f"for name in {names}: Path(name).touch()", f"--active-output={output}")
    assert result.held == held
    assert sorted([*contents(user.folder), *held]) == names


def test_a_later_session_may_write_what_an_earlier_one_published(user):
    append = "os.makedirs('out', exist_ok=True); open('out/a.log', 'a').write('x')"
    for count in range(1, 4):
        assert guarded(user, append).held == []
        assert contents(user.folder) == {"out": None, "out/a.log": "x" * count}
    (user.folder / "out/a.log").write_text("user")
    assert guarded(user, append).held == ["out/a.log"]


def test_opening_for_writing_is_no_change(user):
    fill(user.folder, OWN)
    assert guarded(user, "open('own.csv', 'r+').close(); os.utime('gone.csv')").held == []
    assert listed(user.redoubt("changes", "list")) == []


def test_published_files_and_folders_are_as_private_as_the_cell_made_them(user):
    code = "os.mkdir('d', 0o700); Path('d/a.csv').touch(0o600); Path('b.csv').touch(0o640)"
    guarded(user, code)
    made = [user.folder / name for name in ("d", "d/a.csv", "b.csv")]
    assert [mode_of(path) for path in made] == [0o700, 0o600, 0o640]
    assert {(path.stat().st_uid, path.stat().st_gid) for path in made} == {(user.uid, user.uid)}


@pytest.mark.no_checkpoints
def test_a_fatal_cell_is_held_and_the_replay_doubles_nothing(fresh):
    fresh.ok("def add(name):\n    with open(name, 'a') as file: file.write('x')")
    fresh.ok("add('a.log'); add('b.log'); add('a.py'); unsaved = iter(x for x in ())")
    fatal = fresh.run(f"add('b.log'); add('c.log')\n{SEGFAULT}")
    assert (fatal.ename, fatal.details["held"]) == ("InterpreterCrashed", ["b.log", "c.log"])
    assert "b.log, c.log" in fatal.stderr
    after = fresh.ok("add('a.log'); unsaved")
    assert (after.details["replayed"], after.details["held"]) == ([1, 2], [])
    assert contents(fresh.folder) == {"a.log": "xx", "b.log": "x"}
    assert seen_by(fresh) == {"a.log": "xx", "b.log": "xx", "c.log": "x", "a.py": "x"}


def test_what_is_written_at_an_orderly_shutdown_is_published(fresh):
    fresh.ok("file = open('buffered.txt', 'w'); file.write('late')")
    fresh.ok("import atexit, pathlib; atexit.register(pathlib.Path('exit.txt').write_text, 'last')")
    assert contents(fresh.folder) == {"buffered.txt": ""}
    fresh.manager.shutdown_kernel()
    assert contents(fresh.folder) == {"buffered.txt": "late", "exit.txt": "last"}


def test_two_kernels_share_what_is_published_and_not_what_is_held(start):
    one = start()
    two = start(cwd=one.folder, env={"XDG_STATE_HOME": str(one.state.parent)})
    add = "with open('both.log', 'a') as file: file.write('{}')\n"
    for kernel, text in [(one, "a"), (two, "b"), (one, "c"), (two, "d")]:
        assert kernel.ok(add.format(text)).details["held"] == []
    one.ok("open('one.py', 'w').close()")
    assert seen_by(two) == contents(one.folder) == {"both.log": "abcd"}

    # Publishing the slower of two cells would undo the other.
    slow = one.submit(add.format("e") + "input()", allow_stdin=True)
    one.prompt()
    two.ok(add.format("f"))
    one.client.input("")
    assert one.collect(slow).details["held"] == ["both.log"]
    assert contents(one.folder) == {"both.log": "abcdf"}
