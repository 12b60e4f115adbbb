"""Lets libraries find what they look for in `ipykernel`, whether or not it is installed.

They test for `ipykernel` or `ipykernel.zmqshell` in sys.modules, read its version, and import
`ipykernel.comm.Comm`. A real ipykernel stays usable, and is loaded only once something needs it.
"""

import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import Any, NoReturn

from ..output import comms
from ..runtime.importing import after_import
from .shell import ZMQInteractiveShell

_IMITATED_VERSION = (7, 0, 0)
_CONNECTING = ("get_connection_file", "get_connection_info", "connect_qtconsole")


def _defer(spec: importlib.machinery.ModuleSpec, known: dict[str, object]) -> ModuleType:
    """A module with the `known` names, which runs the real one's code when asked for another."""
    module = importlib.util.module_from_spec(spec)

    def load_rest(name: str) -> Any:
        # inspect and pickle try such names on every module that there is.
        if spec.loader is None or (name.startswith("_") and name not in ("__version__", "__all__")):
            raise AttributeError(f"module {spec.name!r} has no attribute {name!r}")
        del vars(module)["__getattr__"]
        spec.loader.exec_module(module)
        vars(module).update(known)
        return getattr(module, name)

    vars(module).update(known, __getattr__=load_rest)
    sys.modules[spec.name] = module
    return module


def _submodule(package: ModuleType, name: str, **known: object) -> None:
    full_name = f"{package.__name__}.{name}"
    spec = importlib.machinery.PathFinder.find_spec(full_name, package.__path__)
    setattr(package, name, _defer(spec or importlib.machinery.ModuleSpec(full_name, None), known))


def _claim_comms() -> None:
    if "comm" in sys.modules:
        comms.take_over(sys.modules["comm"])


def _refuse_connection(*arguments: object, **options: object) -> NoReturn:
    raise RuntimeError(
        "Redoubt keeps the connection file from cells, since its key lets code speak as you. "
        "To attach a client, run `jupyter console --existing` outside the sandbox."
    )


def install(application: type) -> None:
    withheld = dict.fromkeys(_CONNECTING, _refuse_connection)
    spec = importlib.util.find_spec("ipykernel")
    if spec:
        package = _defer(spec, {**withheld})
    else:
        version = ".".join(map(str, _IMITATED_VERSION))
        package = _defer(
            importlib.machinery.ModuleSpec("ipykernel", None, is_package=True),
            {"version_info": _IMITATED_VERSION, "__version__": version, **withheld},
        )
    _submodule(package, "zmqshell", ZMQInteractiveShell=ZMQInteractiveShell)
    if spec:
        _submodule(package, "connect", **withheld)
        _submodule(package, "kernelapp", IPKernelApp=application)
    _submodule(package, "comm", Comm=comms.Comm, CommManager=comms.CommManager)
    # The real ipykernel claims the comm package for itself when its kernel class is imported.
    for name in ("comm", "ipykernel.ipkernel"):
        after_import(name, _claim_comms)
