"""Reads the settings of known libraries, wherever those keep them and whatever call has set them.

Those that can also be set are in process_state.py. A change to these is replayed.
"""

import contextlib
import logging
import sys
from collections.abc import Callable
from typing import Any

from ..analysis.read_set import ReadSet
from ..values.kinds import ATOMS, USER_MODULE, ident, library_of, loaded, members, module_of
from ..values.known_libraries import is_known
from ..values.namespace import MISSING, MODULE, Namespace
from . import default_handler

_DEPTH = 10
# Its getters that take no argument. A version may lack some.
_OF_TORCH = (
    "is_inference_mode_enabled", "is_anomaly_enabled", "is_anomaly_check_nan_enabled",
    "_is_any_autocast_enabled", "is_autocast_cache_enabled", "_is_fwd_grad_enabled",
    "_is_multithreading_enabled", "_is_torch_function_enabled", "_len_torch_function_stack",
    "_len_torch_dispatch_stack", "_get_default_device", "_get_float32_matmul_precision",
    "_get_mkldnn_enabled", "_get_mkldnn_deterministic", "_get_nnpack_enabled", "_get_qengine",
    "_get_cudnn_enabled", "_get_cudnn_benchmark", "_get_cudnn_deterministic",
    "_get_flash_sdp_enabled", "_get_math_sdp_enabled", "_get_mem_efficient_sdp_enabled",
    "_get_cudnn_sdp_enabled", "_get_warnAlways",
)  # fmt: skip
_OF_H5PY = "complex_names", "bool_names", "track_order"


def _read_handler(handler: logging.Handler) -> object:
    """A file's handler opens its stream by itself."""
    own = members(handler)
    form = members(own["formatter"]) if own.get("formatter") is not None else {}
    return (
        handler,
        [own.get(name) for name in ("level", "filters", "formatter", "terminator")],
        type(handler) is logging.StreamHandler and own["stream"],
        form.get("datefmt"),
        "_style" in form and members(form["_style"]).get("_fmt"),
    )


def _is_made_by_logging(logger: str, handler: logging.Handler) -> bool:
    """For a first message, or a first warning that it captures."""
    if logger == "py.warnings":
        return type(handler) is logging.NullHandler
    return not logger and default_handler.matches(handler)


def _read_loggers(module: Any) -> dict[str, Any]:
    """Those that differ from a new one."""
    found = {}
    for name, logger in [("", module.root), *module.root.manager.loggerDict.items()]:
        if not issubclass(type(logger), logging.Logger):
            continue
        handlers = [
            _read_handler(each) for each in logger.handlers if not _is_made_by_logging(name, each)
        ]
        if logger.level or logger.disabled or logger.filters or handlers or not logger.propagate:
            found[name] = logger.level, logger.disabled, logger.filters, handlers, logger.propagate
    return found


def _list_made_modules(module: Any) -> object:
    """Those that no import has loaded, which marks its own."""
    return {
        name: each
        for name, each in list(module.modules.items())
        if "." not in name
        and not name.startswith(("_", "cython"))
        and not hasattr(loaded(name, "__spec__"), "_initializing")
    }


def _read_heap_limits(module: Any) -> object:
    with contextlib.closing(module.connect(":memory:")) as con:
        return [con.execute(f"pragma {kind}_heap_limit").fetchone() for kind in ("soft", "hard")]


def _read_loop(module: Any) -> object:
    if not (loop := module._get_running_loop()):
        return None
    hooks = loop.get_exception_handler(), loop.get_task_factory()
    return loop.get_debug(), loop.slow_callback_duration, hooks


def _read_backend(module: Any) -> object:
    default = getattr(module, "default_parallel_config", None)
    return [each for each in vars(module._backend).values() if each is not default]


_READERS: dict[str, Callable[[Any], object]] = {
    "_sqlite3": _read_heap_limits,
    "asyncio": _read_loop,
    "dask.callbacks": lambda m: len(m.Callback.active),
    "dask.config": lambda m: m.config,
    "h5py": lambda m: [getattr(m.get_config(), name) for name in _OF_H5PY],
    "joblib.parallel": _read_backend,
    "logging": _read_loggers,
    "os": lambda m: hasattr(m, "sched_getaffinity") and sorted(m.sched_getaffinity(0)),
    "rich": lambda m: len(m._console._theme_stack._entries) if m._console else 1,
    "scipy.fft": lambda m: m.get_workers(),
    "scipy.special": lambda m: m.geterr(),
    "sympy.core.parameters": lambda m: vars(m.global_parameters),
    "sympy.physics.units": lambda m: len(m.UnitSystem._quantity_scale_factors_global),
    "sys": _list_made_modules,
    "threading": lambda m: m.main_thread().name,
    "torch._C": lambda m: [getattr(m, name)() for name in _OF_TORCH if hasattr(m, name)],
    "xgboost": lambda m: m.get_config(),
}


def _freeze(value: Any, depth: int = _DEPTH) -> object:
    """A copy whose comparison runs no code of theirs."""
    if type(value) in ATOMS:
        return value if type(value) is str else repr(value)
    if depth and type(value) is dict:
        return {_freeze(key, 0): _freeze(item, depth - 1) for key, item in value.items()}
    if depth and type(value) in (list, tuple):
        return [_freeze(item, depth - 1) for item in value]
    return ident(value)


def read(libraries: set[str]) -> dict[str, Any]:
    """By module. One that is not as expected has MISSING."""
    found: dict[str, Any] = {}
    for name, reader in _READERS.items():
        if name in sys.modules and library_of(name) in libraries:
            try:
                found[name] = _freeze(reader(sys.modules[name]))
            except Exception:
                found[name] = MISSING
    return found


class Settings:
    """For one execution. What its imports do is left out, since those are made again anyway."""

    def __init__(self, found: ReadSet, namespace: Namespace) -> None:
        modules = [key.removeprefix(MODULE) for key in found.keys if key.startswith(MODULE)]
        modules += [module_of(type(namespace.get(key))) for key in found.keys]
        self._libraries = set(map(library_of, modules)) - {"builtins", USER_MODULE}
        if "multiprocessing" in self._libraries or not all(map(is_known, self._libraries)):
            self._libraries.add("logging")
        if "modules" not in found.usage.words:  # libraries add some of their own as they load
            self._libraries.discard("sys")
        self._before: dict[str, Any] = {}
        self._module_count = 0
        self.changed: set[str] = set()  # libraries
        self.unreadable: set[str] = set()  # those that are not known after all

    def look(self) -> None:
        """Before the cell, and after each of its imports."""
        self._before, self._module_count = read(self._libraries), len(sys.modules)

    def compare(self) -> None:
        """Before each of its imports, and after the cell."""
        before, self._before = self._before, {}
        now = read(self._libraries) if before else {}
        self.unreadable |= {library_of(name) for name in now if now[name] is MISSING}
        if type(before.get("logging")) is type(now.get("logging")) is dict:
            # A library may set up its own loggers as a call imports it, or at its first use.
            imported = set(map(library_of, list(sys.modules)[self._module_count :]))
            others = imported | {each for each in self._libraries if not is_known(each)}
            others -= sys.stdlib_module_names
            for loggers in (before["logging"], now["logging"]):
                for name in [name for name in loggers if library_of(name) in others]:
                    del loggers[name]
        self.changed |= {library_of(name) for name in before if before[name] != now.get(name)}
