"""What a cell that runs beside another may change."""

from redoubt_protocol import Effect

from ..analysis import read_only
from ..analysis.read_set import ReadSet
from ..protocol.effects import UNKNOWN, Effects
from ..values.namespace import MISSING
from .tracker import Tracker

_SECONDS = 0.05


def _only_looks(tracker: Tracker, found: ReadSet) -> bool:
    return not found.analysis.active or read_only.is_known_to_look(
        found, tracker.namespace, tracker.values.of
    )


def may_write(tracker: Tracker, found: ReadSet) -> bool:
    return bool(found.stores) or not _only_looks(tracker, found)


def list_at_risk(tracker: Tracker, found: ReadSet) -> set[str]:
    facts = tracker.values.of
    if found.sees_all or "*" in found.analysis.calls:
        return found.stores | {*facts, *tracker.namespace.keys()}
    exposed = set() if _only_looks(tracker, found) else tracker.values.with_groups(found.keys)
    return found.stores | {key for key in exposed if facts[key].mutable}


def merge(tracker: Tracker, found: ReadSet, source: str, other: ReadSet | None) -> None:
    """So that `found` covers that cell too, or with None a widget's callback."""
    tracker.background.groups.append((set(), set() if other else set(tracker.values.of)))
    if other:
        found.analysis.read(source)
        found.keys |= other.keys
        found.usage |= other.usage
        found.modules |= other.modules
        found.sees_all |= other.sees_all
        found.sees_results |= other.sees_results


def report(tracker: Tracker, found: ReadSet) -> tuple[bytes, set[str]]:
    """The effects, and their keys, that stand if the other cell never gets to report them."""
    out, keys = Effects(), list_at_risk(tracker, found)
    try:
        seen = tracker.observe_all(sorted(keys), _SECONDS, set())
        tags = {key: tracker.classify(key, fact, False, True) for key, fact in seen.items()}
    except Exception:  # the other one has changed a value meanwhile
        seen = {}
        there = {key for key in keys if tracker.namespace.get(key) is not MISSING}
        tags = dict.fromkeys(keys, Effect.DELETED) | dict.fromkeys(there, Effect.MUTATED)
    tags = {key: tag for key, tag in tags.items() if tag != Effect.GROUPED}
    is_literal = not found.keys and not found.analysis.active
    for key in sorted(found.keys):
        out.add(Effect.READ, key)
    for number, (key, tag) in enumerate(sorted(tags.items()), 1):
        fact = seen.get(key)
        out.add(tag, key, fact.print if fact and is_literal else UNKNOWN, number)
    if not is_literal:
        out.add(Effect.FLAG, "no-replay")
    out.add(Effect.FLAG, "volatile", "beside")
    out.add(Effect.FLAG, "no-catch-up")
    return out.encode(), set(tags)
