"""The real folder has one version of a dataset or a database, and never a mix of two."""

import contextlib
import shutil
import sqlite3
import time

import pytest

from folders import PRELUDE, beside, changes, contents, fill, listed, seen_by
from harness import SEGFAULT

# As pyarrow does, it gives each part a new name.
WRITE = """
def write(version, keys=(1, 2), top='out'):
    for key in keys:
        os.makedirs(f'{top}/k={key}', exist_ok=True)
        Path(f'{top}/k={key}/{version}-0.parquet').write_text(version)
"""
REMOVALS = [
    "shutil.rmtree('out', ignore_errors=True)",
    "[path.unlink() for path in Path('out').rglob('*.parquet')]",
    "[shutil.rmtree(path) for path in Path('out').glob('k=*')]",
]


def versions(folder):
    return sorted(text for text in contents(folder / "out").values() if text)


@pytest.fixture
def writer(fresh):
    fresh.ok(PRELUDE + WRITE)
    return fresh


def test_a_rewritten_dataset_has_only_its_new_parts(writer):
    for number, removal in enumerate(REMOVALS * 2):
        assert writer.ok(f"{removal}; write('v{number}')").text == ""
        assert versions(writer.folder) == [f"v{number}"] * 2
    assert writer.ok("shutil.rmtree('out')").text == ""
    assert contents(writer.folder) == {}


def rewrite_as_user(kernel):
    shutil.rmtree(kernel.folder / "out")
    fill(kernel.folder, {f"out/k={key}/user-0.parquet": "user" for key in (2, 3)})


def seen_versions(kernel):
    return sorted(text for text in seen_by(kernel).values() if text)


@pytest.mark.parametrize("removal", REMOVALS)
def test_of_two_rewrites_at_one_time_the_later_is_a_conflict(writer, start, removal):
    other = beside(start, writer)
    other.ok(PRELUDE + WRITE + "write('old')")
    request = writer.submit(f"{removal}; write('slow'); input()", allow_stdin=True)
    writer.prompt()
    other.ok(f"{removal}; write('quick', [2, 3])")
    writer.client.input("")
    assert "out/k=1/slow-0.parquet" in writer.collect(request).details["held"]
    assert changes(writer, "apply").returncode == 1
    assert (versions(writer.folder), seen_versions(other)) == (["quick"] * 2, ["slow"] * 2)
    listed(changes(writer, "discard"))
    assert seen_versions(writer) == ["quick"] * 2


@pytest.mark.parametrize("removal", REMOVALS)
def test_a_held_rewrite_is_not_mixed_with_a_later_one_of_the_users(writer, removal):
    fill(writer.folder, {f"out/k={key}/old-0.parquet": "old" for key in (1, 2)})
    writer.ok(f"{removal}; write('cell')")
    rewrite_as_user(writer)
    assert "Changed in the real folder" in writer.ok("1").stderr
    assert seen_versions(writer) == ["cell"] * 2
    assert (changes(writer, "apply").returncode, versions(writer.folder)) == (1, ["user"] * 2)


def test_an_undo_brings_no_old_parts_back_among_the_users(writer):
    writer.ok("write('old')")
    writer.ok(f"{REMOVALS[0]}; write('new')")
    rewrite_as_user(writer)
    assert "Files that stay" in writer.ok("%redoubt undo").stderr
    assert versions(writer.folder) == seen_versions(writer) == ["user"] * 2


def test_nor_among_shards_with_other_names(writer):
    write = "os.mkdir('out'); [Path(f'out/{{n}}.jsonl').write_text('{0}') for n in '{0}']"
    writer.ok(write.format("ab"))
    writer.ok(f"{REMOVALS[0]}; {write.format('cd')}")
    fill(writer.folder, {"out/c.jsonl": "user"})
    writer.ok("%redoubt undo")
    assert versions(writer.folder) == ["cd", "user"]


