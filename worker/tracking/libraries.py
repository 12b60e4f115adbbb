"""What an execution may have done to the libraries that it has called.

Any call may change a library's state, and native code need not do the same twice. The tables name
the libraries that are known to do neither, and so only spare replays and refusals.
"""

import functools
import logging
import re
import sys
import time
import types
from collections.abc import Iterator
from dataclasses import dataclass, field

from redoubt_protocol import Effect

from ..analysis.read_set import ReadSet
from ..libraries.handovers import Handover
from ..libraries.members import LibraryMembers, find_objects
from ..libraries.patches import list_owners
from ..libraries.process_state import is_kept, keeps_generator
from ..protocol import effects
from ..values import kinds, library_objects
from ..values.bytecode import ASSIGNS_TO, HOLDS
from ..values.known_libraries import NATIVE_GENERATORS, REPEATABLE, STATELESS, is_known
from ..values.namespace import MISSING, MODULE, Namespace
from ..values.reachability import explore
from ..values.value_cache import ValueCache
from .audit import Observation

_SETTER = re.compile(
    r"(set(?![xy]?ticks|attr|diff|xor|p$|$)|use$|register|unregister|(re)?config(?!_context)|basicConfig"
    r"|dictConfig|fileConfig|enable(?!_grad)|disable|init_|install|patch|addHandler|removeHandler"
    r"|addFilter|addfont|addaudithook|addLevelName|captureWarnings|ion$|ioff$|switch_backend|reload"
    r"|field_size_limit|signal$|siginterrupt|umask|nice$|putenv|unsetenv|tzset|stack_size|pandas$"
    r"|Config$|restore_defaults|load_from|reset_|(add|load)_(type|extension)|pthread_sigmask"
    r"|dup2|define$|custom_op|impl$)"
)
_SETTERS_OF_LOGGERS = frozenset({"setLevel", "addHandler", "removeHandler", "addFilter"})
# Of a frame or a plot that a library's function has just made.
_SETS_OWN = re.compile(r"(re)?set_(index|axis|names|flags|[xyz]?(title|label|lim|scale|tick))")
_FILLS = frozenset({"append", "extend", "insert", "update", "add", "remove", "pop", "clear"})
_LOAD_NATIVE_CODE = frozenset({"CDLL", "PyDLL", "cdll", "pydll", "pythonapi"})
_SECONDS_FOR_CODE = 0.005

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
    """The library that a name stands for, as its module, class, function or object."""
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
    elif issubclass(kind, (logging.Logger, logging.Handler)):
        module = "logging"
    elif kind.__name__ == "ZMQInteractiveShell":
        module = "IPython"
    else:
        return library_objects.library_of(value)
    return kinds.find_library(module)


@functools.lru_cache(maxsize=256)
def _has_native_code(library: str, module_count: int) -> bool:
    names = (name for name in list(sys.modules) if kinds.library_of(name) == library)
    return any(str(kinds.loaded(name, "__file__")).endswith(".so") for name in names)


def _may_call_foreign_code(reading: ReadSet, namespace: Namespace) -> bool:
    """Through ctypes, which has no state of its own."""
    foreign = kinds.loaded("ctypes", "CDLL"), kinds.loaded("ctypes", "_CFuncPtr")
    return not reading.usage.words.isdisjoint(_LOAD_NATIVE_CODE) or any(
        issubclass(type(namespace.get(key)), foreign) for key in reading.keys
    )


def _spell_out(path: list[str], namespace: Namespace) -> list[str]:
    """With the name that the library has for what the cell has put under one of its own."""
    value = namespace.get(path[0])
    if type(value) in (types.FunctionType, types.BuiltinFunctionType):
        return [value.__name__, *path[1:]]
    held = library_objects.held.get(kinds.ident(value))
    return [*(held.place or ("", "")), *path[1:]] if held else path


def is_setter(path: list[str]) -> bool:
    sets = _SETTER.match(path[-1]) and not _SETS_OWN.match(path[-1])
    return bool(sets) or (len(path) > 2 and path[-1] in _FILLS)


def _list_unseen_setters(reading: ReadSet, namespace: Namespace) -> set[str]:
    """Functions' code, and `getattr`, show only words, and not what each is an attribute of."""
    found: set[str | None] = set()
    analysis, usage = reading.analysis, reading.usage
    by_text = usage.texts if "getattr" in usage.words else frozenset()
    words = (usage.words - analysis.words) | by_text
    keys = usage.loads.union(*analysis.names) if words else ()
    seen: set[int] = set()
    modules = [
        (library, kinds.members(owner))
        for key in keys
        if issubclass(type(namespace.get(key)), types.ModuleType)
        for owner, library in list_owners(namespace.get(key), usage.words, seen)
        if issubclass(type(owner), types.ModuleType)
    ]
    for word in words:
        if word.startswith(ASSIGNS_TO):
            found.add(library_at(namespace, word[1:]))
        elif word.startswith(HOLDS):
            module, _, name = word[1:].partition(" ")
            library = kinds.library_of(module)
            if is_setter([name]) and not (kinds.is_local(module) or is_kept(library, [name])):
                found.add(library)
        elif word in _SETTERS_OF_LOGGERS:
            found.add("logging")
        elif is_setter(path := _spell_out([word], namespace)):
            owners = [
                library
                for library, members in modules
                if callable(members.get(word))
                and not is_kept(library, members["__name__"].split("."))
            ]
            owners += filter(None, [library_at(namespace, word)])
            found.update(library for library in owners if not is_kept(library, path))
    return set(filter(None, found))


