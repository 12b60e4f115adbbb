"""Whatever a session does, and however often it dies, it ends as on plain IPython.

REDOUBT_SESSIONS sets how many are tried.
"""

import os

import pytest

from sessions import compare

SESSIONS = int(os.environ.get("REDOUBT_SESSIONS", "40"))
PER_KERNEL = 20


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, SESSIONS, PER_KERNEL))
def test_every_value_and_identity_is_as_on_ipython(start, first):
    kernel = start("--heal=off", "--checkpoints=off")
    different, doubted = compare(kernel, range(first, first + PER_KERNEL))
    assert different == {}
    assert doubted == {}
