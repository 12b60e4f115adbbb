"""Runs Redoubt, and the unconfined controls, as root or as an ordinary user."""

import json
import os
import shlex
import shutil
import subprocess
import types
from pathlib import Path

from harness import BLAS_FLAGS, PATIENCE, REDOUBT, Kernel

ORDINARY_UID = 61234
# Any user can run it, wherever the tests' own Python is.
PYTHON = "/usr/bin/python3"


def successes(result):
    assert result.stderr == ""
    return result.stdout.split()


class User:
    """All of its files are in `base`: a home, the working folder, state, config and the program."""

    def __init__(self, base, uid):
        self.base, self.uid = Path(base), uid
        self.home, self.folder = self.base / "home", self.base / "work"
        self.state = self.base / "state/redoubt"
        self.home.mkdir()
        self.folder.mkdir()
        self.program = shutil.copy(REDOUBT, self.base)
        shutil.copy(f"{REDOUBT}-main", self.base)
        self.env = os.environ | {
            "HOME": str(self.home),
            "XDG_STATE_HOME": str(self.base / "state"),
            "XDG_CONFIG_HOME": str(self.base / "config"),
            "XDG_CACHE_HOME": str(self.base / "cache"),
        }
        for name in ("XDG_DATA_HOME", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
            self.env.pop(name, None)
        switch = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        self.prefix = [] if uid == os.geteuid() else switch
        # Only root's, since chown changes a file's date even if not its owner.
        change = ["-exec", "chown", "-h", f"{uid}:{uid}", "{}", "+"]
        self._handover = ["find", str(self.base), "-uid", "0", *change]
        self.kernels, self.flags = [], []

    def own(self):
        """Hands over the files that the test has made since."""
        if self.prefix:
            subprocess.run(self._handover, check=True)

    def start(self, *command, **options):
        self.own()
        options = {"cwd": self.folder, "env": self.env, "stdin": subprocess.DEVNULL} | options
        return subprocess.Popen([*self.prefix, *map(str, command)], **options)

    def run(self, *command, input="", **options):
        self.own()
        options = {"cwd": self.folder, "env": self.env, "timeout": PATIENCE} | options
        command = [*self.prefix, *map(str, command)]
        return subprocess.run(command, input=input, capture_output=True, text=True, **options)

    def redoubt(self, *arguments, **options):
        return self.run(self.program, *arguments, **options)

    def unconfined(self, code, **options):
        return self.run(PYTHON, "-c", code, **options)

    def confined(self, code, *flags, **options):
        """The members of `exec --json`, and Redoubt's own stderr as `notices`."""
        arguments = [
            "exec",
            "--json",
            f"--python={PYTHON}",
            *BLAS_FLAGS,
            *self.flags,
            *flags,
            "-c",
            code,
        ]
        done = self.redoubt(*arguments, **options)
        assert done.stdout, done.stderr
        result = types.SimpleNamespace(**json.loads(done.stdout), notices=done.stderr)
        assert result.exit_code == done.returncode, done.stderr
        return result

    def kernel(self, *flags, cwd=None, env=None, **options):
        # The manager writes its files as whoever runs the tests, so they change hands first.
        handover = ["sh", "-c", f'{shlex.join(self._handover)}; exec "$@"', "sh"]
        program = [*handover, *self.prefix] if self.prefix else []
        kernel = Kernel(
            self.base / f"k{len(self.kernels)}",
            PYTHON,
            *self.flags,
            *flags,
            cwd=cwd or self.folder,
            env=self.env | (env or {}),
            program=[*program, self.program],
            **options,
        )
        self.kernels.append(kernel)
        return kernel.wait_for_ready()

    def stop(self):
        for kernel in self.kernels:
            kernel.stop()
