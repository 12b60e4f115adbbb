"""Whatever a session does, and however often it dies or undoes, it ends as on plain IPython.

REDOUBT_SESSIONS sets how many are tried.
"""

import os

import pytest

from sessions import compare

SESSIONS = int(os.environ.get("REDOUBT_SESSIONS", "80"))
PER_KERNEL = 20
MODES = [("auto", "keep"), ("auto", "rollback"), ("off", "keep"), ("off", "rollback")]


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, SESSIONS, PER_KERNEL))
def test_every_value_and_identity_is_as_on_ipython(start, first):
    checkpoints, on_error = MODES[first // PER_KERNEL % len(MODES)]
    kernel = start("--heal=off", f"--checkpoints={checkpoints}", f"--on-error={on_error}")
    different, doubted = compare(kernel, range(first, first + PER_KERNEL), on_error == "rollback")
    assert different == {}
    assert doubted == {}
