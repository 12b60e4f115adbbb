"""`redoubt changes`."""

import os
import random
import shutil
from pathlib import Path

import pytest

from folders import PRELUDE, changes, contents, fill, guarded, listed, mode_of, replace, seen_by

OWN = {"own.py": "old\n", "gone.txt": "bye\n", "tree/a.txt": "a\n", "tree/b/c.txt": "c\n"}
EDITS = """
Path("own.py").write_text("new\\n")
os.remove("gone.txt")
shutil.rmtree("tree")
os.mkdir("src")
Path("src/new.py").write_text("hello\\n")
os.symlink("own.py", "link")
"""
HELD = ["deleted gone.txt", "new link", "changed own.py", "new src/new.py", "deleted tree/"]


@pytest.fixture
def review(user):
    """Runs `redoubt changes` after a session that made EDITS."""
    fill(user.folder, OWN)
    guarded(user, EDITS)
    return lambda *arguments: user.redoubt("changes", *arguments)


def test_list_names_the_changes_and_diff_shows_them(review):
    assert listed(review("list")) == HELD
    lines = set(listed(review("diff")))
    assert {"-old", "+new", "-bye", "+hello", "tree/b/c.txt: deleted"} < lines
    assert "link: a link to own.py" in lines
    only = listed(review("diff", "own.py"))
    assert only == ["--- a/own.py", "+++ b/own.py", "@@ -1 +1 @@", "-old", "+new"]


def test_apply_makes_the_folder_what_the_cells_saw(user, review):
    seen = eval(guarded(user, "print(contents())").stdout)
    assert len(listed(review("apply"))) == len(HELD)
    assert contents(user.folder) == seen
    assert {path.lstat().st_uid for path in user.folder.rglob("*")} == {user.uid}
    assert "no changes are held" in review("list").stderr
    assert list(user.state.glob("folders/*/held/*")) == []


def test_discard_shows_the_real_folder_again(user, review):
    before = contents(user.folder)
    assert len(listed(review("discard"))) == len(HELD)
    assert eval(guarded(user, "print(contents())").stdout) == contents(user.folder) == before


def test_paths_choose_among_the_changes(user, review):
    assert listed(review("apply", "src/", user.folder / "link")) == [
        "applied link",
        "applied src/new.py",
    ]
    assert listed(review("discard", "./tree", "src/../gone.txt")) == [
        "discarded tree/",
        "discarded gone.txt",
    ]
    assert listed(review("list")) == ["changed own.py"]


@pytest.mark.parametrize(
    ("path", "message"),
    [("nothing", "no change to it is held"), ("tree/a.txt", "with all of tree; name that")],
)
def test_a_path_without_a_change_of_its_own_is_an_error(review, path, message):
    done = review("discard", path)
    assert done.returncode == 1
    assert f"{path}: " in done.stderr
    assert message in done.stderr


def test_apply_refuses_what_the_host_changed_meanwhile(user, review):
    mine = {"own.py": "odd\n", "gone.txt": "stay", "tree/b/late.txt": "", "src/new.py": "mine"}
    fill(user.folder, mine)
    before = contents(user.folder)
    # A file that the user has saved again is simply no longer deleted.
    assert sum("conflict" in line for line in listed(review("list"))) == len(mine) - 1
    done = review("apply")
    assert done.returncode == 1
    assert done.stderr.count("changed in the real folder") == len(mine) - 1
    assert contents(user.folder) == before | {"link": "-> own.py"}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("shutil.rmtree('tree')", "os.mkdir('tree')"),
        ("shutil.rmtree('tree')", "os.mkdir('tree'); Path('tree/a.txt').write_text('cell')"),
        ("Path('tree/a.txt').write_text('cell')", "shutil.rmtree('tree')"),
        ("Path('tree/a.txt').write_text('cell')", "shutil.rmtree('tree'); os.mkdir('tree')"),
    ],
)
def test_an_edit_that_no_cell_has_seen_outlasts_further_changes(user, first, second):
    fill(user.folder, OWN)
    guarded(user, first)
    replace(user.folder / "tree/a.txt", "precious")
    guarded(user, second)
    done = user.redoubt("changes", "apply")
    assert done.returncode in (0, 1), done.stderr
    assert (user.folder / "tree/a.txt").read_text() == "precious"


def test_apply_keeps_modes_owners_and_attributes(user):
    fill(user.folder, {"run.sh": "", "private.py": "", "plain.sh": ""})
    (user.folder / "run.sh").chmod(0o750)
    (user.folder / "private.py").chmod(0o600)
    os.setxattr(user.folder / "private.py", "user.tag", b"red")
    # Root works in the folder of somebody else.
    owner = user.uid or 61235
    for path in (user.folder, *user.folder.iterdir()):
        os.chown(path, owner, owner)
    code = "for name in 'run.sh', 'private.py', 'new.py': Path(name).write_text('x')\n"
    guarded(user, code + "os.chmod('plain.sh', 0o755); os.chmod('new.py', 0o440)")
    guarded(user, "os.mkdir('closed', 0o700)")
    listed(user.redoubt("changes", "apply"))
    assert {path.name: mode_of(path) for path in user.folder.iterdir()} == {
        "run.sh": 0o750,
        "private.py": 0o600,
        "plain.sh": 0o755,
        "new.py": 0o440,
        "closed": 0o700,
    }
    assert {(p.stat().st_uid, p.stat().st_gid) for p in user.folder.iterdir()} == {(owner, owner)}
    assert os.getxattr(user.folder / "private.py", "user.tag") == b"red"


