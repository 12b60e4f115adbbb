"""State outside the namespace that can be read and set. It is kept by value, not replayed."""

import contextlib
import decimal  # noqa: F401 - with its default known, importing pandas changes no context
import importlib
import io
import os
import pickle
import random  # noqa: F401 - so that its generator is known before the first cell
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..protocol import passwords
from ..values import callbacks
from ..values.kinds import USER_MODULE, loaded
from ..values.namespace import MISSING
from . import default_handler

RECENT = "the latest results"
CALLBACKS = "the names that libraries' callbacks use"
GENERATORS = ("random.getstate()", "numpy.random.get_state()", "torch.get_rng_state()")
HOOKS = "the number of torch's hooks"  # a new one would else replace one that has been loaded
WITHHELD = b"?"
# Code that has one of a library's words changes only what is kept here, and so needs no replay.
_WORDS = {
    "decimal": "setcontext getcontext",
    "matplotlib": "rcParams style rc rcdefaults",
    "numpy": "seterr set_printoptions set_state",
    "os": "environ",
    "pandas": "options set_option reset_option style",
    "random": "setstate",
    "sklearn": "set_config",
    "sys": "argv path setrecursionlimit",
    "torch": "set_rng_state set_default_dtype set_num_threads set_grad_enabled "
    "use_deterministic_algorithms",
    "warnings": "simplefilter filterwarnings resetwarnings filters",
}

_IMPORT = "import "
_HANDLER = "logging's default handler"
_MAX_SIZE = 256 << 10


@dataclass(eq=False, repr=False)
class _Source:
    """One value, or a table of them if the key has braces."""

    key: str
    module: str
    read: Callable[[Any], Any]
    write: Callable[..., object]
    defaults: Callable[[Any], dict[str, Any]] | None = None


class _Environment:
    """Decoding all the variables costs many times more than comparing their bytes."""

    def __init__(self) -> None:
        self._encoded: object = None
        self._decoded: dict[str, str] = {}

    def read(self, module: Any) -> dict[str, str]:
        encoded = getattr(module.environ, "_data", None)
        if encoded is None or encoded != self._encoded:
            self._encoded, self._decoded = encoded and dict(encoded), dict(module.environ)
        return self._decoded


def _set_variable(module: Any, name: str, value: Any) -> None:
    if value is MISSING:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _set_filters(module: Any, filters: Any) -> None:
    warnings.resetwarnings()
    module.filters[:] = filters


def _read_generator(module: Any) -> Any:
    name, words, *rest = module.get_state()
    return name, words.tobytes(), *rest


def _set_generator(module: Any, state: Any) -> None:
    module.set_state((state[0], sys.modules["numpy"].frombuffer(state[1], "uint32"), *state[2:]))


def _read_context(module: Any) -> Any:
    context = module.getcontext()
    fields = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")
    return {name: getattr(context, name) for name in fields} | {"traps": dict(context.traps)}


