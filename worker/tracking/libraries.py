"""What an execution may have done to the libraries that it has called.

Any call may change a library's state, and native code need not do the same twice. The tables name
the libraries that are known to do neither, and so only spare replays and refusals.
"""

import functools
import logging
import re
import sys
import types
from dataclasses import dataclass, field

from redoubt_protocol import Effect

from ..analysis.read_set import ReadSet
from ..protocol import effects
from ..values import kinds
from ..values.bytecode import ASSIGNS_TO
from ..values.known_libraries import REPEATABLE, STATELESS, is_known
from ..values.namespace import MISSING, MODULE, Namespace
from .audit import Observation
from .library_members import LibraryMembers
from .process_state import KEPT_BY_VALUE

_SETTER = re.compile(
    r"(set(?![xy]?ticks|attr|diff|xor|p$|$)|use$|register|unregister|config(?!_context)|basicConfig"
    r"|dictConfig|fileConfig|enable(?!_grad)|disable|init_|install|patch|addHandler|removeHandler"
    r"|addFilter|addfont|addaudithook|addLevelName|captureWarnings|ion$|ioff$|switch_backend|reload"
    r"|field_size_limit|signal$|siginterrupt|umask|nice$|putenv|unsetenv|tzset|stack_size|pandas$"
    r"|Config$|restore_defaults|load_from|reset_|(add|load)_(type|extension))"
)
_SETTERS_OF_LOGGERS = frozenset({"setLevel", "addHandler", "removeHandler", "addFilter"})
_FILLS = frozenset({"append", "extend", "insert", "update", "add", "remove", "pop", "clear"})

seeded: set[str] = set()  # the packages whose import may have drawn random bytes


@dataclass(eq=False, repr=False)
class Calls:
    writes: dict[str, tuple[str, str]] = field(default_factory=dict)  # by key: the tag and the data
    libraries: set[str] = field(default_factory=set)
    configures: bool = False  # the effect may show in other libraries too
    cause: str = ""  # why a replay need not give the same


def may_look_up_names(module: str) -> bool:
    """In its caller's frame, as DuckDB does for a table that it lacks."""
    library = kinds.library_of(module)
    return not (
        library in STATELESS or library in sys.stdlib_module_names or kinds.is_local(module)
    )


def library_at(namespace: Namespace, name: str) -> str | None:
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
    return kinds.library_of(module) if module in sys.modules else None


@functools.lru_cache(maxsize=256)
def _has_native_code(library: str, module_count: int) -> bool:
    names = (name for name in list(sys.modules) if kinds.library_of(name) == library)
    return any(str(kinds.loaded(name, "__file__")).endswith(".so") for name in names)


def _is_setter(path: list[str]) -> bool:
    return bool(_SETTER.match(path[-1])) or (len(path) > 2 and path[-1] in _FILLS)


def _list_setters_in_functions(reading: ReadSet, namespace: Namespace) -> set[str]:
    """Their code shows only the words, and not what each is an attribute of."""
    found: set[str | None] = set()
    modules = [
        (library, kinds.members(namespace.get(key)))
        for key in reading.usage.loads
        if isinstance(namespace.get(key), types.ModuleType)
        and (library := library_at(namespace, key))
    ]
    for word in reading.usage.words - reading.analysis.words - KEPT_BY_VALUE:
        if word.startswith(ASSIGNS_TO):
            found.add(library_at(namespace, word[1:]))
        elif word in _SETTERS_OF_LOGGERS:
            found.add("logging")
        elif _SETTER.match(word):
            found.add(library_at(namespace, word))
            found.update(library for library, members in modules if callable(members.get(word)))
    return set(filter(None, found))


class Libraries:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._members: LibraryMembers | None = None

    def watch(self, reading: ReadSet | None) -> None:
        """Before an execution, or with None before one that is only replayed."""
        self._members = LibraryMembers(reading, self._namespace) if reading else None
        self.note_import()

    def note_import(self) -> None:
        if self._members:
            self._members.look()

    def _is_repeatable(self, library: str) -> bool:
        if library in REPEATABLE or library in sys.stdlib_module_names or kinds.is_local(library):
            return True
        return not (
            library in STATELESS or library in seeded or _has_native_code(library, len(sys.modules))
        )

    def _note_setters(self, reading: ReadSet, seen: Observation, calls: Calls) -> None:
        analysis = reading.analysis

        def note(library: str, is_literal: bool) -> None:
            known = calls.writes.get(MODULE + library)
            is_literal &= not known or known[1] == effects.LITERAL
            calls.writes[MODULE + library] = (
                Effect.MUTATED,
                effects.LITERAL if is_literal else effects.UNKNOWN,
            )

        changed = self._members.list_changed() if self._members else set()
        if analysis.sets_up_shell:
            note("IPython", True)
        for statement, path, assigns in analysis.effects:
            library = library_at(self._namespace, path[0])
            is_magic = library == "IPython" and path[-1].startswith(("run_", "system"))
            if not library or is_magic or not KEPT_BY_VALUE.isdisjoint(path):
                continue
            is_for_effect = path in analysis.commands or path in analysis.decorators
            if assigns or _is_setter(path) or (library in changed and is_for_effect):
                others = {
                    name
                    for name in analysis.names[statement] & analysis.stores
                    if library_at(self._namespace, name) != library
                }
                is_repeatable = statement < seen.first_unrepeatable and not calls.cause
                is_literal = not (others or statement == seen.first_unrepeatable)
                # A generator that is not kept by value moves on with each draw.
                note(library, (is_repeatable or is_literal) and "seed" not in path[-1])
        unexplained = {library for library in changed if MODULE + library not in calls.writes}
        for library in _list_setters_in_functions(reading, self._namespace) | unexplained:
            note(library, not (seen.cause or calls.cause))

    def judge(self, reading: ReadSet, called: set[str], seen: Observation) -> Calls:
        """`called` are the libraries whose code or objects the execution has had at hand."""
        seeded.update(seen.seeded)
        called = {each for each in called if each in sys.modules and each != kinds.USER_MODULE}
        calls = Calls(libraries=called)
        if unrepeatable := sorted(each for each in called if not self._is_repeatable(each)):
            calls.cause = f"library {unrepeatable[0]}"
        unknown = {each for each in called if not is_known(each)}
        calls.writes = {MODULE + each: (Effect.ASSUMED, effects.UNKNOWN) for each in unknown}
        self._note_setters(reading, seen, calls)
        dropped = {
            library_at(self._namespace, path[0]) for path in reading.analysis.commands if path
        }
        calls.configures = bool(unknown & (dropped | sys.stdlib_module_names))
        return calls
