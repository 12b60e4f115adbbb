import os
import subprocess
from pathlib import Path

import pytest

from harness import REDOUBT, ROOT

BACKENDS = ["native", "podman", "gvisor", "microvm", "wasm", "landlock"]


@pytest.fixture(scope="session", autouse=True)
def prepared(no_config):
    """`make test-backends` has run `redoubt prepare` with this as the cache."""
    folder = Path(os.environ["XDG_CACHE_HOME"], "redoubt")
    folder.mkdir(exist_ok=True)
    (ROOT / "build/cache/redoubt/backends").mkdir(parents=True, exist_ok=True)
    (folder / "backends").symlink_to(ROOT / "build/cache/redoubt/backends")


@pytest.fixture(
    scope="module", params=[pytest.param(b, marks=pytest.mark.xdist_group(b)) for b in BACKENDS]
)
def backend(request):
    """Outside CI, one whose runtime is missing is skipped."""
    command = [
        REDOUBT,
        "exec",
        f"--backend={request.param}",
        "--files=none",
        "--timeout=1ms",
        "-c",
        "",
    ]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, stdin=subprocess.DEVNULL, text=True
    ) as trial:
        try:
            words = trial.communicate(timeout=1)[1]
        except subprocess.TimeoutExpired:
            trial.terminate()
            words = ""
    if "CI" not in os.environ and ("not on PATH" in words or "not been prepared" in words):
        pytest.skip(words)
    return request.param
