"""Ends the tasks of nodes that Ray has given up.

A node that loses its power closes no connection. Ray counts it as dead within about a minute, but
lets its tasks run on until their own connections time out, many minutes later.
"""

import contextlib
import threading
import time
from concurrent.futures import Future, InvalidStateError

import ray
from ray.exceptions import RayError

from redoubt.places import Node
from redoubt.program import Ending

LOOK_SECONDS = 2

_watched: dict[Future[Ending], Node] = {}
_lock = threading.Lock()


def end_with_node(ended: Future[Ending], node: Node) -> None:
    """One thread looks for all tasks, for as long as there are any."""
    with _lock:
        if not _watched:
            threading.Thread(target=_keep_looking, name="redoubt-lookout", daemon=True).start()
        _watched[ended] = node


def _list_dead() -> set[str]:
    with contextlib.suppress(RayError):  # the head is busy, or Ray is shutting down
        if ray.is_initialized():
            return {each["NodeID"] for each in ray.nodes() if not each["Alive"]}
    return set()


def _keep_looking() -> None:
    while True:
        time.sleep(LOOK_SECONDS)
        dead = _list_dead()
        with _lock:
            for ended, node in list(_watched.items()):
                if node.identity in dead:
                    with contextlib.suppress(InvalidStateError):
                        ended.set_result(Ending(1, b"", "its node has stopped answering"))
                if ended.done():
                    del _watched[ended]
            if not _watched:
                return
