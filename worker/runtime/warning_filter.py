"""Keeps the worker's own doings from raising warnings."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

_IGNORE_ALL = ("ignore", None, Warning, None, 0)


@contextlib.contextmanager
def ignoring_warnings() -> Iterator[None]:
    """Not catch_warnings, after which each warning that has been shown would be shown again."""
    filters: Any = warnings.filters
    filters.insert(0, _IGNORE_ALL)
    try:
        yield
    finally:
        filters.remove(_IGNORE_ALL)
