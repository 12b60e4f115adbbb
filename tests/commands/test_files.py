"""The file modes, and what a cell sees of the user's changes to the working folder."""

import shutil

import pytest

from folders import PRELUDE, changes, contents, fill, guarded, listed, replace, seen_by
from harness import Kernel

WRITE = f"""{PRELUDE}
print(sorted(contents()))
for name in "own.csv", "new.csv", "new.py":
    Path(name).write_text("cell")
"""


@pytest.mark.parametrize(
    ("mode", "seen", "status", "real"),
    [
        ("guarded", ["own.csv"], 0, {"own.csv": "user", "new.csv": "cell"}),
        ("scratch", ["own.csv"], 0, {"own.csv": "user"}),
        ("ro", ["own.csv"], 1, {"own.csv": "user"}),
        ("rw", ["own.csv"], 0, {"own.csv": "cell", "new.csv": "cell", "new.py": "cell"}),
        ("none", [], 0, {"own.csv": "user"}),
    ],
)
def test_the_mode_decides_what_is_seen_and_what_reaches_the_folder(user, mode, seen, status, real):
    fill(user.folder, {"own.csv": "user"})
    result = user.confined(WRITE, f"--files={mode}")
    assert (eval(result.stdout), result.exit_code) == (seen, status)
    assert ("Read-only file system" in result.stderr) == (mode == "ro")
    assert result.held == (["new.py", "own.csv"] if mode == "guarded" else [])
    assert contents(user.folder) == real


# Above 200 entries, a layer is surveyed only after an event.
@pytest.fixture(scope="module", params=["guarded", "guarded-crowded", "scratch-crowded", "ro"])
def live(request, tmp_path_factory, python):
    mode, _, crowded = request.param.partition("-")
    with Kernel(tmp_path_factory.mktemp("live"), python, f"--files={mode}") as kernel:
        kernel.ok(PRELUDE)
        fill(kernel.folder, {"old/kept.txt": "", "written/kept.txt": ""})
        if mode != "ro":
            kernel.ok("Path('written/a.csv').touch()")
        if crowded:
            kernel.ok("for i in range(250): Path(f'written/{i}.txt').touch()")
        kernel.ok("import sys; sys.path += ['old', 'written']")
        kernel.ok("def look(path): return os.path.exists(path) and Path(path).read_text()")
        yield kernel


@pytest.mark.parametrize("folder", [".", "old", "written", "later/deep"])
def test_the_next_cell_sees_what_the_user_did(live, folder):
    path = live.folder / folder / "upload.csv"
    for action, seen in [
        (lambda: None, False),
        (lambda: fill(path.parent, {path.name: "1"}), "1"),
        (lambda: path.write_text("2"), "2"),
        (lambda: replace(path, "3"), "3"),
        (path.unlink, False),
        (lambda: replace(path, "4"), "4"),
    ]:
        action()
        assert live.value(f"look('{folder}/upload.csv')") == repr(seen)
        assert live.value(f"any(Path('{folder}').glob('upload.*'))") == repr(bool(seen))


@pytest.mark.parametrize("folder", [".", "old", "written"])
def test_a_failed_import_succeeds_once_the_module_is_there(live, folder):
    for number in range(3):
        name = f"helper_{folder.strip('.')}{number}"
        assert live.run(f"import {name}").ename == "ModuleNotFoundError"
        (live.folder / folder / f"{name}.py").write_text("answer = 42")
        assert live.value(f"import {name}; {name}.answer") == "42"


@pytest.fixture(scope="module", params=[0, 250])
def writer(request, tmp_path_factory, python):
    with Kernel(tmp_path_factory.mktemp("writer"), python) as kernel:
        kernel.ok(f"{PRELUDE}for i in range({request.param}): Path(f'{{i}}.txt').touch()")
        yield kernel


def test_the_user_may_edit_and_delete_what_was_published(writer):
    writer.ok("os.makedirs('out/__pycache__'); a = Path('out/a.csv'); a.write_text('cell')")
    writer.ok("Path('out/__pycache__/a.pyc').touch()")
    real = writer.folder / "out/a.csv"
    real.write_text("edit")
    assert writer.value("a.read_text()") == "'edit'"
    replace(real, "save")
    assert writer.value("a.read_text()") == "'save'"
    real.unlink()
    assert writer.value("a.exists()") == "False"
    writer.ok("a.write_text('again')")
    assert real.read_text() == "again"
    shutil.rmtree(real.parent)
    assert writer.value("a.parent.exists()") == "False"


def test_writes_are_not_lost_when_the_user_deletes_a_file_that_is_open(writer):
    real = writer.folder / "run.log"
    writer.ok("log = open('run.log', 'w')")
    real.unlink()
    writer.ok("Path('run.log').write_text('second run')")
    assert real.read_text() == "second run"
    real.unlink()
    writer.ok("log.close()")
    assert writer.value("os.path.exists('run.log')") == "False"


def test_uploads_are_seen_in_a_new_folder_that_is_in_use(writer):
    writer.ok("os.mkdir('used'); os.chdir('used'); Path('a.csv').write_text('cell')")
    try:
        fill(writer.folder / "used", {"b.csv": "1", "more/c.py": "2"})
        assert seen_by(writer) == contents(writer.folder / "used")
        replace(writer.folder / "used/more/c.py", "3")
        (writer.folder / "used/b.csv").unlink()
        assert seen_by(writer) == {"a.csv": "cell", "more": None, "more/c.py": "3"}
        assert listed(changes(writer, "list")) == []
    finally:
        writer.ok("os.chdir('..')")


def test_uploads_are_seen_in_a_folder_that_a_cell_emptied(writer):
    fill(writer.folder, {"emptied/old.csv": ""})
    writer.ok("shutil.rmtree('emptied'); os.mkdir('emptied')")
    fill(writer.folder, {"emptied/a/1.csv": "", "emptied/b/2.csv": "", "emptied/c.csv": ""})
    assert writer.value("sorted(os.listdir('emptied'))") == "['a', 'b', 'c.csv']"
    assert listed(changes(writer, "discard")) == ["discarded emptied/old.csv"]


def test_a_held_file_that_the_user_changes_too_is_pointed_out_once(writer):
    fill(writer.folder, {"both.py": "1"})
    writer.ok("Path('both.py').write_text('cell')")
    replace(writer.folder / "both.py", "user")
    result = writer.ok("Path('both.py').read_text()")
    assert result.value == "'cell'"
    assert "both.py" in result.stderr
    assert writer.ok("pass").text == ""
    assert listed(changes(writer, "discard", "both.py")) == ["discarded both.py"]


def test_a_file_that_the_user_saves_wins_over_its_held_deletion(writer):
    fill(writer.folder, {"back.csv": "1"})
    assert writer.ok("os.remove('back.csv')").details["held"] == ["back.csv"]
    replace(writer.folder / "back.csv", "2")
    assert writer.value("Path('back.csv').read_text()") == "'2'"


def test_a_real_folder_can_be_moved_though_not_renamed(user):
    fill(user.folder, {"raw/a.csv": "1", "raw/b.py": "2"})
    renaming = "import os, pathlib; os.rename('raw', 'x'); pathlib.Path('x').replace('y')\n"
    shown = user.confined(renaming + "print(os.listdir(), sorted(os.listdir('y')))").stdout
    assert shown == "['y'] ['a.csv', 'b.py']\n"
    assert guarded(user, "shutil.move('raw', 'done')").held == ["done/b.py", "raw"]
    listed(user.redoubt("changes", "apply"))
    assert contents(user.folder) == {"done": None, "done/a.csv": "1", "done/b.py": "2"}
