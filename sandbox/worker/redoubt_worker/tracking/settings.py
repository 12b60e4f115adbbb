"""Guesses which libraries a cell has configured, in ways that only running it again brings back."""

import logging
import sys
import types

from . import kinds, vocabulary
from .bytecode import ASSIGNS_TO
from .namespace import MISSING, MODULE, Namespace
from .reading import Reading


def _package_at(namespace: Namespace, name: str) -> str | None:
    """The library that a name stands for, if it is a module, or a class or function of one."""
    value = namespace.get(name)
    if name == "get_ipython" and value is MISSING:
        return "IPython"
    kind = type(value)
    if issubclass(kind, types.ModuleType):
        module = kinds.members(value).get("__name__")
    elif issubclass(kind, type):
        module = kinds.module_of(value)
    elif kind in (types.FunctionType, types.BuiltinFunctionType):
        module = value.__module__
    elif issubclass(kind, logging.Logger) or kind.__name__ == "ZMQInteractiveShell":
        module = "logging" if issubclass(kind, logging.Logger) else "IPython"
    else:
        return None
    if type(module) is not str or module == kinds.USER_MODULE or kinds.is_local(module):
        return None
    return module.partition(".")[0] if module in sys.modules else None


def _configures(path: list[str], package: str, had_result: bool) -> bool:
    if vocabulary.CONFIGURES.match(path[-1]) or (len(path) > 2 and path[-1] in vocabulary.FILLS):
        return True
    return package not in vocabulary.FAMILIAR and not had_result


def configured(reading: Reading, namespace: Namespace, had_result: bool) -> set[str]:
    """As module keys."""
    analysis = reading.analysis
    packages = {"IPython"} if analysis.sets_up_shell else set()
    for paths in (analysis.settings, analysis.orders):
        for path in paths:
            if not path or not vocabulary.FOLLOWED.isdisjoint(path) or path[-1] == "seed":
                continue
            package = _package_at(namespace, path[0])
            shown = had_result and path is paths[-1]
            magic = package == "IPython" and path[-1].startswith(("run_", "system"))
            if (
                package
                and not magic
                and (paths is analysis.settings or _configures(path, package, shown))
            ):
                packages.add(package)
    for word in reading.usage.words:
        if word.startswith(ASSIGNS_TO) and (package := _package_at(namespace, word[1:])):
            packages.add(package)
    keys = {MODULE + package for package in packages}
    if not reading.usage.words.isdisjoint(vocabulary.CONFIGURES_IN_FUNCTION - analysis.words):
        keys.add(MODULE + "builtins")
    return keys
