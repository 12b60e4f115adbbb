"""Runs the cases of tests/data/state.toml, whose header explains their steps."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

import tomllib

from harness import IPYKERNEL_SPEC, PATIENCE, ROOT, SEGFAULT, redoubt

UNDO = "%redoubt undo"
# It binds no name, so that a case cannot lean on it.
POLARS_THREADS = "__import__('polars').DataFrame({'a': [1, 2]}).group_by('a').len();"
READY = "ready for the kill"


class Way(NamedTuple):
    flags: tuple = ()
    first_cells: tuple = ()
    kills: bool = False
    may_refuse: bool = False


WAYS = {
    "defaults": Way(),
    "beside-threads": Way(first_cells=(POLARS_THREADS,)),
    "no-checkpoints": Way(flags=("--checkpoints=off",), may_refuse=True),
    "killed": Way(kills=True, may_refuse=True),
}


class Refused(Exception):
    """A cell raised StateLost."""


class Notebook:
    """One session in one folder, which goes on in a new kernel after a kill."""

    def __init__(self, start, base, *flags, **options):
        self.folder = base / "work"
        self.folder.mkdir(parents=True)
        self.env = {"XDG_STATE_HOME": str(base / "state")}
        options |= {"cwd": self.folder, "env": self.env}
        options["connection_file"] = str(base / "connection.json")
        self._start = lambda: start(*flags, **options)
        self.kernel = self._start()

    def run(self, code):
        """A cell that either succeeds or is refused."""
        result = self.kernel.run(code)
        if result.ename == "StateLost":
            raise Refused(f"{code}\n{result.evalue}")
        assert result.status == "ok", f"{code}\n{result.stderr}\n{result.traceback}"
        return result

    def crash(self, code=""):
        result = self.kernel.run(f"{code}\n{SEGFAULT}")
        if result.ename == "StateLost":
            raise Refused(f"{code}\n{result.evalue}")
        assert result.ename == "InterpreterCrashed", f"{code}\n{result.traceback}"

    def kill(self, code=""):
        """While it is idle, or in a cell that has run `code`."""
        if code:
            cell = f"{code}\nprint({READY!r}, flush=True)\n__import__('time').sleep(1000)"
            message = self.kernel.await_message(
                self.kernel.submit(cell),
                lambda m: m["msg_type"] == "error" or READY in m["content"].get("text", ""),
            )
            if message["content"].get("ename") == "StateLost":
                raise Refused(f"{code}\n{message['content']['evalue']}")
            assert message["msg_type"] == "stream", message["content"]
        self.kernel.kill()
        self.kernel = self._start()

    def shut_down_and_apply(self):
        self.kernel.stop()
        applied = redoubt("changes", "apply", cwd=self.folder, env=os.environ | self.env)
        assert applied.returncode == 0, applied.stderr


def load_cases(name):
    cases = tomllib.loads((ROOT / "tests/data" / name).read_text())["case"]
    return {case["name"]: case["steps"] for case in cases}


def run_on_host(folder, step):
    code = step["host"] + ("\nprint(repr(seen))" if "is" in step else "")
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip() == step.get("is", ""), f"{step} gave {done.stdout}"


def run_step(notebook, step, kills=False):
    match step:
        case str():
            notebook.run(step)
        case {"cell": code, "is": wanted}:
            result = notebook.run(code)
            assert result.value == wanted, f"{step} gave {result.value}\n{result.stderr}"
        case {"death": code}:
            time.sleep(0.5)  # a user's pause, which is part of the case
            if kills:
                notebook.kernel.await_saves()
            (notebook.kill if kills else notebook.crash)(code)
        case {"undone": cells}:
            for code in (*cells, UNDO):
                notebook.run(code)
        case {"host": _}:
            if step.get("applied"):
                notebook.shut_down_and_apply()
            run_on_host(notebook.folder, step)
        case _:
            raise ValueError(f"an unknown step: {step}")


def run_case(start, base, steps, way):
    """Returns None if all was right, or the cell that was refused and why. A wrong value fails."""
    notebook = Notebook(start, base, *way.flags)
    try:
        for step in (*way.first_cells, *steps):
            run_step(notebook, step, way.kills)
    except Refused as refusal:
        return str(refusal)
    return None


def run_case_on_ipykernel(start, base, steps):
    notebook = Notebook(start, base, spec=IPYKERNEL_SPEC)
    for step in steps:
        match step:
            case {"death": _} | {"undone": _}:
                pass
            case {"applied": True}:
                notebook.kernel.stop()
                run_on_host(notebook.folder, step)
            case _:
                run_step(notebook, step)
