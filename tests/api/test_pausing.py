"""Pausing and resuming."""

import os
import subprocess
import sys

import pytest
from api_sessions import kernel_of, value

import redoubt
from harness import await_end, descendants

MAKE = """
import atexit, os, random, site
token, rows = os.urandom(4), [1, 2]
random.seed(3); random.random()
os.makedirs(site.USER_SITE, exist_ok=True)
for path in ('/tmp/a', 'b.csv', 'c.py', os.path.expanduser('~/d'), site.USER_SITE + '/added.py'):
    open(path, 'w').write('n = 7')
atexit.register(os.remove, '/tmp/a');
"""
SHOW = """
import added
paths = map(os.path.expanduser, ('/tmp/a', 'b.csv', 'c.py', '~/d'))
token, rows, random.random(), added.n, [open(path).read() for path in paths]
"""


def expected(token):
    return f"({token}, [1, 2], 0.5442292252959519, 7, {['n = 7'] * 4})"


def shown(session):
    return value(session, SHOW).replace("\n", "")


def stored(base):
    return sorted(path.name.partition("-")[0] for path in base.glob("state/**/journals/*"))


@pytest.mark.parametrize("files", ["scratch", "guarded", "none"])
def test_the_next_call_goes_on_with_variables_files_and_packages(policy, base, files):
    with redoubt.Session(files=files, **policy) as session:
        value(session, MAKE)
        token, kernel = value(session, "token"), kernel_of(session)
        processes = [kernel, *descendants(kernel)]
        session.pause()
        session.pause()
        await_end(processes)
        assert stored(base) == ["paused"]
        assert "killed" not in session.run("pass").stderr
        assert shown(session) == expected(token)
        session.pause()
    assert stored(base) == []


def test_another_program_resumes_it_with_its_snapshots(policy, base):
    with redoubt.Session(session="work", **policy) as session:
        value(session, MAKE)
        token = value(session, "token")
        session.snapshot("made")
        value(session, "rows.clear()\n!rm /tmp/a b.csv")
        session.pause()
    program = (
        f"import redoubt; s = redoubt.Session(session='work', resume=True, **{policy!r})\n"
        "print(s.run('rows, os.path.exists(\"b.csv\")').value); s.rollback('made'); s.pause()"
    )
    env = os.environ | {"PYTHONPATH": os.path.dirname(redoubt.__path__[0])}
    assert subprocess.check_output([sys.executable, "-c", program], env=env) == b"([], False)\n"
    with redoubt.Session(session="work", resume=True, **policy) as session:
        assert shown(session) == expected(token)


def test_a_start_that_does_not_resume_it_loses_nothing(policy):
    with redoubt.Session(session="work", **policy) as session:
        value(session, "open('/tmp/a', 'w').write('kept'); n = 1")
        session.pause()
    with redoubt.Session(session="work", **policy) as other:
        result = other.run("n")
        assert result.error.name == "NameError"
        assert "paused state is kept" in result.stderr
        with pytest.raises(redoubt.StartError, match="in use"):
            redoubt.Session(session="work", resume=True, **policy)
    for wrong, cause in (
        ({"files": "guarded"}, "only under --files scratch"),
        ({"memory": "4M"}, "cannot start|--memory"),
        ({"session": "wrok"}, "no session of this name is paused"),
    ):
        with pytest.raises(redoubt.StartError, match=cause):
            redoubt.Session(resume=True, **{"session": "work"} | policy | wrong)
    with pytest.raises(ValueError, match="needs the name"):
        redoubt.Session(resume=True)
    with redoubt.Session(session="work", resume=True, **policy) as session:
        assert value(session, "n, open('/tmp/a').read()") == "(1, 'kept')"
