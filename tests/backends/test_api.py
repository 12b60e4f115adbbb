"""What the Python API passes in and out, on every back end."""

import sys

import pytest

import redoubt
from harness import REDOUBT

pytestmark = pytest.mark.timeout(600)


def test_tools_values_and_files_pass_and_outlast_a_crash(backend, base, monkeypatch):
    monkeypatch.setenv("REDOUBT", str(REDOUBT))
    monkeypatch.setenv("XDG_STATE_HOME", str(base / "state"))
    (base / "folder").mkdir()
    calls = []
    tools = {"count": lambda: calls.append(1) or len(calls)}
    policy = {"backend": backend, "python": sys.executable, "timeout": 300}
    with redoubt.Session(folder=base / "folder", tools=tools, **policy) as session:
        session.set("data", b"x" * 100_000)
        session.files.write("/tmp/a", "text")
        with pytest.raises(FileNotFoundError):
            session.files.read("/tmp/absent")
        assert session.run("ones = [count()]; open('/tmp/a').read()").value == "'text'"
        assert session.run("import os; os.abort()").error.name == "InterpreterCrashed"
        assert session.get("data") == b"x" * 100_000
        assert session.run("ones[0], count()").value == "(1, 2)"
