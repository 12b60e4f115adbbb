"""What some libraries keep of their helper processes, which a restored worker starts without."""

import sys
from typing import Any

from ..tracking.kinds import loaded, members

_LOKY = ("joblib.externals.loky", "loky")

# Their finalizers would wait for what is gone.
_discarded: list[Any] = []


def forget_helpers() -> None:
    for package in _LOKY:
        if executor := loaded(f"{package}.reusable_executor", "_executor"):
            _discarded.append(executor)
            members(sys.modules[f"{package}.reusable_executor"])["_executor"] = None
    for package in ("multiprocessing", *(f"{each}.backend" for each in _LOKY)):
        if tracker := loaded(f"{package}.resource_tracker", "_resource_tracker"):
            tracker._fd = tracker._pid = None
    if server := loaded("multiprocessing.forkserver", "_forkserver"):
        server._forkserver_pid = server._forkserver_alive_fd = server._forkserver_address = None
    if children := loaded("multiprocessing.process", "_children"):
        _discarded.extend(children)
        children.clear()
