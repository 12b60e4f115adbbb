import sys
from pathlib import Path

import pytest

from harness import BLAS_FLAGS, REDOUBT, redoubt
from lab import make_environment, open_lab


def pytest_collection_modifyitems(items):
    """A browser and a server take long to start on a busy machine."""
    for item in items:
        if "lab" in item.fixturenames:
            item.add_marker(pytest.mark.timeout(300))


@pytest.fixture
def lab(base, python, request):
    """It leaves its last picture in the build folder."""
    done = redoubt("install", "--python", python, *BLAS_FLAGS, env=make_environment(base))
    assert done.returncode == 0, done.stderr
    picture = Path(REDOUBT).with_name(f"jupyterlab-{request.node.name[5:25]}.png")
    with open_lab(base, sys.executable, picture) as opened:
        yield opened
