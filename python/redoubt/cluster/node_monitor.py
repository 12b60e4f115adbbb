"""Ends the tasks that Ray would never report on, or only many minutes later.

A node that loses its power closes no connection. Ray counts it as dead within about a minute, but
lets its tasks run on until their own connections time out. After `ray.shutdown` none ever ends.
"""

import contextlib
import threading
import time
from concurrent.futures import Future, InvalidStateError

import ray

from redoubt.executors import Node
from redoubt.program import Ending

LOOK_SECONDS = 2

# With the job that each belongs to.
_watched: dict[Future[Ending], tuple[Node, str | None]] = {}
_lock = threading.Lock()


def _find_job() -> str | None:
    return str(ray.get_runtime_context().get_job_id()) if ray.is_initialized() else None


def end_with_node(ended: Future[Ending], node: Node) -> None:
    """One thread looks for all tasks, for as long as there are any."""
    with _lock:
        if not _watched:
            threading.Thread(target=_keep_looking, name="redoubt-monitor", daemon=True).start()
        _watched[ended] = node, _find_job()


def end(ended: Future[Ending], status: int, cause: str) -> None:
    """Both Ray and the monitor may report an end. The first holds."""
    with contextlib.suppress(InvalidStateError):
        ended.set_result(Ending(status, b"", cause))


def _look(watched: dict[Future[Ending], tuple[Node, str | None]]) -> None:
    current = _find_job()
    dead = {each["NodeID"] for each in ray.nodes() if not each["Alive"]} if current else set()
    for ended, (node, job) in watched.items():
        if job != current:
            end(ended, 1, "this process has left its Ray cluster")
        elif node.identity in dead:
            end(ended, 1, "its node has stopped answering")


def _keep_looking() -> None:
    while True:
        time.sleep(LOOK_SECONDS)
        with _lock:
            watched = _watched.copy()
        # The head is busy, or Ray is just shutting down. The next look will tell.
        with contextlib.suppress(Exception):
            _look(watched)
        with _lock:
            for ended in filter(Future.done, watched):
                del _watched[ended]
            if not _watched:
                return
