"""The functions that cells have handed to libraries, and that no value shows any more.

What such a function uses counts as used wherever the library may call it.
"""

from .bytecode import NOTHING, Usage

# By library, and by whether only its native objects have them: the names that they load, those that
# they store, and their own. It is kept by value with the state of the process.
table: dict[tuple[str, bool], list[list[str]]] = {}


def note(library: str, in_handles: bool, usage: Usage, names: set[str]) -> None:
    old = table.get((library, in_handles), [[], [], []])
    new = usage.loads | names, usage.stores, names
    table[library, in_handles] = [sorted({*one, *two}) for one, two in zip(old, new, strict=True)]


def _find(library: str, in_handles: bool) -> Usage:
    found = table.get((library, in_handles))
    return Usage(frozenset(found[0]), frozenset(found[1])) if found else NOTHING


def of_handles(libraries: frozenset[str]) -> Usage:
    found = NOTHING
    for library in libraries:
        if (library, True) in table:
            found |= _find(library, True)
    return found


def of_library(library: str) -> Usage:
    return _find(library, False)


def list_held_by_handles() -> dict[str, list[str]]:
    """By library: the names of the functions, and of the objects whose methods they are."""
    return {library: names for (library, in_handles), (*_, names) in table.items() if in_handles}