def test_one_with_a_part_of_the_users_is_held_and_applied_whole(writer):
    for number, removal in enumerate(REMOVALS):
        shutil.rmtree(writer.folder / "out", ignore_errors=True)
        writer.ok("write('old')")
        fill(writer.folder, {"out/k=2/old-0.parquet": "user"})
        for cells in [
            [f"{removal}; write('a', [1, 3])"],
            [removal, "write('b', [3])", f"write('b{number}', [4])"],
        ]:
            for code in cells:
                writer.ok(code)
                assert versions(writer.folder) == ["old", "user"], (removal, code)
        listed(changes(writer, "apply", f"out/k=4/b{number}-0.parquet"))
        assert versions(writer.folder) == ["b", f"b{number}"]


def test_a_conflict_in_one_part_keeps_all_held(writer):
    fill(writer.folder, {"out/part-0.csv": "user", "out/part-1.csv": "user"})
    writer.ok("for i in range(3): Path(f'out/part-{i}.csv').write_text('cell')")
    fill(writer.folder, {"out/part-1.csv": "later"})
    assert "dataset stays held" in changes(writer, "apply").stderr
    assert versions(writer.folder) == ["later", "user"]


def test_a_rewrite_that_dies_halfway_is_not_published_and_the_next_one_is(writer):
    writer.ok("write('old')")
    writer.run(f"shutil.rmtree('out'); write('half', [1])\n{SEGFAULT}")
    assert versions(writer.folder) == ["old", "old"]
    writer.ok("shutil.rmtree('out'); write('new', [1, 3])")
    assert versions(writer.folder) == ["new", "new"]
    assert listed(changes(writer, "list")) == []
    assert contents(writer.folder) == seen_by(writer)


def test_a_held_change_to_one_file_does_not_hold_the_others_in_its_folder(writer):
    fill(writer.folder, {"data/raw.csv": "user"})
    result = writer.ok("for name in 'raw', 'clean': Path(f'data/{name}.csv').write_text('cell')")
    assert result.details["held"] == ["data/raw.csv"]


def test_a_published_file_that_the_user_has_changed_or_is_writing_is_not_deleted(writer):
    writer.ok("for name in 'abc': Path(f'{name}.csv').write_text('cell')")
    fill(writer.folder, {"a.csv": "user"})
    with open(writer.folder / "b.csv", "a"):
        result = writer.ok("for name in 'abc': os.remove(f'{name}.csv')")
    assert result.details["held"] == ["a.csv", "b.csv"]
    assert contents(writer.folder) == {"a.csv": "user", "b.csv": "cell"}


# SQLite

CONNECT = "import sqlite3; c = sqlite3.connect({})"
READ = "[x for x, in c.execute('select x from t')]"


def rows(path):
    """Of the file alone, without any log."""
    with contextlib.closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as database:
        assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
        return [x for (x,) in database.execute("select x from t")]


@pytest.fixture(params=["wal", "delete"])
def mode(request):
    return request.param


@pytest.fixture
def host(fresh, mode):
    """The user's own connection, which stays open."""
    with contextlib.closing(sqlite3.connect(fresh.folder / "a.db", isolation_level=None)) as own:
        own.executescript(
            f"pragma journal_mode={mode}; create table t(x); insert into t values (1)"
        )
        yield own


def test_a_database_is_published_as_of_its_last_commit(fresh, mode):
    real = fresh.folder / "a.db"
    script = (
        f"pragma journal_mode={mode}; pragma cache_size=10; "
        "create table t(x); insert into t values (1)"
    )
    for code, count in [
        (CONNECT.format("'a.db'") + f"; c.executescript({script!r});", 1),
        # More than the cache holds, so that uncommitted pages reach the files.
        ("c.executemany('insert into t values (?)', [('x' * 1000,)] * 500);", 1),
        (
            (
                "c.commit(); c.executemany('update t set x = ? where rowid = ?', "
                "enumerate(range(501)));"
            ),
            501,
        ),
        (
            (
                "c.rollback(); c.execute('delete from t where rowid > 2'); "
                "c.commit(); c.execute('vacuum');"
            ),
            2,
        ),
        ("c.close()", 2),
    ]:
        assert fresh.ok(code).text == ""
        assert (len(rows(real)), rows(real)[0], list(contents(fresh.folder))) == (
            count,
            1,
            ["a.db"],
        )


