"""The handler that a first `logging.warning(…)` gives the root logger, kept without a replay."""

import logging
import sys
from typing import Any

_removed: list[logging.Handler] = []  # a name may still have it


def matches(handler: logging.Handler) -> bool:
    return (
        type(handler) is logging.StreamHandler
        and handler.stream is sys.stderr
        and not (handler.level or handler.filters)
        and type(form := handler.formatter) is logging.Formatter
        and (form._style._fmt, form.datefmt) == (logging.BASIC_FORMAT, None)
        and handler.terminator == "\n"
    )


def is_there(module: Any) -> bool:
    return any(map(matches, module.root.handlers))


def put(module: Any, is_wanted: bool) -> None:
    if not is_wanted:
        _removed[:] = filter(matches, module.root.handlers)
        for handler in _removed:
            module.root.removeHandler(handler)
        return
    handler = _removed.pop() if _removed else logging.StreamHandler()
    handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
    module.root.addHandler(handler)
