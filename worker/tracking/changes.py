"""Looks at the values that an execution may have changed, in the time that there is for it."""

import time

from redoubt_protocol import Effect

from ..analysis.read_set import ReadSet
from ..protocol.effects import UNKNOWN
from ..values.fingerprint import PARTIAL
from ..values.kinds import ATOMS, ident
from ..values.namespace import (
    FIGURES,
    LAST_ERROR,
    MISSING,
    MODULE,
    UNDERSCORES,
    Namespace,
    result_key,
)
from ..values.value_cache import ValueCache, ValueInfo, new_tie, observe
from .background import Background
from .outcome import Ending

# Processor time for looking at values after one execution: a floor, or a share of its own time.
_BASE_SECONDS = 0.012
_SHARE = 0.035
_MAX_SECONDS = 2.0
# In a namespace with more names, all are compared only where that is cheap beside the cell.
_FEW_NAMES = 600
_SECONDS_PER_NAME = 1e-5
# So many values are looked at for a moment, however little time is left.
_FEW_VALUES = 100


def _is_unsure(fingerprint: str) -> bool:
    return fingerprint == UNKNOWN or fingerprint.startswith(PARTIAL)


def classify(
    key: str, old: ValueInfo | None, new: ValueInfo | None, surely_bound: bool, at_risk: bool
) -> str:
    if not new:
        return Effect.DELETED
    if key.startswith(MODULE) and not old:
        return Effect.MUTATED if at_risk else Effect.GROUPED
    if not old or old.ident != new.ident or surely_bound:
        return Effect.BOUND
    if _is_unsure(old.print) or _is_unsure(new.print):
        return Effect.ASSUMED if at_risk else Effect.GROUPED
    reshaped = old.shape != new.shape and not old.vague and not new.vague
    if old.print != new.print or reshaped:
        return Effect.MUTATED
    return Effect.ASSUMED if at_risk and new.vague else Effect.GROUPED


class Changes:
    def __init__(self, namespace: Namespace, values: ValueCache, background: Background) -> None:
        self._namespace, self._values, self._background = namespace, values, background
        self._result_count = 0

    def list_candidates(self, found: ReadSet, ending: Ending) -> set[str]:
        """The keys that may have been bound or deleted."""
        keys = found.stores | set(map(result_key, ending.results)) | ending.company.reported
        keys |= {LAST_ERROR} if ending.failed and not ending.interrupted else set()
        count = len(self._namespace.names)
        cheap = count < _FEW_NAMES or count * _SECONDS_PER_NAME < ending.seconds
        if cheap or found.sees_all or self._background.groups or "*" in found.analysis.calls:
            keys |= self._namespace.take_changes() - set(UNDERSCORES)
        results = self._namespace.results
        if len(results) != self._result_count + len(ending.results):  # IPython drops old ones
            keys |= {
                k for k in self._values.of if k[:4] == "Out[" and int(k[4:-1]) not in results
            } - {LAST_ERROR, FIGURES}
        self._result_count = len(results)
        old, now = self._values.of.get(FIGURES), self._namespace.get(FIGURES)
        keys |= {FIGURES} if (old.ident if old else ident(MISSING)) != ident(now) else set()
        return keys

    def observe_all(
        self, keys: list[str], seconds: float, optional: set[str]
    ) -> dict[str, ValueInfo | None]:
        """Those that are `optional` are passed over once the time is up."""
        deadline = time.thread_time() + seconds
        seen: dict[str, ValueInfo | None] = {}
        by_ident: dict[int, ValueInfo] = {}
        left, tie = seconds, new_tie()
        for index, key in enumerate(keys):
            value, old = self._namespace.get(key), self._values.of.get(key)
            left = deadline - time.thread_time() if left > 0 else left
            if value is MISSING:
                seen |= {key: None} if old else {}
            elif ident(value) in by_ident:
                seen[key] = by_ident[ident(value)]
            elif (
                left <= 0
                and index > _FEW_VALUES
                and key not in optional
                and type(value) not in ATOMS
            ):
                seen[key] = ValueInfo(
                    ident(value), objects=tie, modules=old.modules if old else frozenset()
                )
            elif left > 0 or key not in optional:
                share = left if index == len(keys) - 1 else left * 0.7
                fact = seen[key] = observe(key, value, old, self._namespace.names, share)
                by_ident[fact.ident] = fact
        self._result_count = len(self._namespace.results)
        return seen

    def list_exposed(self, found: ReadSet) -> set[str]:
        """The keys whose objects the code has had at hand."""
        modules = {key for key in found.keys if key.startswith(MODULE)}
        return self._values.with_groups(found.keys) | modules

    def observe(
        self, keys: set[str], held: set[str], ending: Ending
    ) -> dict[str, ValueInfo | None]:
        """The smallest first, so that a large value does not take their time."""
        ordered = [*keys, *held]
        ordered.sort(key=lambda key: old.size if (old := self._values.of.get(key)) else 0)
        seconds = min(max(_BASE_SECONDS, _SHARE * ending.seconds), _MAX_SECONDS)
        return self.observe_all(ordered, seconds, held)

    def tag_all(
        self, seen: dict[str, ValueInfo | None], exposed: set[str], found: ReadSet, ending: Ending
    ) -> dict[str, str]:
        analysis, stored = found.analysis, found.stores
        assigned = analysis.stores | {path[0] for path in analysis.settings}
        tags = {}
        for key, fact in seen.items():
            sure = analysis.binds.get(key, ending.completed) < ending.completed
            at_risk = key in stored or (
                key in exposed and bool(analysis.active and fact and fact.mutable)
            )
            tags[key] = classify(key, self._values.of.get(key), fact, sure, at_risk)
            if tags[key] == Effect.ASSUMED and key in assigned and not ending.failed:
                tags[key] = Effect.MUTATED
        return tags
