"""Fits a module to the session once something imports it, so that the start does not have to."""

import contextlib
import importlib.machinery
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

_Context = Callable[[], contextlib.AbstractContextManager[None]]


class _Finder:
    """Lets the usual loader load a module, and then calls back."""

    def __init__(self) -> None:
        self.callbacks: dict[str, tuple[Callable[[], None], _Context]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        wanted = name in self.callbacks
        spec = importlib.machinery.PathFinder.find_spec(name, path) if wanted else None
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_call_back(module: ModuleType) -> None:
                callback, within = self.callbacks[name]
                with within():
                    execute(module)
                    callback()

            loader.exec_module = execute_and_call_back
        return spec


_finder = _Finder()


def after_import(
    name: str, callback: Callable[[], None], within: _Context = contextlib.nullcontext
) -> None:
    """At once too, if it is there already."""
    if not _finder.callbacks:
        sys.meta_path.insert(0, _finder)
    _finder.callbacks[name] = callback, within
    if name in sys.modules:
        callback()