class Libraries:
    def __init__(self, namespace: Namespace, values: ValueCache) -> None:
        self._namespace, self._values = namespace, values
        self._members: LibraryMembers | None = None

    def watch(self, reading: ReadSet | None) -> None:
        """Before an execution, or with None before one that is only replayed."""
        self._members = LibraryMembers(reading, self._namespace, self._values) if reading else None
        self.note_import()

    def note_coming_import(self) -> None:
        if self._members:
            self._members.settings.compare()

    def note_import(self) -> None:
        if self._members:
            self._members.look()

    def _list_effects(self, reading: ReadSet) -> Iterator[tuple[int, list[str], str, bool]]:
        """The calls and assignments that go to a library: the statement, the path, the library, and
        whether its form shows that it sets something."""
        for statement, path, assigns in reading.analysis.effects:
            library = library_at(self._namespace, path[0])
            is_magic = library == "IPython" and path[-1].startswith(("run_", "system"))
            spelt = _spell_out(path, self._namespace)
            if library and not is_magic and not is_kept(library, spelt):
                seeds = "seed" in spelt[-1] and not is_known(library)
                yield statement, path, library, assigns or seeds or is_setter(spelt)

    def note_objects(self, reading: ReadSet) -> None:
        """After each execution, a replay too: what it has taken from libraries, or given them."""
        library_objects.drop_unused()
        if reading.analysis.active or reading.analysis.imports:
            find_objects(reading, self._namespace)
            for name in reading.stores:
                library_objects.note_if_single(self._namespace.get(name))
        for name, root in reading.analysis.picks:
            if library := library_at(self._namespace, root):
                library_objects.note_item(name, self._namespace.names, library)
        for statement, _, library, sets in self._list_effects(reading):
            names = reading.analysis.names[statement] if sets else set()
            for name in names:
                library_objects.note_given(name, self._namespace.names, library)
            if names and library in library_objects.CALLED_BY_ALL:
                library_objects.note_filled(self._list_globals(names), library)

    def find_handover(self, reading: ReadSet) -> Handover:
        setters = {library for *_, library, sets in self._list_effects(reading) if sets}
        return Handover(reading, self._namespace, setters)

    def _list_globals(self, names: set[str]) -> list[object]:
        """Those that the code of these functions, classes and instances uses."""
        values = list(map(self._namespace.get, names))
        deadline = time.thread_time() + _SECONDS_FOR_CODE
        reach = explore([*values, *map(type, values)], self._namespace.names, deadline)
        return list(map(self._namespace.get, reach.usage.loads))

    def list_changed_objects(self) -> list[library_objects.Held]:
        return self._members.list_changed_objects() if self._members else []

    def _is_repeatable(self, library: str) -> bool:
        if library in REPEATABLE or library in sys.stdlib_module_names or kinds.is_local(library):
            return True
        return not (
            library in STATELESS or library in seeded or _has_native_code(library, len(sys.modules))
        )

    def _note_setters(
        self, reading: ReadSet, seen: Observation, changed: set[str], calls: Calls
    ) -> None:
        analysis = reading.analysis

        def note(library: str, is_literal: bool) -> None:
            known = calls.writes.get(MODULE + library)
            is_literal &= not known or known[1] == effects.LITERAL
            calls.writes[MODULE + library] = (
                Effect.MUTATED,
                effects.LITERAL if is_literal else effects.UNKNOWN,
            )

        if analysis.sets_up_shell:
            note("IPython", True)
        for statement, path, library, sets in self._list_effects(reading):
            is_for_effect = path in analysis.commands or path in analysis.decorators
            if sets or (library in changed and (is_for_effect or len(analysis.effects) == 1)):
                others = {
                    name
                    for name in analysis.names[statement] & analysis.stores
                    if library_at(self._namespace, name) != library
                }
                is_repeatable = statement < seen.first_unrepeatable and not calls.cause
                is_literal = not (others or statement == seen.first_unrepeatable)
                # A generator that is not kept by value moves on with each draw.
                moves_on = "seed" in path[-1] and not keeps_generator(library)
                note(library, (is_repeatable or is_literal) and not moves_on)
        unexplained = {library for library in changed if MODULE + library not in calls.writes}
        for library in _list_unseen_setters(reading, self._namespace) | unexplained:
            note(library, not (seen.cause or calls.cause))

    def judge(
        self,
        reading: ReadSet,
        called: set[str],
        seen: Observation,
        objects: list[library_objects.Held],
    ) -> Calls:
        """`called` are the libraries whose code or objects the execution has had at hand, and
        `objects` are the libraries' objects that it has changed."""
        seeded.update(seen.seeded)
        called = {each for each in called if each in sys.modules and each != kinds.USER_MODULE}
        calls = Calls(libraries=called)
        if unrepeatable := sorted(each for each in called if not self._is_repeatable(each)):
            calls.cause = f"library {unrepeatable[0]}"
        changed = {each.library for each in objects}
        changed |= self._members.list_changed() if self._members else set()
        unknown = {each for each in called if not is_known(each)}
        unknown |= called & self._members.settings.unreadable if self._members else set()
        if "ctypes" in called and _may_call_foreign_code(reading, self._namespace):
            unknown.add("ctypes")
        calls.writes = {MODULE + each: (Effect.ASSUMED, effects.UNKNOWN) for each in unknown}
        for library in called & NATIVE_GENERATORS.keys():
            module, seeders, drawers = NATIVE_GENERATORS[library]
            if reading.usage.words & (seeders | drawers):
                calls.writes[MODULE + module] = Effect.ASSUMED, effects.UNKNOWN
        self._note_setters(reading, seen, changed, calls)
        dropped = {
            library_at(self._namespace, path[0]) for path in reading.analysis.commands if path
        }
        calls.configures = bool(unknown & (dropped | sys.stdlib_module_names))
        return calls
