import shutil
import subprocess
import tempfile
import types
from pathlib import Path

import pytest

from harness import ROOT
from installs import without_checkout


@pytest.fixture(scope="session")
def made():
    """The packages and a `make install`, from a copy of this tree whose build is then deleted."""
    # Not pytest's own folder, which is closed to other users.
    with tempfile.TemporaryDirectory(prefix="redoubt-test-") as name:
        base = Path(name)
        base.chmod(0o755)
        tree, stage = base / "tree", base / "stage"
        shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns("build", ".git", "__pycache__"))
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        for command in (
            ["git", "init", "--quiet"],
            ["git", "add", "."],
            ["git", *identity, "commit", "--quiet", "--message=All"],
            ["make", "deb", "wheel"],
            ["make", "install", f"DESTDIR={stage}", "PREFIX=/opt/r & d"],
            ["make", "install", f"PREFIX={base / 'prefix'}"],
        ):
            subprocess.run(command, cwd=tree, env=without_checkout(), check=True)
        shutil.move(tree / "build/dist", base)
        shutil.rmtree(tree / "build")
        (deb,), (wheel,) = base.glob("dist/*.deb"), base.glob("dist/*.whl")
        yield types.SimpleNamespace(
            base=base, tree=tree, stage=stage, prefix=base / "prefix", deb=deb, wheel=wheel
        )


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(900))
