"""A fork and a snapshot open nothing, whatever the parent's cells have done."""

import json
import shutil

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
    "[n for n in os.listdir('/proc') if n.isdigit() and 'sleep' in open(f'/proc/{n}/comm').read()]",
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
