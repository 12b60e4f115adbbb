"""What the API raises. A cell's failure is no exception, but part of its result."""

import contextlib
from collections.abc import Iterator

from zmq import ZMQError


class RedoubtError(RuntimeError):
    """A session cannot do what it was asked."""


class StartError(RedoubtError):
    """No kernel could be started. The text has the cause, and the remedy if one is known."""


@contextlib.contextmanager
def starting() -> Iterator[None]:
    """For when this process is out of descriptors, or the like."""
    try:
        yield
    except (OSError, ZMQError) as error:
        raise StartError(f"cannot start a kernel: {error}") from error