def _set_context(module: Any, settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        setattr(module.getcontext(), name, value)


def _read_torch(torch: Any) -> Any:
    dtype = str(torch.get_default_dtype()).removeprefix("torch.")
    return (
        dtype,
        torch.get_num_threads(),
        torch.is_grad_enabled(),
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
    )


def _set_torch(torch: Any, settings: Any) -> None:
    torch.set_default_dtype(getattr(torch, settings[0]))
    torch.set_num_threads(settings[1])
    torch.set_grad_enabled(settings[2])
    # It imports much. A journal may lack the last.
    if settings[3:] != _read_torch(torch)[3 : len(settings)]:
        torch.use_deterministic_algorithms(settings[3], warn_only=any(settings[4:]))


def _set_callbacks(_: Any, table: Any) -> None:
    callbacks.table = dict(table)


def _flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        flat |= (
            _flatten(value, f"{prefix}{name}.") if type(value) is dict else {prefix + name: value}
        )
    return flat


def _rc(table: Any) -> dict[str, Any]:
    return {name: value for name, value in dict.items(table) if name != "backend"}


# In the order in which they are set. Imports come after the first few, which they depend on.
_SET_BEFORE_IMPORTS = 4
_SOURCES = (
    _Source("os.getcwd()", "os", lambda _: os.getcwd(), lambda _, path: os.chdir(path)),
    _Source("os.environ[{}]", "os", _Environment().read, _set_variable),
    _Source(
        "sys.path", "sys", lambda _: sys.path[:], lambda _, v: sys.path.__setitem__(slice(None), v)
    ),
    _Source(
        "sys.argv", "sys", lambda _: sys.argv[:], lambda _, v: sys.argv.__setitem__(slice(None), v)
    ),
    _Source(
        "sys.getrecursionlimit()",
        "sys",
        lambda m: m.getrecursionlimit(),
        lambda m, v: m.setrecursionlimit(v),
    ),
    _Source("warnings.filters", "warnings", lambda m: m.filters[:], _set_filters),
    _Source(GENERATORS[0], "random", lambda m: m.getstate(), lambda m, v: m.setstate(v)),
    _Source(GENERATORS[1], "numpy.random", _read_generator, _set_generator),
    _Source(
        GENERATORS[2],
        "torch",
        lambda m: bytes(m.get_rng_state().tolist()),
        lambda m, v: m.set_rng_state(m.tensor(list(v), dtype=m.uint8, device="cpu")),
    ),
    _Source(
        HOOKS,
        "torch.utils.hooks",
        lambda m: m.RemovableHandle.next_id,
        lambda m, v: setattr(m.RemovableHandle, "next_id", v),
    ),
    _Source("torch's settings", "torch", _read_torch, _set_torch),
    _Source(
        "sklearn.get_config()", "sklearn", lambda m: m.get_config(), lambda m, v: m.set_config(**v)
    ),
    _Source("decimal.getcontext()", "decimal", _read_context, _set_context),
    _Source(
        "the flags of decimal",
        "decimal",
        lambda m: dict(m.getcontext().flags),
        lambda m, v: _set_context(m, {"flags": v}),
    ),
    _Source(CALLBACKS, "sys", lambda _: dict(callbacks.table), _set_callbacks),
    _Source(_HANDLER, "logging", default_handler.is_there, default_handler.put),
    _Source(
        "polars.Config",
        "polars.config",
        lambda m: {setter: get() for setter, get in m._POLARS_CFG_DIRECT_VARS.items()},
        lambda m, v: [getattr(m.Config, setter)(value) for setter, value in v.items()],
    ),
    _Source("numpy.geterr()", "numpy", lambda m: m.geterr(), lambda m, v: m.seterr(**v)),
    _Source(
        "numpy.get_printoptions()",
        "numpy",
        lambda m: m.get_printoptions(),
        lambda m, v: m.set_printoptions(**v),
    ),
    _Source(
        "pandas.options[{}]",
        "pandas._config.config",
        lambda m: _flatten(m._global_config),
        lambda m, name, value: m.set_option(name, value),
        lambda m: {name: option.defval for name, option in m._registered_options.items()},
    ),
    _Source(
        "matplotlib.rcParams[{}]",
        "matplotlib",
        lambda m: _rc(m.rcParams),
        lambda m, name, value: dict.__setitem__(m.rcParams, name, value),
        lambda m: _rc(m.rcParamsOrig),
    ),
)


def is_kept(library: str | None, words: Iterable[str]) -> bool:
    return not set(_WORDS.get(library or "", "").split()).isdisjoint(words)


def has_setting(words: Sequence[str]) -> bool:
    """Whatever the library."""
    return any(is_kept(library, words) for library in _WORDS)


def keeps_generator(library: str) -> bool:
    return any(key.startswith(library + ".") for key in GENERATORS)


def list_settings_used(words: frozenset[str], libraries: set[str]) -> list[str]:
    """How the keys start of those that may change a value, and not only how it is shown."""
    pandas = [f"pandas.options['{part}" for part in ("mode", "future", "compute", "io")]
    by_library = {
        "decimal": ["decimal."],
        "numpy": ["numpy.geterr"],
        "pandas": pandas,
        "sklearn": ["sklearn."],
        "torch": ["torch's"],
    }
    found = [start for library in libraries & by_library.keys() for start in by_library[library]]
    found += ["os.environ"] if words & {"environ", "environb", "getenv", "expandvars"} else []
    return sorted([*found, "os.getcwd"] if libraries or "open" in words else found)


def _read(source: _Source) -> dict[str, Any] | None:
    """A single value has the name "". None if the module is not there, or not as expected."""
    if loaded(source.module, "__name__") is None:
        return None
    try:
        value = source.read(sys.modules[source.module])
    except Exception:
        return None
    return dict(value) if "{" in source.key else {"": value}


def _is_same(one: Any, other: Any) -> bool:
    try:
        return one is other or bool(one == other)
    except Exception:
        return False


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    if _is_same(old, new):
        return []
    return [n for n in old | new if not _is_same(old.get(n, MISSING), new.get(n, MISSING))]


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # It would be kept as a name, which need not exist when the state is set.
        if getattr(value, "__module__", None) == USER_MODULE:
            raise pickle.PicklingError
        return NotImplemented


class ProcessState:
    def __init__(self) -> None:
        self.recent: tuple[int, ...] = ()
        self._defaults = {each.key: _read(each) or {} for each in _SOURCES if not each.defaults}
        self._known = dict(self._defaults)
        self._reported: dict[str, bytes] = {}  # as the kernel has them, or wants them
        self._withheld: dict[str, Any] = {}
        # A journal may have only the `basicConfig` that has made it, which is then to stand.
        self._has_had_handler = False
        self.initial: dict[
            str, bytes
        ] = {}  # the generators that this execution is the first to see

    def _defaults_of(self, source: _Source) -> dict[str, Any]:
        return (
            source.defaults(sys.modules[source.module])
            if source.defaults
            else self._defaults[source.key]
        )

    @property
    def holds_secrets(self) -> bool:
        return bool(self._withheld)

    def note_new_generators(self, keys: Sequence[str] = GENERATORS) -> None:
        """Before a cell and after each of its imports, so that a replay can draw the same."""
        for source in _SOURCES:
            is_new = source.key in keys and not (
                self.knows(source.key) or source.key in self.initial
            )
            if is_new and (now := _read(source)) and (data := self._pickle("", now[""])):
                self.initial[source.key] = data

    def knows(self, key: str) -> bool:
        return key in self._reported

    def take_changes(
        self, imports: Iterable[str], secret: bool, may_differ: bool
    ) -> tuple[dict[str, bytes], set[str]]:
        """Each pickled, and the packages with settings that cannot be."""
        changes, unpicklable = {}, set()
        for source in _SOURCES if may_differ or not self.knows(GENERATORS[0]) else ():
            if source.module not in sys.modules or (now := _read(source)) is None:
                continue
            names = _differences(self._known.get(source.key) or self._defaults_of(source), now)
            if source.key in GENERATORS and not self.knows(source.key):
                names = [""]
            self._known[source.key] = now
            for name in names:
                key, value = source.key.format(repr(name)), now.get(name, MISSING)
                data = self._pickle(name, value)
                has_password = passwords.are_in(data or b"")
                if (secret or has_password) and source.module == "os":
                    self._withheld[key], changes[key] = value, WITHHELD
                elif data is not None and not has_password:
                    changes[key] = data
                else:
                    unpicklable.add(source.module.partition(".")[0])
        for name in imports:
            if name in sys.modules and not self.knows(_IMPORT + name):
                changes[_IMPORT + name] = b"."
        if self.recent and (recent := pickle.dumps(self.recent)) != self._reported.get(RECENT):
            changes[RECENT] = recent
        self._reported |= changes
        return changes, unpicklable

    @staticmethod
    def _pickle(name: str, value: Any) -> bytes | None:
        try:
            _Pickler(file := io.BytesIO()).dump((name,) if value is MISSING else (name, value))
        except Exception:
            return None
        return file.getvalue() if file.tell() < _MAX_SIZE else None

    def rewind(self) -> None:
        """To how a session starts. The kernel then tells each change since."""
        self._has_had_handler |= self.knows(_HANDLER)
        self._reported = {}

    def expect(self, key: str, data: bytes) -> None:
        if data:
            self._reported[key] = data
        else:
            self._reported.pop(key, None)

    def apply(self) -> list[str]:
        """Makes it all as expected. Returns the keys for which that failed."""
        failed = []
        self._has_had_handler |= self.knows(_HANDLER)
        for index, source in enumerate(_SOURCES):
            if index == _SET_BEFORE_IMPORTS:
                self._import()
            if source.key != _HANDLER or self._has_had_handler:
                failed += self._apply(source)
        self.recent = pickle.loads(self._reported.get(RECENT, pickle.dumps(())))
        return failed

    def _import(self) -> None:
        """An import can change other modules. One that fails shows in the names that need it."""
        for key in self._reported:
            if key.startswith(_IMPORT) and (name := key.removeprefix(_IMPORT)) not in sys.modules:
                with contextlib.suppress(Exception):
                    importlib.import_module(name)

    def _apply(self, source: _Source) -> list[str]:
        prefix = source.key.partition("{")[0]
        given = {key: data for key, data in self._reported.items() if key.startswith(prefix)}
        if given and source.module not in sys.modules:
            with contextlib.suppress(Exception):
                importlib.import_module(source.module)
        if source.module not in sys.modules:
            return list(given)
        now = _read(source) or {}
        wanted, failed = dict(self._defaults_of(source)), []
        for key, data in given.items():
            try:
                if data == WITHHELD:
                    name, rest = key[len(prefix) + 1 : -2], [self._withheld[key]]
                else:
                    name, *rest = pickle.loads(data)
                wanted[name] = rest[0] if rest else MISSING
            except Exception:
                failed.append(key)
        for name in _differences(now, wanted):
            try:
                value = wanted.get(name, MISSING)
                # An option that is no longer there, or one that cannot be pickled, is left.
                if source.module == "os" or (
                    value is not MISSING and self._pickle(name, now.get(name))
                ):
                    source.write(sys.modules[source.module], *([name] if name else []), value)
            except Exception:
                failed.append(source.key.format(repr(name)))
        self._known[source.key] = _read(source) or {}
        return failed
