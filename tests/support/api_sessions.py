"""For tests of the Python API."""

import os
from pathlib import Path

from harness import REDOUBT, descendants


def enter_own_folder(base, monkeypatch):
    """Returns the new current one. State and connection files go beside it."""
    monkeypatch.setenv("REDOUBT", REDOUBT)
    monkeypatch.setenv("XDG_STATE_HOME", str(base / "state"))
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(base / "runtime"))
    (base / "work").mkdir()
    monkeypatch.chdir(base / "work")
    return base / "work"


def value(session, code):
    result = session.run(code)
    assert result.ok, result.error
    return result.value


def kernel_of(session):
    """The pid of its kernel process."""
    name = session._session._runner._client.kernel.journal.encode()
    return next(
        pid for pid in descendants(os.getpid()) if name in Path(f"/proc/{pid}/cmdline").read_bytes()
    )
