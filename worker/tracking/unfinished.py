"""What the statements of a failed cell that have not run might change, were it healed."""

from collections.abc import Iterator

from ..libraries.process_state import has_setting
from ..values.bytecode import SETS
from ..values.namespace import Namespace
from ..values.value_cache import ValueInfo
from .libraries import is_setter
from .outcome import Outcome

# Besides names; as in kernel/planning/healing.c.
_ANYTHING, _OUTSIDE, _SETTINGS = "*", ".", "="
_PURE_BUILTINS = frozenset(
    {"print", "display", "len", "range", "int", "float", "str", "round", "abs", "sum", "min", "max"}
)


def list_changeable(
    outcome: Outcome, namespace: Namespace, facts: dict[str, ValueInfo]
) -> list[str]:
    found, ending = outcome.found, outcome.ending
    at_hand = {key: namespace.get(key) for key in outcome.exposed & facts.keys()}
    names = {key for key, value in at_hand.items() if issubclass(type(value), Iterator)}
    effects = [
        (path, assigns)
        for statement, path, assigns in found.analysis.effects
        if statement >= ending.completed and path[0] not in _PURE_BUILTINS
    ]
    if not effects:
        return sorted(names)
    if any(path == [ending.lacked] and not assigns for path, assigns in effects):
        return [_ANYTHING]
    names |= {
        key
        for key, value in at_hand.items()
        if facts[key].foreign or (facts[key].mutable and not callable(value))
    }
    words = sorted(found.usage.words)
    may_set = has_setting(words) or any(
        word.startswith(SETS) or word == "chdir" or is_setter([word]) for word in words
    )
    return sorted({*names, *found.usage.stores, _OUTSIDE, *([_SETTINGS] if may_set else [])})
