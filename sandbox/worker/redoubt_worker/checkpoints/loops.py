"""Gives an heir's event loops an epoll set and a wake-up socket of their own."""

import contextlib
import os
import select
import selectors
import signal
import socket
from typing import Any


def _is_listener(handle: Any) -> bool:
    return getattr(getattr(handle, "_callback", None), "__name__", "") == "_accept_connection"


def renew(loop: Any) -> set[int]:
    """Returns the descriptors that work again."""
    ends = loop._ssock.fileno(), loop._csock.fileno()
    for fd, new in zip(ends, socket.socketpair(), strict=True):
        with new:
            new.setblocking(False)
            os.dup2(new.fileno(), fd, inheritable=False)
    if loop._signal_handlers:
        signal.set_wakeup_fd(ends[1])
    with select.epoll() as events:
        for key in loop._selector.get_map().values():
            reads = key.events & selectors.EVENT_READ
            writes = key.events & selectors.EVENT_WRITE
            # A dead connection reads as ended. A dead listener would be ready for ever.
            if not _is_listener(key.data[0]):
                with contextlib.suppress(OSError):
                    events.register(
                        key.fd, (reads and select.EPOLLIN) | (writes and select.EPOLLOUT)
                    )
        os.dup2(events.fileno(), loop._selector.fileno(), inheritable=False)
    return set(ends)
