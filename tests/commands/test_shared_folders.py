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


def test_a_write_to_a_file_of_a_third_user_is_held(member):
    theirs = member.folder / "theirs.csv"
    os.chown(theirs, COLLEAGUE + 1, TEAM)
    theirs.chmod(0o666)
    result = member.confined(
        "open('theirs.csv', 'a').write('2'); print(open('theirs.csv').read())", GUARDED
    )
    assert theirs.read_text() == "1"
    # Root's sandbox has a name only for the folder's owner, and Linux refuses the others outright.
    assert result.stdout == "12\n" or "[Errno 13]" in result.stderr
