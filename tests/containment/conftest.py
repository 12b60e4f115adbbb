import os
import tempfile

import pytest

from users import ORDINARY_UID, User


def pytest_generate_tests(metafunc):
    """Root runs each case as both. In a guest, each scenario is one user."""
    if "user" in metafunc.fixturenames:
        kinds = ["root", "ordinary"]
        if "REDOUBT_GUEST" in os.environ:
            kinds = ["ordinary" if os.geteuid() else "root"]
        metafunc.parametrize("user", kinds, indirect=True)


@pytest.fixture
def user(request):
    if request.param == "root" and os.geteuid() != 0:
        pytest.skip("only root can run this half")
    # Not pytest's own folder, which is closed to other users.
    with tempfile.TemporaryDirectory(prefix="redoubt-test-") as base:
        made = User(base, 0 if request.param == "root" else os.geteuid() or ORDINARY_UID)
        yield made
        made.stop()
