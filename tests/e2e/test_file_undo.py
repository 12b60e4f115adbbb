"""An undo, a redo, a rollback and a rewind take files back along with the variables."""

import pytest

from folders import PRELUDE, changes, contents, fill, listed, seen_by
from harness import SEGFAULT

OWN = {"own.csv": "user", "tree/a.py": "user", "tree/b/c.txt": "user"}
CELLS = [
    (
        "os.makedirs('out/deep'); Path('out/deep/a.csv').write_text('1'); "
        "Path('m.pkl').write_text('1')"
    ),
    "for name in 'out/deep/a.csv', 'm.pkl', 'own.csv', 'tree/a.py': open(name, 'a').write('2')",
    "shutil.rmtree('tree'); os.rename('out', 'moved'); os.symlink('m.pkl', 'link')",
    (
        "os.makedirs('tree/b'); Path('tree/a.py').write_text('4'); "
        "os.remove('own.csv'); os.mkdir('own.csv')"
    ),
    "!rm -r moved m.pkl link; echo 5 > moved",
]


@pytest.mark.parametrize("flag", ["--files=guarded", "--files=scratch", "--checkpoints=off"])
def test_each_undo_and_redo_gives_the_files_of_that_point(start, flag):
    kernel = start(flag)
    fill(kernel.folder, OWN)
    kernel.ok(PRELUDE)

    def look():
        return eval(kernel.ok("print(contents())").stdout), contents(kernel.folder)

    states = [look()]
    for code in CELLS:
        kernel.ok(code)
        states.append(look())
    for command, expected in [
        ("undo", states[-2::-1]),
        ("redo", states[1:]),
        ("undo", states[-2:-4:-1]),
    ]:
        for state in expected:
            assert "stay," not in kernel.ok(f"%redoubt {command}").stderr
            assert look() == state, command
    kernel.ok("%redoubt undo 3")
    assert look() == states[0]
    assert listed(changes(kernel, "list")) == []


def test_what_the_user_has_changed_since_stays_and_is_named(fresh):
    fresh.ok("for name in 'abc': open(f'{name}.csv', 'w').write('1')")
    fresh.ok("for name in 'a.csv', 'b.csv', 'c.csv', 'm.py': open(name, 'w').write('2')")
    fill(fresh.folder, {"a.csv": "user"})
    (fresh.folder / "b.csv").unlink()
    listed(changes(fresh, "apply"))
    notice = fresh.ok("%redoubt undo").stderr
    assert "as they were then: c.csv." in notice
    assert "from outside: a.csv, b.csv, m.py." in notice
    assert seen_by(fresh) == contents(fresh.folder) == {"a.csv": "user", "c.csv": "1", "m.py": "2"}


def test_a_dataset_with_a_part_that_stays_stays_whole(fresh):
    write = "for i in range(2): open(f'part-{{i}}.csv', 'w').write('{}')"
    fresh.ok(write.format("old"))
    fresh.ok(write.format("new"))
    fill(fresh.folder, {"part-0.csv": "user"})
    fresh.ok("%redoubt undo")
    assert contents(fresh.folder) == {"part-0.csv": "user", "part-1.csv": "new"}


def test_versions_are_kept_within_a_quarter_of_the_disk_limit(start):
    kernel = start("--disk=16M")
    for letter in "abcde":
        kernel.ok(f"open('a.txt', 'w').write('{letter}' * 1_500_000)")
    assert (
        sum(path.stat().st_size for path in kernel.state.glob("**/earlier/contents/*")) <= 4 << 20
    )
    assert "as they were then: a.txt" in kernel.ok("%redoubt undo").stderr
    assert "no longer kept: a.txt" in kernel.ok("%redoubt undo 2").stderr
    assert (kernel.folder / "a.txt").read_text() == "d" * 1_500_000


def test_appends_to_a_large_file_are_undone_and_redone(fresh):
    real = fresh.folder / "a.log"
    fresh.ok("open('a.log', 'w').write('x' * 2_000_000)")
    for letter in "ab":
        fresh.ok(f"open('a.log', 'a').write('{letter}')")
    for command, end in [("undo", "a"), ("undo", ""), ("redo", "a"), ("redo", "ab")]:
        fresh.ok(f"%redoubt {command}")
        assert real.read_text() == "x" * 2_000_000 + end


def test_an_open_database_and_its_real_file_go_back_together(fresh):
    fresh.ok("import sqlite3; c = sqlite3.connect('a.db'); c.execute('pragma journal_mode=wal');")
    fresh.ok("c.execute('create table t as select 1 x');")
    before = (fresh.folder / "a.db").read_bytes()
    fresh.ok("c.execute('update t set x = 2'); c.commit()")
    fresh.ok("%redoubt undo")
    assert (fresh.folder / "a.db").read_bytes() == before
    result = fresh.run("c.execute('select x from t').fetchall()")
    assert (result.value, result.details["held"]) == ("[(1,)]", [])


def test_the_files_of_a_fatal_cell_can_be_undone(fresh):
    fresh.ok("x = open('a.csv', 'w').write('1')")
    fresh.run(f"open('a.csv', 'w').write('2'); half = open('b.csv', 'w')\n{SEGFAULT}")
    fresh.ok("%redoubt undo")
    assert (fresh.value("x"), contents(fresh.folder), seen_by(fresh)) == (
        "1",
        *[{"a.csv": "1"}] * 2,
    )


@pytest.mark.parametrize("binding", ["", "x = 2; "])
def test_a_failed_cell_that_is_rolled_back_leaves_no_file(start, binding):
    kernel = start("--on-error=rollback")
    kernel.ok("x = open('a.csv', 'w').write('1')")
    result = kernel.run(
        binding + "[open(name, 'a').write('2') for name in ('a.csv', 'b.csv', 'c.py')]; 1 / 0"
    )
    assert (result.details["held"], contents(kernel.folder)) == ([], {"a.csv": "1"})
    assert (kernel.value("x"), seen_by(kernel)) == ("1", {"a.csv": "1"})


def test_a_reused_cell_gets_its_files_back_after_a_rewind(fresh):
    fresh.ok("open('rows.csv', 'a').write('first')")
    fresh.ok("open('other.csv', 'a').write('later')")
    assert fresh.ask("redoubt_rewind_request", execution=1).content["wrote_files"] == []
    assert contents(fresh.folder) == {}
    assert fresh.ok("open('rows.csv', 'a').write('fixed')").stderr == ""
    assert fresh.ask("redoubt_reuse_request", execution=2).content["reused"]
    assert contents(fresh.folder) == {"rows.csv": "fixed", "other.csv": "later"}


def test_a_rollback_leaves_a_home_that_another_kernel_has_used(start):
    kernel = start()
    kernel.ok("%redoubt snapshot empty\n!echo 1 > ~/mine")
    assert kernel.ok("%redoubt rollback empty\n!ls ~/mine").stdout.count("No such file") == 1
    other = start(cwd=kernel.folder, env={"XDG_STATE_HOME": str(kernel.state.parent)})
    other.ok("!echo 2 > ~/theirs")
    result = kernel.ok("%redoubt rollback empty\n!cat ~/theirs")
    assert result.stdout.split()[-1] == "2"
    assert "stays as it is, since another session has used it" in result.stderr
