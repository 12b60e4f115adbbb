import contextlib

import pytest

from assistants import Assistant


@pytest.fixture
def serve(base):
    """Starts a server for one test."""
    with contextlib.ExitStack() as stack:

        def start_server(*flags, **options):
            started = Assistant(base, *flags, **options)
            stack.callback(started.stop)
            return started

        yield start_server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A server that the tests of one file share."""
    shared = Assistant(tmp_path_factory.mktemp("shared"))
    yield shared
    assert shared.stop() == 0
