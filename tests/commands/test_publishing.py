"""What reaches the real folder unasked, and what is held."""

import os
import re
import zlib

import pytest

from folders import PRELUDE, changes, contents, fill, guarded, listed, mode_of, seen_by
from harness import ROOT, SEGFAULT


@pytest.fixture(scope="module")
def shared(kernel):
    kernel.ok(PRELUDE)
    return kernel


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
    source = (ROOT / "sandbox/layers/datafiles.c").read_text()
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
def test_a_fatal_cell_publishes_what_it_had_closed_and_the_replay_doubles_nothing(fresh):
    fresh.ok("def add(name):\n    with open(name, 'a') as file: file.write('x')")
    fresh.ok("add('a.log'); add('b.log'); add('a.py'); unsaved = iter(x for x in ())")
    halves = "files = [open(name, 'ab', 0) for name in ('b.log', 'c.log')]"
    fatal = fresh.run(f"add('epoch.csv'); {halves}; [f.write(b'x') for f in files]\n{SEGFAULT}")
    assert (fatal.ename, fatal.details["held"]) == ("InterpreterCrashed", ["b.log", "c.log"])
    after = fresh.ok("add('a.log'); unsaved")
    assert (after.details["replayed"], after.details["held"]) == ([1, 2], [])
    assert contents(fresh.folder) == {"a.log": "xx", "b.log": "x", "epoch.csv": "x"}
    assert seen_by(fresh) == contents(fresh.folder) | {"b.log": "xx", "c.log": "x", "a.py": "x"}


def test_the_notice_tells_the_kinds_apart_and_leaves_litter_out(fresh):
    fill(fresh.folder, {"old.py": "1", "gone.py": "1"})
    litter = [".ipynb_checkpoints/a-checkpoint.ipynb", ".pytest_cache/v/cache/nodeids", "a.lock"]
    result = fresh.ok(
        f"{PRELUDE}for path in map(Path, {litter}):\n"
        "    path.parent.mkdir(parents=True, exist_ok=True); path.touch()\n"
        "for name in 'new.py', 'old.py', 'uv.lock', "
        "'a\\u202evsc.py': Path(name).write_text('2' * 99)\n"
        "os.remove('gone.py')"
    )
    kinds = "New: a\\u202evsc.py, new.py, uv.lock. Overwritten: old.py. Deleted: gone.py."
    assert kinds in result.stderr
    assert listed(changes(fresh, "list"))[0] == "new a\\u202evsc.py"
    assert len(listed(changes(fresh, "list"))) == 5
    assert set(litter) < set(seen_by(fresh))


LARGE = "Path('{}').write_text('x' * 2_000_000)"


@pytest.mark.parametrize(
    "append",
    [
        "with open('{0}', 'a') as file: file.write('line')",
        "!printf line >> {0}",
        (
            "kept = globals().get('kept') or open('{0}', 'a'); "
            "print(end='line', file=kept, flush=True)"
        ),
    ],
)
def test_an_append_to_a_large_file_reaches_it_in_place(shared, append):
    real = shared.folder / f"large{len(append)}.log"
    shared.ok(LARGE.format(real.name))
    inode = real.stat().st_ino
    for count in range(1, 4):
        shared.ok(append.format(real.name))
        assert (real.read_text().lstrip("x"), real.stat().st_ino) == ("line" * count, inode)


@pytest.mark.parametrize(
    "edit",
    [
        "with open(name, 'r+') as file: file.seek(999_999); file.write('y')",
        "Path(name).write_text('x' * 999_999 + 'y' + 'x' * 1_000_000)",
        "with open(name, 'a') as file: file.truncate(999_999); file.write('y' + 'x' * 1_000_000)",
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_an_edit_beside_an_append_is_not_missed(shared, edit, order):
    shared.ok(f"name = 'edited.log'; {LARGE.format('edited.log')}")
    shared.ok(
        "\n".join([edit, "with open(name, 'a') as file: file.write('z')"][::order])
        + "\nopen(name, 'a').write('z')"
    )
    expected = shared.value("import zlib; zlib.crc32(Path(name).read_bytes())")
    assert str(zlib.crc32((shared.folder / "edited.log").read_bytes())) == expected


def test_many_published_files_leave_the_layer_and_stay_as_they_were(fresh):
    fresh.ok(f"{PRELUDE}os.mkdir('d'); log = open('kept.log', 'w', buffering=1)")
    fresh.ok(
        "for i in range(300): Path(f'd/{i}.txt').write_text(str(i))\n"
        "date = os.stat('d/7.txt').st_mtime_ns"
    )
    (layer,) = fresh.state.glob("folders/*/held/*/running/*/upper")
    assert contents(layer) == {"kept.log": ""}
    assert fresh.value("os.stat('d/7.txt').st_mtime_ns | 1 == date | 1") == "True"
    fresh.ok("os.remove('d/1.txt'); open('d/2.txt', 'a').write('!'); print('on', file=log)")
    expected = {f"d/{i}.txt": str(i) for i in range(300) if i != 1} | {"d/2.txt": "2!"}
    assert seen_by(fresh) == contents(fresh.folder) == expected | {"d": None, "kept.log": "on\n"}


def test_what_is_written_at_an_orderly_shutdown_is_published(fresh):
    fresh.ok("file = open('buffered.txt', 'w'); file.write('late')")
    fresh.ok("import atexit, pathlib; atexit.register(pathlib.Path('exit.txt').write_text, 'last')")
    assert contents(fresh.folder) == {"buffered.txt": ""}
    fresh.manager.shutdown_kernel()
    assert contents(fresh.folder) == {"buffered.txt": "late", "exit.txt": "last"}


SVG = '<svg xmlns="http://www.w3.org/2000/svg">{}</svg>'
STATIC_PAGES = {
    "table.html": "<!DOCTYPE html><meta charset=utf-8><title>a</title><table><tr><td>1</table>",
    "plain.svg": '<?xml version="1.0"?>' + SVG.format('<use href="#a"/>'),
}
ACTIVE_PAGES = {
    "script.HTML": "<script></script>",
    "image.html": "<img src=http://example.org/a>",
    "link.html": "<a href=http://example.org/a>a</a>",
    "refresh.html": "<meta http-equiv=refresh content=0>",
    "ignored.html": "<frame src=http://example.org/a>",
    "script.svg": SVG.format("<metadata><script/></metadata>"),
    "prefix.svg": SVG.format('<dc:script xmlns:dc="http://www.w3.org/2000/svg"/>'),
    "twice.svg": SVG.format('<image HREF="data:image/png," href="http://example.org/a"/>'),
    "sheet.svg": '<?xml-stylesheet href="http://example.org/a"?>' + SVG.format(""),
    "entity.svg": '<!DOCTYPE svg [<!ENTITY a "&#60;script/>">]>' + SVG.format("&a;"),
    "packed.svg.gz": "",
}


def test_by_default_only_static_pages_are_published(user):
    code = f"for name, text in {STATIC_PAGES | ACTIVE_PAGES}.items(): Path(name).write_text(text)"
    assert guarded(user, code, "--active-output=isolate").held == sorted(ACTIVE_PAGES)
    assert {path.name: path.read_text() for path in user.folder.iterdir()} == STATIC_PAGES
    code = "open('table.html', 'a').write('<script></script>')"
    assert "table.html" in guarded(user, code, "--active-output=isolate").held
    assert (user.folder / "table.html").read_text() == STATIC_PAGES["table.html"]