@pytest.mark.parametrize("how", ["'a.db'", "'file:a.db?mode=ro', uri=True"])
def test_reading_the_hosts_database_sees_its_commits_and_holds_nothing(fresh, host, how):
    expected = [1]
    for code in [CONNECT, "pass", "c.close(); " + CONNECT, "pass", "c.close(); " + CONNECT]:
        result = fresh.run(f"{code.format(how)}; {READ}")
        assert (result.value, result.text) == (str(expected), "")
        expected.append(len(expected) + 1)
        host.execute("insert into t values (?)", expected[-1:])
        if len(expected) == 4:
            host.execute("pragma wal_checkpoint(truncate)")
    fresh.ok("c.close()")
    assert listed(changes(fresh, "apply")) == []
    host.close()
    assert rows(fresh.folder / "a.db") == expected


def test_a_commit_during_the_cell_that_reads_holds_nothing(fresh, host):
    connect = CONNECT.format("'a.db'")
    time.sleep(0.05)  # a file of the tick in which the cell begins may be the cell's own
    request = fresh.submit(f"{connect}; {READ}; c.close(); input()", allow_stdin=True)
    fresh.prompt()
    host.execute("insert into t values (2)")
    fresh.client.input("")
    assert fresh.collect(request).details["held"] == []
    assert fresh.value(f"{connect}; {READ}") == "[1, 2]"


def test_a_transaction_keeps_its_snapshot(fresh, host):
    fresh.ok(CONNECT.format("'a.db'") + f"; c.execute('begin'); {READ}")
    host.execute("insert into t values (2)")
    assert fresh.value(f"seen = {READ}; c.commit(); seen") == "[1]"
    assert fresh.value(READ) == "[1, 2]"


@pytest.mark.parametrize("commits_again", [False, True])
def test_apply_costs_the_host_no_commit(fresh, host, commits_again):
    connect = CONNECT.format("'a.db'")
    result = fresh.ok(connect + "; c.execute('insert into t values (9)'); c.commit()")
    assert result.details["held"] == ["a.db"]
    assert "open for writing" in changes(fresh, "apply").stderr
    if commits_again:
        host.execute("insert into t values (2)")
    fresh.ok("c.close()")
    assert fresh.value(f"{connect}; {READ}") == "[1, 9]"
    host.close()
    assert changes(fresh, "apply").returncode == commits_again
    assert rows(fresh.folder / "a.db") == ([1, 2] if commits_again else [1, 9])


INSERT = "c.execute('insert into t values ({})'); c.commit()"


def test_a_connection_goes_on_writing_after_an_apply(fresh, host):
    host.close()
    fresh.ok(CONNECT.format("'a.db'") + "; " + INSERT.format(2))
    for number in (3, 4):
        assert listed(changes(fresh, "apply")) == ["applied a.db"]
        fresh.ok(INSERT.format(number))
    fresh.ok("import os; os.symlink('a.db', 'link')")
    names = "'a.db', 'link', os.dup(os.open('a.db', os.O_RDONLY))"
    count = f"len({{os.stat(each).st_ino for each in ({names})}})"
    assert fresh.value(f"{READ}, {count}") == "([1, 2, 3, 4], 1)"
    assert rows(fresh.folder / "a.db") == [1, 2, 3]


def test_and_after_the_version_that_it_opened_is_no_longer_kept(fresh, start):
    with contextlib.closing(sqlite3.connect(fresh.folder / "a.db")) as own:
        own.execute("create table t(x)")
    fresh.ok(CONNECT.format("'a.db'") + "; " + INSERT.format(1) + "; c.close()")
    other = beside(start, fresh, "--disk=40M")
    other.ok(CONNECT.format("'a.db'"))
    for _ in range(7):
        other.ok(INSERT.format("zeroblob(1000000)"))
    assert other.value(f"len({READ})") == "8"


def test_a_log_that_claims_a_huge_database_makes_no_huge_file(fresh):
    header = (
        "bytes.fromhex('d9d505f920a163d7' '00000000' '00000000' 'ffffff00' '00000200' '00001000')"
    )
    fresh.ok(CONNECT.format("'a.db'") + "; c.execute('create table t(x)'); c.close()")
    fresh.ok(f"open('a.db-journal', 'wb').write({header})")
    assert (rows(fresh.folder / "a.db"), (fresh.folder / "a.db").stat().st_size) == ([], 8192)