def test_named_sessions_hold_their_changes_apart(user):
    for name in "ab":
        code = f"assert not contents(); Path('same.py').write_text('{name}')"
        guarded(user, code, f"--session={name}")
    everything = ["new same.py [session a]", "new same.py [session b]"]
    assert listed(user.redoubt("changes", "list")) == everything
    assert "choose one with --session" in user.redoubt("changes", "apply").stderr
    assert contents(user.folder) == {}
    assert listed(user.redoubt("changes", "apply", "--session=b")) == ["applied same.py"]
    assert contents(user.folder) == {"same.py": "b"}
    assert guarded(user, "print(open('same.py').read())", "--session=a").stdout == "a\n"


def test_a_ledger_of_a_later_version_is_left_alone(user, review):
    (ledger,) = user.state.glob("folders/*/held/*/ledger")
    assert ledger.read_bytes().startswith(b"redoubt ledger 2\n")
    ledger.write_text("redoubt ledger 3\n")
    assert "newer Redoubt" in review("apply").stderr
    assert ledger.read_text() == "redoubt ledger 3\n"


@pytest.fixture(scope="module")
def live(kernel):
    kernel.ok(PRELUDE)
    return kernel


def test_discard_reaches_a_file_that_the_kernel_has_open(live):
    fill(live.folder, {"open.csv": "real"})
    live.ok("file = open('open.csv', 'w'); file.write('cell'); file.flush()")
    assert listed(changes(live, "discard")) == ["discarded open.csv"]
    assert live.value("Path('open.csv').read_text()") == "'real'"
    assert live.ok("file.write('!'); file.close()").details["held"] == ["open.csv"]
    listed(changes(live, "discard"))


@pytest.mark.parametrize("code", ["Path('{}').write_text('cell')", "Path('{}').unlink(True)"])
def test_an_edit_by_the_user_during_the_cell_is_a_conflict(live, code):
    fill(live.folder, {"race.py": "1", "other.py": "1"})
    race = code.format("race.py")
    cell = f"{race}; input(); {race}; {code.format('other.py')}; input()"
    request = live.submit(cell, allow_stdin=True)
    live.prompt()
    replace(live.folder / "race.py", "user")
    live.client.input("")
    live.prompt()
    assert changes(live, "apply", "race.py").returncode == 1
    live.client.input("")
    assert live.collect(request).status == "ok"
    assert (live.folder / "race.py").read_text() == "user"
    listed(changes(live, "discard"))


def draw_step(draw, tree, number):
    """A line of Python that is valid in a folder with these contents."""
    folders = [".", *(path for path, text in tree.items() if text is None and path.count("/") < 2)]
    name = draw.choice(["a.csv", "b.csv", "c.py", "d", "e"])
    path = os.path.normpath(f"{draw.choice(folders)}/{name}")
    write = f"Path('{path}').write_text('{number}')"
    make = f"os.mkdir('{path}')"
    if path not in tree:
        others = [other for other in tree if not path.startswith(other + "/")]
        moves = [f"shutil.move('{draw.choice(others)}', '{path}')"] if others else []
        return draw.choice([write if "." in name else make] * 3 + [write, *moves])
    if tree[path] is None:
        remove = f"shutil.rmtree('{path}')"
        return draw.choice([remove, f"{remove}; {make}", f"{remove}; {write}", "pass", "pass"])
    remove = f"os.remove('{path}')"
    return draw.choice([write, write, remove, f"{remove}; {make}"])


@pytest.mark.parametrize("seed", range(int(os.environ.get("REDOUBT_FILE_SEEDS", "3"))))
def test_random_work_with_a_live_kernel_ends_as_in_a_plain_folder(
    live, tmp_path, monkeypatch, seed
):
    """Cells, reviews and the user take turns. `model` gets the same steps with no sandbox."""
    draw, model, scope = random.Random(seed), tmp_path / "model", {}
    exec(PRELUDE, scope)

    def perform(step, folder):
        monkeypatch.chdir(folder)
        exec(step, scope)
        return step

    def take_steps(turn):
        count = draw.randint(1, 5)
        return [perform(draw_step(draw, contents(model), turn), model) for _ in range(count)]

    listed(changes(live, "discard"))
    for path in live.folder.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    model.mkdir()
    for turn in range(40):
        held = [line.split()[1] for line in listed(changes(live, "list"))]
        action = draw.choice(["cell"] * 5 + (["apply", "discard", "one"] if held else ["user"] * 3))
        if action == "cell":
            live.ok(action := "\n".join(take_steps(turn)))
        elif action == "user":
            perform(action := "\n".join(take_steps(turn)), live.folder)
        elif action == "one":
            outermost = [p for p in held if not any(f"{up}/" in held for up in Path(p).parents)]
            listed(changes(live, "apply", action := draw.choice(outermost)))
        else:
            listed(changes(live, action))
            if action == "discard":
                shutil.rmtree(model)
                shutil.copytree(live.folder, model)
            assert contents(live.folder) == contents(model)
        print(turn, action, held)
        assert seen_by(live) == contents(model)
