"""Nothing stays behind: no process, mount, cgroup or temporary folder."""

import contextlib
import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import PATIENCE, REDOUBT, await_end, descendants, is_running, wait_until
from users import PYTHON


class Traces:
    """What the runs of one test could leave. Their processes are known by a mark."""

    def __init__(self, base):
        self.base = base
        self.mark = f"MARK={base}"
        self.env = {"XDG_STATE_HOME": str(base / "state"), "MARK": str(base)}
        self.folder = base / "work"
        self.folder.mkdir()
        self.options = {"cwd": self.folder, "env": os.environ | self.env}

    def run(self, *command):
        # With no Python on PATH, none is probed, which would take most of the time.
        options = self.options | {"env": self.env | {"PATH": "", "HOME": str(self.base)}}
        arguments = [REDOUBT, "exec", "--env=MARK", "--", *command]
        done = subprocess.run(
            arguments, input=b"", capture_output=True, timeout=PATIENCE, **options
        )
        assert done.returncode == 0, done.stderr

    def processes(self):
        def marked(pid):
            try:
                return self.mark.encode() in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
            except OSError:
                return False

        return [pid for pid in os.listdir("/proc") if pid.isdigit() and marked(pid)]

    def check(self):
        """After one more start, which sweeps."""
        wait_until(lambda: not self.processes(), "the processes to end")
        abandoned = list(filter(is_abandoned, cgroups()))
        self.run("true")
        assert str(self.base) not in Path("/proc/self/mountinfo").read_text()
        assert list((self.base / "state/redoubt/sessions").iterdir()) == []
        assert [group for group in abandoned if group.exists()] == []


def cgroups():
    """Redoubt's, beneath ours."""
    found = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        own = Path(f"/sys/fs/cgroup/{names}{path.removesuffix('/redoubt-callers')}")
        found += own.glob("redoubt-[0-9]*-*")
    return found


def is_abandoned(group):
    """Its name holds the pid of its launcher, which removes it before it ends."""
    return not is_running(group.name.split("-")[1]) and group.exists()


@pytest.fixture
def traces(base):
    return Traces(base)


@pytest.mark.slow
def test_500_runs_leave_nothing(traces):
    script = "echo > a; echo > /tmp/a; sleep 100 & setsid sleep 100 &"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: traces.run("sh", "-c", script), range(500)))
    assert traces.processes() == []
    assert list((traces.base / "state/redoubt/sessions").iterdir()) == []
    traces.check()


@pytest.mark.parametrize("with_launcher", [False, True], ids=["kernel", "kernel and launcher"])
@pytest.mark.slow
def test_sigkill_at_random_moments_leaves_nothing(traces, start, with_launcher):
    moments = random.Random(3)
    for number in range(10):
        kernel = start("--env=MARK", cwd=traces.folder, env=traces.env, python=PYTHON, ready=False)
        if number % 3 == 0:
            kernel.wait_for_ready()
            kernel.start("import os; os.system('setsid sleep 100 &'); print('go'); os.abort()")
        time.sleep(moments.uniform(0, 0.08))
        tree = descendants(kernel.process.pid)
        for pid in [*(tree[:1] if with_launcher else []), kernel.process.pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        await_end(tree)
    traces.check()
