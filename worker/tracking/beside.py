"""What a cell that runs beside another may change.

The tracker knows the values as they were before that other one, so those in use are looked at anew.
"""

import copy
import time

from redoubt_protocol import Effect

from ..analysis import read_only
from ..analysis.read_set import ReadSet
from ..protocol.effects import UNKNOWN, Effects
from ..values.namespace import MISSING, is_name
from ..values.value_cache import ValueInfo, observe
from .changes import classify
from .tracker import Tracker

_SECONDS = 0.05


class CellBeside:
    def __init__(self, tracker: Tracker, source: str) -> None:
        self._tracker, self._source = tracker, source
        self._before: dict[str, ValueInfo | None] = {}
        values, analysis = copy.copy(tracker.values), tracker.analyse(source)
        values.of = dict(values.of)
        while unseen := (found := tracker.find_reads(analysis, values)).keys - self._before.keys():
            self._before |= self._observe(unseen)
            values.of |= {key: fact for key, fact in self._before.items() if fact}
        self.found = found
        only_looks = not analysis.active or read_only.is_known_to_look(
            found, tracker.namespace, values.of
        )
        self.may_write = bool(found.stores) or not only_looks
        self.at_risk = found.stores | (set() if only_looks else self._list_exposed())
        self._before |= self._observe(self.at_risk - self._before.keys())

    def _observe(self, keys: set[str]) -> dict[str, ValueInfo | None]:
        namespace, known = self._tracker.namespace, self._tracker.values.of
        deadline = time.thread_time() + _SECONDS
        seen: dict[str, ValueInfo | None] = dict.fromkeys(keys)
        for key in sorted(keys, key=lambda key: known[key].size if key in known else 0):
            if (value := namespace.get(key)) is not MISSING:
                left = deadline - time.thread_time()
                seen[key] = observe(key, value, known.get(key), namespace.names, left)
        return seen

    def _list_exposed(self) -> set[str]:
        values, found = self._tracker.values, self.found
        read = {key: fact for key, fact in self._before.items() if fact and fact.mutable}
        if found.sees_all or "*" in found.analysis.calls:
            return {*values.of, *self._tracker.namespace.keys()}
        keys = set(read).union(*(values.list_owners(fact.objects) for fact in read.values()))
        for key, fact in read.items():
            old = values.of.get(key)
            # It is new, and may hold any of the others in the part that has not been seen.
            if fact.vague and not (old and old.ident == fact.ident):
                keys |= {key for key, other in values.of.items() if other.mutable and is_name(key)}
        return keys | values.with_groups(keys)

    def merge_into(self, whole: ReadSet) -> None:
        whole.analysis.read(self._source)
        whole.keys |= self.found.keys
        whole.usage |= self.found.usage
        whole.modules |= self.found.modules
        whole.sees_all |= self.found.sees_all
        whole.sees_results |= self.found.sees_results

    def report(self) -> tuple[bytes, set[str]]:
        """The effects, and their keys, that stand if the other cell never gets to report them."""
        out, written = Effects(), set()
        is_literal = not self.found.keys and not self.found.analysis.active
        for key in sorted(self.found.keys):
            out.add(Effect.READ, key)
        for key, new in sorted(self._observe(self.at_risk).items()):
            old = self._before[key]
            tag = classify(key, old, new, surely_bound=is_literal, at_risk=True)
            if tag != Effect.GROUPED and (old or new):
                written.add(key)
                out.add(tag, key, new.print if new and is_literal else UNKNOWN, len(written))
        out.add(Effect.FLAG, "volatile", "beside")
        out.add(Effect.FLAG, "no-catch-up" if is_literal else "no-replay")
        return out.encode(), written
