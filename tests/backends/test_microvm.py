"""What is particular to the microvm back end. Each start boots a guest, so there are few."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from harness import PATIENCE, REDOUBT, redoubt, wait_until

pytestmark = [
    pytest.mark.timeout(600),
    pytest.mark.xdist_group("microvm"),
    pytest.mark.parametrize("backend", ["microvm"], indirect=True),
]

SURVEY = r"""
import os, pty, socket, sys, tempfile, threading, time
assert os.environb[b'ODD'] == b'\xff "a b"\n' and os.fsencode(os.getcwd()).endswith(b'/a, \xff')
assert 'CapPrm:\t0000000000000000' in open('/proc/self/status').read()
assert not os.access('/proc/sys/kernel/core_pattern', os.W_OK)
assert [name for _, name in socket.if_nameindex()] == ['lo']
socket.create_connection((server := socket.create_server(('localhost', 0))).getsockname())
(local := socket.socket(socket.AF_UNIX)).bind('/dev/shm/socket'), local.listen()
socket.socket(socket.AF_UNIX).connect('/dev/shm/socket')
assert os.isatty(pty.openpty()[1])
with tempfile.TemporaryFile() as nameless:
    assert nameless.write(b'x') == nameless.seek(0, os.SEEK_END)
with open('made.txt', 'w') as file:
    file.write(str(time.time()))
try:
    for count in range(100):
        threading.Thread(target=time.sleep, args=[1000], daemon=True).start()
except RuntimeError:
    print(count, flush=True)
hog = b'x' * (200 << 20)
"""


def test_the_guest_is_fit_for_use_and_keeps_the_limits(backend, user):
    guest = Path("redoubt/backends", backend)
    shutil.copytree(os.environ["XDG_CACHE_HOME"] / guest, user.base / "cache" / guest)
    user.env |= {"XDG_CACHE_HOME": str(user.base / "cache"), "ODD": os.fsdecode(b'\xff "a b"\n')}
    folder = user.folder / os.fsdecode(b"a, \xff")
    folder.mkdir()
    flags = "--files=rw", "--env=ODD", "--pids=10", "--memory=100M", "--timeout=5m"
    begun = time.time()
    result = user.confined(SURVEY, f"--backend={backend}", *flags, cwd=folder)
    assert (result.exit_code, result.limit, result.stderr) == (137, "memory", "")
    assert result.stdout == "8\n"
    made = folder / "made.txt"
    assert made.stat().st_uid == user.uid
    assert begun < float(made.read_text()) < time.time()


def test_a_slow_reader_loses_nothing_when_the_guest_ends(backend, base):
    code = "print('x' * 900_000); open('done', 'w')"
    flags = f"--backend={backend}", "--python=/usr/bin/python3", "--files=rw", "--timeout=5m"
    env = os.environ | {"XDG_STATE_HOME": f"{base}-state"}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen([REDOUBT, "exec", *flags, "-c", code], cwd=base, env=env, **pipes) as run:
        wait_until(lambda: (base / "done").exists() or run.poll() is not None, "the code to end")
        time.sleep(3)  # no event tells that the guest has not switched itself off
        assert (len(run.communicate(timeout=PATIENCE)[0]), run.returncode) == (900_001, 0)


@pytest.mark.parametrize(
    "flag", ["--memory=0", "--memory=32M", "--file-size=1M", "--mount=/usr:/dev/shm/usr"]
)
def test_what_it_cannot_honour_is_refused_by_name(backend, flag):
    result = redoubt("exec", f"--backend={backend}", flag, "-c", "")
    assert result.returncode
    assert f"{flag.partition('=')[0]}: " in result.stderr
    assert backend in result.stderr


@pytest.mark.parametrize(
    ("emptied", "remedy"),
    [("PATH", "apt install qemu-system-x86"), ("XDG_CACHE_HOME", "redoubt prepare microvm")],
)
def test_a_missing_part_comes_with_its_remedy(backend, base, emptied, remedy):
    flags = f"--backend={backend}", "--python=/usr/bin/python3", "--files=none"
    result = redoubt("exec", *flags, "-c", "", env=os.environ | {emptied: str(base)})
    assert result.returncode
    assert remedy in result.stderr


def test_preparing_without_apt_says_so_and_leaves_nothing(backend, base):
    env = os.environ | {"PATH": str(base), "XDG_CACHE_HOME": str(base)}
    result = redoubt("prepare", backend, env=env)
    assert result.returncode
    assert "cannot run apt-cache" in result.stderr
    assert not os.listdir(base / "redoubt/backends")
