"""For tests of the Python API."""

import os
from pathlib import Path

from harness import descendants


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
