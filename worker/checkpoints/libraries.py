"""What some libraries keep outside the process, in ways that /proc does not show."""

import gc
import os
import sys
from typing import Any

from ..values.kinds import loaded, members

_LOKY = ("joblib.externals.loky", "loky")

# Their finalizers would wait for what is gone.
_discarded: list[Any] = []


def list_closed_databases() -> list[tuple[Any, set[str]]]:
    """dbm.dumb, which shelve may use, has its index in memory and opens its files for each call."""
    kind = loaded("dbm.dumb", "_Database")
    return [
        (each, {os.fsdecode(os.path.realpath(path)) for path in (each._datfile, each._dirfile)})
        for each in (gc.get_referrers(kind) if kind else ())
        if type(each) is kind and getattr(each, "_index", None) is not None
    ]


def reseed_tls() -> None:
    """OpenSSL tells a fork by its pid, which a restored worker keeps. Keys must not repeat."""
    if add := loaded("_ssl", "RAND_add"):
        add(os.urandom(48), 48.0)


def forget_helpers() -> None:
    """A restored worker starts without their processes."""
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
