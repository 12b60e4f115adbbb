"""Gets a cell's functions and classes to processes that multiprocessing starts without a fork.

Those have no `__main__` to find them in, and a pool would wait for their results for ever.
"""

import importlib
import pickle
import sys
import types
from typing import Any

_REMEDY = (
    "{} was defined in a cell, so a process that is not forked cannot find it. Install "
    'cloudpickle, use multiprocessing.get_context("fork"), or define it in a module.'
)


def _may_go_to_new_interpreter() -> bool:
    starting = sys.modules["multiprocessing.context"].get_spawning_popen()
    children = list(sys.modules["multiprocessing.process"]._children)
    launchers = [starting] if starting else [child._popen for child in children]
    return any(getattr(each, "method", "") in ("spawn", "forkserver") for each in launchers)


def _reduce(pickler: object, value: object) -> Any:
    is_definition = isinstance(value, (types.FunctionType, type))
    if not is_definition or value.__module__ != "__main__" or not _may_go_to_new_interpreter():
        return NotImplemented
    try:
        return pickle.loads, (importlib.import_module("cloudpickle").dumps(value),)
    except ImportError:
        raise pickle.PicklingError(_REMEDY.format(getattr(value, "__name__", ""))) from None


def install() -> None:
    sys.modules["multiprocessing.reduction"].ForkingPickler.reducer_override = _reduce
