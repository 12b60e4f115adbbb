"""What has to be settled before a cell may run, given what it reads."""

import builtins
import os
import sys

from ..analysis import known_names, read_only
from ..analysis.read_set import ReadSet
from ..values import figures, kinds
from ..values.known_libraries import NATIVE_GENERATORS
from ..values.namespace import FIGURES, MODULE, is_name
from . import libraries
from .lost_names import StateLost
from .tracker import Tracker


def is_introspection(tracker: Tracker, found: ReadSet) -> bool:
    """Whether an editor's question leaves the user's names alone, as it is said to."""
    analysis = found.analysis
    touched = found.stores - analysis.aliases.keys()
    if not any(word.startswith("_VSCODE_get") for word in found.usage.words):
        touched |= found.keys - found.quoted - analysis.aliases.keys()
    names = tracker.values.of.keys() | tracker.waiting
    return not analysis.has_failed and not any(
        is_name(key) and "_VSCODE_" not in key and not _is_module(tracker, key)
        for key in touched & names
    )


def _is_module(tracker: Tracker, key: str) -> bool:
    return type(tracker.namespace.get(key)) is type(sys)


def list_awaited(tracker: Tracker, found: ReadSet) -> set[str]:
    """The waiting keys that have to be there first."""
    starts = (
        not found.usage.words.isdisjoint(known_names.STARTERS) or "Popen" in found.analysis.calls
    )
    if not tracker.waiting or found.sees_all or found.sees_results:
        return set(tracker.waiting)
    needed = tracker.waiting & (found.keys | found.usage.stores)
    if found.analysis.lists_all or found.calls_unknown or (starts and found.analysis.active):
        return needed | set(filter(is_name, tracker.waiting))
    return needed


def find_refusal(tracker: Tracker, found: ReadSet) -> StateLost | None:
    """For what is lost, but would be used without any lookup that could fail."""
    analysis, keys = found.analysis, found.keys - found.quoted
    for variable in tracker.lost_variables:
        if (name := variable[len("os.environ['") : -2]) in found.usage.texts and not (
            analysis.settings or name in os.environ
        ):
            return StateLost(
                f"{variable} could not be restored: it came from a password.\nSet it anew."
            )
    if not tracker.lost.texts:
        return None
    if FIGURES in keys and FIGURES in tracker.lost.texts:
        if not figures.closes_all_first(analysis.statements):
            cause = tracker.lost.texts[FIGURES].removeprefix(FIGURES).rpartition("\n")[0]
            return StateLost(
                f'pyplot\'s open figures{cause}\nStart a cell with plt.close("all") to go on.'
            )
        keys.remove(FIGURES)
    used = {key for key in found.usage.loads if key.startswith(MODULE)}
    used |= {MODULE + name.partition(".")[0] for name in analysis.imports}
    used |= {MODULE + str(libraries.library_at(tracker.namespace, key)) for key in keys}
    used |= {
        key
        for key in keys
        if not is_name(key) and (key[0] == "O" or kinds.is_local(key.removeprefix(MODULE)))
    }
    used |= keys & {MODULE + module for module, *_ in NATIVE_GENERATORS.values()}
    if not (keys & vars(builtins).keys()) <= tracker.builtins | tracker.namespace.names.keys():
        used.add(MODULE + "builtins")
    return tracker.lost.find_among(used)


def lacks_hashes(tracker: Tracker, found: ReadSet) -> bool:
    """Whether an undo would need them as they are now, to tell that this cell only looked."""
    analysis = found.analysis
    if not tracker.saver.unhashed or not analysis.active or analysis.stores or analysis.settings:
        return False
    keys = tracker.saver.unhashed.keys() & tracker.changes.list_exposed(found)
    return bool(keys) and not read_only.is_known_to_look(
        found, tracker.namespace, tracker.values.of
    )


def list_missing(tracker: Tracker, found: ReadSet) -> list[str]:
    known = (
        tracker.namespace.names.keys(),
        tracker.waiting,
        tracker.lost.texts,
        found.quoted,
        vars(builtins),
        found.analysis.usage.stores,
    )
    return [key for key in found.keys if is_name(key) and not any(key in each for each in known)]
