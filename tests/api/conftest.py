import os

import pytest

from harness import REDOUBT


@pytest.fixture(autouse=True)
def folder(base, monkeypatch):
    """The current one. State and connection files go beside it."""
    monkeypatch.setenv("REDOUBT", REDOUBT)
    monkeypatch.setenv("XDG_STATE_HOME", str(base / "state"))
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(base / "runtime"))
    (base / "work").mkdir()
    monkeypatch.chdir(base / "work")
    return base / "work"


@pytest.fixture
def policy(python):
    return {"python": python, "env": [name for name in os.environ if name.startswith("OPENBLAS_")]}
