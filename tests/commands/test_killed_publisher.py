"""SIGKILL loses no held change, and leaves no half of anything in the real folder."""

import os
import random
import signal
import subprocess

import pytest

from folders import GUARDED, PRELUDE, contents, fill, guarded, seen_by
from harness import PATIENCE, await_end, descendants, is_running
from users import PYTHON

COUNT, SIZE = 60, 100_000


@pytest.mark.slow
def test_held_changes_outlast_a_crash_a_restart_and_sigkill(fresh):
    fill(fresh.folder, {"own.csv": "user", "tree/a.csv": ""})
    real = contents(fresh.folder)
    fresh.ok(f"{PRELUDE}Path('own.csv').write_text('cell'); shutil.rmtree('tree')")
    fresh.crash()
    assert seen_by(fresh) == {"own.csv": "cell"}
    fresh.manager.restart_kernel()
    assert fresh.wait_for_ready().ok("pass").details["held"] == ["own.csv", "tree"]
    fresh.ok("import time")
    fresh.start("f = open('half.csv', 'w'); f.write('ha'); f.flush(); print('go'); time.sleep(60)")
    fresh.process.kill()
    fresh.manager.restart_kernel(now=True)
    assert seen_by(fresh.wait_for_ready()) == {"own.csv": "cell", "half.csv": "ha"}
    assert contents(fresh.folder) == real


def start_writer(user, letter):
    code = f"""
import sys
for name in ["own.csv", *(f"out/{{i:02}}.csv" for i in range({COUNT}))]:
    open(name, "w").write("{letter}" * {SIZE})
print(flush=True)
sys.stdin.read()"""
    command = [user.program, "exec", f"--python={PYTHON}", GUARDED, "-c", code]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return user.start(*command, **pipes)


def inode_of(path):
    return path.stat().st_ino if path.exists() else None


@pytest.mark.parametrize("victim", ["owner", "launcher"])
@pytest.mark.slow
def test_a_kill_while_publishing_leaves_every_file_whole(user, victim):
    draw = random.Random(victim)
    fill(user.folder, {"own.csv": "user", "out/own.txt": "user"})
    for letter in "abc":
        # Files that an earlier session published are replaced, and the others are new.
        for path in user.folder.glob("out/*.csv"):
            path.unlink()
        user.redoubt("changes", "discard")
        guarded(user, f"for i in range(0, {COUNT}, 2): open(f'out/{{i:02}}.csv', 'w').write('0')")
        mark = user.folder / f"out/{draw.randrange(COUNT // 2):02}.csv"
        before = inode_of(mark)
        with start_writer(user, letter) as owner:
            assert owner.stdout.readline()
            processes = descendants(owner.pid)
            owner.stdin.close()
            while inode_of(mark) == before and owner.poll() is None:
                os.sched_yield()
            if is_running(target := owner.pid if victim == "owner" else processes[0]):
                os.kill(target, signal.SIGKILL)
            owner.wait(PATIENCE)
        await_end(processes)
        assert mark.read_text() == letter * SIZE
        assert {path.read_text() for path in user.folder.glob("out/*.csv")} <= {"0", letter * SIZE}

        # What was not published is still held, and the next session leaves no draft.
        count = f"sum(text == '{letter}' * {SIZE} for text in contents().values())"
        assert guarded(user, f"print({count})").stdout == f"{COUNT + 1}\n"
        rest = {
            path: text for path, text in contents(user.folder).items() if not path[4:6].isdigit()
        }
        assert rest == {"own.csv": "user", "out": None, "out/own.txt": "user"}
