"""A back end is never weaker than asked for: what it lacks or cannot honour stops the start."""

import json
import os
import sys

import pytest

from harness import redoubt

PYTHON = f"--python={sys.executable}"
OTHERS = ["podman", "gvisor", "microvm", "wasm"]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--backend=docker"], "native, podman, gvisor, microvm, wasm or landlock"),
        (["--image=python"], "--image: the back end native"),
        *[
            ([flag, f"--backend={backend}"], f"{flag.partition('=')[0]}")
            for backend in OTHERS[1:]
            for flag in ("--allow-host=example.invalid", "--checkpoints=auto", "--image=python")
        ],
    ],
)
def test_a_flag_that_cannot_be_honoured_is_refused_by_name(flags, named):
    result = redoubt("exec", PYTHON, *flags, "-c", "print('ran')")
    assert (result.returncode, result.stdout) == (125, "")
    assert named in result.stderr.splitlines()[0]


@pytest.mark.parametrize("name", OTHERS)
def test_a_missing_runtime_gets_its_install_command(base, name):
    env = os.environ | {"PATH": str(base), "XDG_STATE_HOME": str(base / "state")}
    result = redoubt(
        "exec", PYTHON, f"--backend={name}", "--files=none", "-c", "print('ran')", env=env
    )
    assert (result.returncode, result.stdout) == (125, "")
    assert "apt install" in result.stderr


@pytest.mark.parametrize("name", ["microvm", "wasm"])
def test_one_that_is_not_prepared_says_how(base, name):
    env = os.environ | {"XDG_CACHE_HOME": str(base), "XDG_STATE_HOME": str(base / "state")}
    result = redoubt("exec", PYTHON, f"--backend={name}", "--files=none", "-c", "", env=env)
    assert (result.returncode, f"redoubt prepare {name}" in result.stderr) == (125, True)


@pytest.mark.timeout(600)
def test_the_doctor_tries_each(base):
    done = redoubt("doctor", "--json", PYTHON, env=os.environ | {"XDG_STATE_HOME": str(base)})
    checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
    allowed = {"ok"} if "CI" in os.environ else {"ok", "untried"}
    assert {checks[name]["status"] for name in OTHERS} <= allowed, done.stdout
