"""Held changes of ledger format 1 open whole, also where their folder is now part of a project."""

import pytest

from first_format import hold, publish
from folders import contents, fill, guarded, listed

NOTEBOOK = "--profile=notebook"
OWN = {"own.py": "user", "gone.txt": "", "edited.py": "user", "out.csv": "published"}
SEEN = {"own.py": "one", "edited.py": "one", "out.csv": "published", "src": None, "src/b.py": "two"}


@pytest.fixture(params=["itself", "inner"])
def old(request, user):
    """Two sessions, both cut off by a loss of power, hold changes to the working folder."""
    user.project = user.folder
    if request.param == "inner":
        fill(user.project, {"pyproject.toml": ""})
        user.folder = user.project / "notebooks"
    fill(user.folder, OWN)
    publish(user, user.folder, ["out.csv"])
    hold(user, user.folder, "1", {"own.py": "one", "edited.py": "one"}, deleted=["gone.txt"])
    hold(user, user.folder, "2", {"src/b.py": "two"})
    (user.folder / "edited.py").write_text("later")
    return user


def test_they_are_listed_before_any_start(old):
    lines = listed(old.redoubt("changes", "list", cwd=old.project))
    assert [line.split()[0] for line in lines] == ["changed", "deleted", "changed", "new"]
    assert ["conflict" in line for line in lines] == [True, False, False, False]


@pytest.mark.parametrize("at_top", [False, True])
def test_all_come_into_the_one_view_with_their_conflicts(old, at_top):
    folder, old.folder = old.folder, old.project if at_top else old.folder
    code = f"os.chdir({str(folder)!r}); print(contents()); Path('out.csv').write_text('again')"
    assert eval(guarded(old, code, NOTEBOOK).stdout) == SEEN
    done = old.redoubt("changes", "apply")
    assert (done.returncode, "edited.py: it has been changed" in done.stderr) == (1, True)
    assert contents(folder) == SEEN | {"edited.py": "later", "out.csv": "again"}


def test_two_versions_of_one_file_are_both_kept(old):
    hold(old, old.folder, "3", {"own.py": "three", "c.py": "three"}, notebook="mine.ipynb")
    old.env["JPY_SESSION_NAME"] = "mine.ipynb"
    kernel = old.kernel()
    assert kernel.value("open('own.py').read(), open('edited.py').read()") == "('three', 'one')"
    assert listed(old.redoubt("changes", "apply", "--session=1")) == ["applied own.py"]
    assert (old.folder / "own.py").read_text() == "one"


@pytest.mark.parametrize("profile", ["notebook", "agent"])
def test_a_named_session_keeps_its_own(old, profile):
    hold(old, old.folder, "mine", {"own.py": "named"})
    code = "print(open('own.py').read(), os.path.exists('src'))"
    assert guarded(old, code, f"--profile={profile}", "--session=mine").stdout == "named False\n"
