import tempfile
from pathlib import Path

import pytest

from clusters import Rig


@pytest.fixture(scope="session")
def whole_rig(no_config):
    # Not pytest's own folder, which is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as base:
        rig = Rig(Path(base))
        yield rig
        rig.close()


@pytest.fixture
def rig(whole_rig, base, monkeypatch):
    """With two live nodes, and a current folder that both have."""
    whole_rig.mend()
    (base / "folder").mkdir()
    monkeypatch.chdir(base / "folder")
    return whole_rig


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(600))
