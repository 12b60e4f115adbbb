"""Nothing vanishes or is missing without a word."""

import re
from pathlib import Path

import pytest

from folders import GUARDED, fill, guarded

NOTEBOOK = "--profile=notebook"


@pytest.mark.parametrize("place", ["home/project", "home/code/project", "work/project"])
def test_a_write_beside_the_project_fails_with_its_remedy(user, place):
    user.folder = user.base / place
    user.folder.mkdir(parents=True)
    code = "open('../x.csv', 'w').write('a')"
    result = user.confined(code, GUARDED)
    assert "Read-only file system" in result.stderr
    (flag,) = re.findall(r"start with --mount (\S+)", result.notices)
    assert user.confined(code, GUARDED, f"--mount={flag}").exit_code == 0
    assert (user.folder.parent / "x.csv").read_text() == "a"


@pytest.mark.parametrize("place", ["home/project", "work"])
def test_the_home_lasts_for_the_project_and_the_cell_says_where_it_is(user, place):
    user.folder = user.base / place
    fill(user.folder, {"own.csv": "own"})
    fill(user.home, {"data/a.csv": "mounted", "private.txt": ""})
    kernel = user.kernel()
    result = kernel.ok("import os; open(os.path.expanduser('~/y.csv'), 'w').write('a')")
    (home,) = re.findall(
        r"~/y.csv is in the sandbox's own home.* That is (\S+), and it lasts", result.stderr
    )
    assert (Path(home, "y.csv").read_text(), (user.home / "y.csv").exists()) == ("a", False)
    assert kernel.ok("pass").text == ""
    names = ["y.csv", "data/a.csv", *(["project/own.csv"] if "home" in place else [])]
    code = (
        f"print([(Path.home() / n).read_text() for n in {names}], "
        "(Path.home() / 'private.txt').exists())"
    )
    seen = guarded(user, code, NOTEBOOK, "--mount=~/data").stdout
    assert seen == f"{['a', 'mounted', 'own'][: len(names)]} False\n"
    user.folder = user.home / "data"
    assert guarded(user, "print((Path.home() / 'y.csv').exists())", NOTEBOOK).stdout == "False\n"


@pytest.fixture
def walled(base, start):
    fill(
        base,
        {
            "outside/a.csv": "1",
            "outside/helper.py": "",
            "work/config/.env": "A=1",
            "work/.env": "A=1",
        },
    )
    (base / "work/data").symlink_to("../outside")
    return lambda *flags: start(
        *flags, cwd=base / "work", env={"PYTHONPATH": str(base / "outside")}
    )


def test_one_line_gives_the_flag_that_opens_each_wall(walled, base):
    outside = base / "outside"
    cells = {
        "import os; assert os.path.exists('.env')": f"--mount {base}/work/.env",
        "!cat config/.env": f"--mount {base}/work/config/.env",
        "open('data/a.csv')": f"--mount {outside}",
        f"import glob; assert glob.glob('{outside}/*.csv')": f"--mount {outside}",
        "open(os.path.join('..', 'outside', 'a.csv'))": f"--mount {outside}/a.csv",
        "import helper": f"--env PYTHONPATH --mount {outside}",
    }
    kernel = walled()
    for code, flags in cells.items():
        (line,) = [each for each in kernel.run(code).stderr.splitlines() if "[redoubt]" in each]
        assert line.endswith(f"start with {flags}"), code
    opened = walled(
        *{flag for flags in cells.values() for flag in re.sub(r"(--\w+) ", r"\1=", flags).split()}
    )
    for code in cells:
        result = opened.ok(code)
        assert ("[redoubt]" in result.text, "No such" in result.text) == (False, False), code


def test_nothing_is_said_of_a_plain_mistake_nor_of_what_exists_outside(walled, base):
    kernel = walled()
    for code in [
        "open('absent.csv')",
        "open('config/absent/.env')",
        "open('/usr/absent')",
        "open('/tmp/absent')",
    ]:
        assert kernel.run(code).stderr == "", code
    there, absent = (
        kernel.run(f"open('{base}/outside/{name}')").stderr for name in ("a.csv", "b.csv")
    )
    assert there.replace("a.csv", "b.csv") == absent != ""
