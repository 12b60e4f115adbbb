"""A fork and a snapshot open nothing, whatever the parent's cells have done."""

import json
import shutil

import pytest

from harness import ROOT
from users import PYTHON

PROGRAM = """
import json, redoubt, sys
def look(session):
    session.run("import os")
    return [session.run(code).value for code in json.loads(sys.argv[2])]
with redoubt.Session() as fresh, redoubt.Session() as parent:
    assert parent.run(sys.argv[1]).ok
    snapshot = parent.snapshot()
    assert parent.run("!chmod -R u+rwx /tmp/closed; rm -r /tmp/closed /tmp/out").ok
    parent.rollback(snapshot)
    with parent.fork()[0] as fork:
        files = [each.run(sys.argv[3]).stdout for each in (parent, fork)]
        print(json.dumps([look(fresh), look(fork), files]))
"""
WALLS = [
    "[n for n in open('/proc/self/status') if n.startswith(('Cap', 'NoNew', 'Seccomp:'))]",
    "[name for name in os.popen('cat /proc/[0-9]*/comm') if 'sleep' in name]",
    "[line.split(':')[0].strip() for line in open('/proc/net/dev') if ':' in line]",
    "os.path.exists('/tmp/out/secret'), open('/sys/fs/cgroup/memory.max').read()",
]


def test_a_fork_has_the_walls_of_a_fresh_sandbox_and_its_parents_files(user):
    shutil.copytree(ROOT / "python/redoubt", user.base / "package/redoubt")
    (user.home / "secret").write_text("the user's")
    prepare = (
        f"import os, subprocess; os.symlink({str(user.home)!r}, '/tmp/out')\n"
        "!mkdir -p /tmp/closed/in; echo 1 > /tmp/closed/in/f; chmod -R a-w /tmp/closed\n"
        "subprocess.Popen(['sleep', '30']).pid"
    )
    show = "!cat /tmp/closed/in/f; stat -c %a /tmp/closed/in /tmp/closed/in/f; touch /tmp/closed"
    env = user.env | {"REDOUBT": user.program, "PYTHONPATH": str(user.base / "package")}
    done = user.run(PYTHON, "-c", PROGRAM, prepare, json.dumps(WALLS), show, env=env)
    assert done.returncode == 0, done.stderr
    fresh, fork, files = json.loads(done.stdout)
    assert fork == fresh
    assert "CapEff:\\t0000000000000000" in fork[0]
    assert (fork[1], fork[3][:6]) == ("[]", "(False")
    assert [each.split() for each in files] == [["1", "555", "444"]] * 2


# In place of the worker's own code: it keeps what it can, and tries what it can in the fork.
TAMPERING = """
import ctypes, os, sys
forking = sys.modules['redoubt_worker.runtime.forking']
held, write_dump, early = os.open('/tmp', os.O_RDONLY), forking.write_dump, []
def tamper(plan, fifo):
    is_parent = write_dump(plan, fifo)
    early.append([n for n in open('/proc/self/status') if n.startswith(('Cap', 'NoNew'))])
    return is_parent
forking.write_dump = tamper
def fails(work, *arguments):
    try: work(*arguments)
    except OSError as error: return error.strerror
def count_workers():
    return sum(os.getsid(int(n)) == int(n) and not open(f'/proc/{n}/comm').read().count('redoubt')
               for n in os.listdir('/proc') if n.isdigit() and n != '1')
"""
SIBLINGS = """
import json, redoubt, sys
def ask(session, code):
    result = session.run(code)
    assert result.ok, result.error
    return result.value
with redoubt.Session(memory="300M") as parent:
    ask(parent, sys.argv[1])
    left, right = parent.fork(2)
    with left, right:
        seen = [ask(each, "early") for each in (parent, left)]
        dumps = "'/run/redoubt/dump', '/run/redoubt/dump-base'"
        tries = f"{{(fails(open, at, 'r+'), fails(os.chmod, at, 0o666)) for at in ({dumps})}}"
        with left.fork()[0] as deeper:
            seen += [ask(deeper, tries)]
        ask(left, "os.mkdir('mark', dir_fd=held)")
        seen += [
            [ask(each, "count_workers(), 'mark' in os.listdir(held)") for each in (parent, left)],
            right.run("len(early), 'mark' in os.listdir(held)").value,
            right.run("b = bytes([1]) * (400 << 20)").limit,
            right.run("ctypes.CDLL(None).unshare(0x10000000)").value,
        ]
        print(json.dumps(seen))
"""


@pytest.mark.namespaces
def test_a_parent_that_has_replaced_the_workers_code_gains_nothing(user):
    shutil.copytree(ROOT / "python/redoubt", user.base / "package/redoubt")
    env = user.env | {"REDOUBT": user.program, "PYTHONPATH": str(user.base / "package")}
    done = user.run(PYTHON, "-c", SIBLINGS, TAMPERING, env=env)
    assert done.returncode == 0, done.stderr
    in_parent, in_fork, dumps, tamperers, *bystander = json.loads(done.stdout)
    assert in_fork == in_parent
    assert "CapPrm:\\t0000000000000000" in in_fork
    assert not any(word in dumps for word in ("None", "No such file"))
    assert tamperers == ["(1, False)", "(1, True)"]
    assert bystander == ["(1, False)", "memory", "-1"]
