"""Working folders with files of other users and groups, which a sandbox has no names for."""

import os

import pytest

from folders import GUARDED, contents, fill, guarded, listed

COLLEAGUE, TEAM = 61235, 61300

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")


@pytest.fixture
def member(user):
    """The user in a folder of a team's, as its setgid bit keeps it."""
    fill(user.folder, {"theirs.csv": "1", "data/raw/theirs.csv": "2"})
    for path in (user.folder, *user.folder.rglob("*")):
        os.chown(path, COLLEAGUE, TEAM)
        path.chmod(0o2770 if path.is_dir() else 0o660)
    user.prefix = [word.replace("--clear-groups", f"--groups={TEAM}") for word in user.prefix]
    return user


def test_results_can_be_written_anywhere_and_again_in_later_sessions(member):
    before, names = contents(member.folder), ["a.log", "data/raw/a.log", "new/a.log"]
    code = f"os.makedirs('new', exist_ok=True)\nfor name in {names}: open(name, 'a').write('x')"
    for count in range(1, 4):
        assert guarded(member, code).held == []
        assert contents(member.folder) == before | {"new": None} | dict.fromkeys(names, "x" * count)
    assert {(member.folder / name).stat().st_gid for name in names} == {TEAM}
    assert listed(member.redoubt("changes", "list")) == []


def test_a_file_of_a_third_user_can_be_read_but_not_written(member):
    theirs = member.folder / "theirs.csv"
    os.chown(theirs, COLLEAGUE + 1, TEAM)
    theirs.chmod(0o666)
    result = member.confined("print(open('theirs.csv').read()); open('theirs.csv', 'w')", GUARDED)
    assert (result.stdout, result.exit_code, theirs.read_text()) == ("1\n", 1, "1")
    assert "[Errno 75]" in result.stderr or "[Errno 13]" in result.stderr
