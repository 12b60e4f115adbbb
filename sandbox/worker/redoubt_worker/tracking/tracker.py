"""Watches one execution at a time, and reports its effects."""

import asyncio
import builtins
import threading
import time
from dataclasses import dataclass, field
from typing import Any

from ..encoding import Json
from . import effects, outside, reading, settings, vocabulary
from .analysis import Analysis
from .bytecode import NOTHING
from .effects import UNKNOWN, Effects
from .facts import Fact, Facts, observe
from .hidden import GENERATORS, RECENT, Hidden
from .kinds import ident, package_of
from .namespace import LAST_ERROR, MISSING, MODULE, UNDERSCORES, Namespace, is_name, result_key
from .reading import Reading
from .saver import Saver

# Processor time for looking at values after one execution: a floor, or a share of its own time.
_BASE_SECONDS = 0.012
_SHARE = 0.035
_MAX_SECONDS = 2.0
# In a namespace with more names, all are compared only where that is cheap beside the cell.
_FEW_NAMES = 600
_SECONDS_PER_NAME = 1e-5
_MAX_HAUNTS = 20
# A large value that was only read is not copied again with each slow cell.
_MAX_RESAVED_SIZE = 1 << 24
# Saving may take this long for values that a replay cannot make again, however quick their cell.
_UNREPEATABLE_SECONDS = 5.0


@dataclass(eq=False, repr=False)
class Ending:
    order: Json
    seconds: float
    completed: int  # top-level statements that ran to their end
    failed: bool = False
    interrupted: bool = False
    lacked: str | None = None  # the name of a NameError
    results: list[int] = field(default_factory=list)
    got_password: bool = False


def _report_reads(found: Reading, accesses: list[str], out: Effects) -> None:
    for key in sorted(found.keys):
        out.add(effects.READ, key)
    probes = not (found.analysis.calls | found.usage.words).isdisjoint(vocabulary.PROBES)
    for access in [*accesses, *([outside.ANY_READ] if probes else [])]:
        out.add(effects.ACCESS, access)


class Tracker:
    def __init__(self, shell: Any, loop: asyncio.AbstractEventLoop) -> None:
        self.namespace = Namespace(shell)
        self.facts = Facts()
        self.hidden = Hidden()
        self.saver = Saver(self.namespace, self.facts)
        self.waiting: set[str] = set()  # keys that are to be restored before they are used
        self.all_code = NOTHING
        self._shell, self._loop = shell, loop
        self._secrets: set[str] = set()
        self.latest: dict[str, None] = {}  # the keys that have been written, the newest last
        self._workers: set[Any] = set()
        self._haunts: list[tuple[set[Any], set[str]]] = []  # threads and tasks, and their keys
        self._result_count = 0
        outside.install()

    def analyse(self, *sources: str) -> Analysis:
        analysis = Analysis(self._shell.input_transformer_manager.transform_cell)
        for source in sources:
            analysis.read(source)
        if analysis.usage is not NOTHING:
            self.all_code |= analysis.usage
        return analysis

    def begin(self, analysis: Analysis) -> Reading:
        outside.accesses.clear()
        self.hidden.note_first_draws()
        # Where there were none, one that the loop has started since counts as the cell's.
        if len(self._workers) != 1:
            self._workers = self._list_workers()
        return reading.find(analysis, self.facts, self.hidden.recent, self.all_code)

    def awaited(self, found: Reading) -> set[str]:
        """The waiting keys that have to be there first."""
        starts = (
            not found.usage.words.isdisjoint(vocabulary.STARTERS) or "Popen" in found.analysis.calls
        )
        if not self.waiting or found.sees_all or found.sees_results:
            return set(self.waiting)
        if found.analysis.lists_all or (starts and found.analysis.active):
            return set(filter(is_name, self.waiting))
        return self.waiting & (found.keys | found.usage.stores)

    def missing(self, found: Reading) -> list[str]:
        known = (
            self.namespace.names.keys(),
            self.waiting,
            vars(builtins),
            found.analysis.usage.stores,
        )
        return [
            key for key in found.keys if is_name(key) and not any(key in each for each in known)
        ]

    def is_secret(self, key: str) -> bool:
        return key in self._secrets

    def _list_workers(self) -> set[Any]:
        threads = (each for each in threading.enumerate() if package_of(type(each)) != "tqdm")
        return {*threads, *asyncio.all_tasks(self._loop)} - {asyncio.current_task(self._loop)}

    def list_haunted(self) -> set[str]:
        """The keys whose objects a live thread or task may hold."""
        workers = self._list_workers()
        return {key for started, keys in self._haunts if started & workers for key in keys}

    def _take_haunted(self) -> set[str]:
        """What threads and tasks may have changed since the last execution."""
        keys = set().union(*(keys for _, keys in self._haunts))
        self._haunts = [haunt for haunt in self._haunts if haunt[0] & self._workers]
        return keys

    def _candidates(self, found: Reading, ending: Ending) -> set[str]:
        """The keys that may have been bound or deleted."""
        keys = found.stores | set(map(result_key, ending.results))
        keys |= {LAST_ERROR} if ending.failed and not ending.interrupted else set()
        count = len(self.namespace.names)
        cheap = count < _FEW_NAMES or count * _SECONDS_PER_NAME < ending.seconds
        if cheap or found.sees_all or self._haunts or "*" in found.analysis.calls:
            keys |= self.namespace.take_changes() - set(UNDERSCORES)
        results = self.namespace.results
        if len(results) != self._result_count + len(ending.results):  # IPython drops old ones
            keys |= {
                k for k in self.facts.of if k[:4] == "Out[" and int(k[4:-1]) not in results
            } - {LAST_ERROR}
        self._result_count = len(results)
        return keys

    def observe_all(
        self, keys: list[str], seconds: float, optional: set[str]
    ) -> dict[str, Fact | None]:
        """Those that are `optional` are passed over once the time is up."""
        deadline = time.thread_time() + seconds
        seen: dict[str, Fact | None] = {}
        by_ident: dict[int, Fact] = {}
        for index, key in enumerate(keys):
            value, old = self.namespace.get(key), self.facts.of.get(key)
            left = deadline - time.thread_time()
            if value is MISSING:
                seen |= {key: None} if old else {}
            elif ident(value) in by_ident:
                seen[key] = by_ident[ident(value)]
            elif left > 0 or key not in optional:
                share = left if index == len(keys) - 1 else left * 0.7
                fact = seen[key] = observe(key, value, old, self.namespace.names, share)
                by_ident[fact.ident] = fact
        self._result_count = len(self.namespace.results)
        return seen

    def _classify(self, key: str, new: Fact | None, surely_bound: bool, at_risk: bool) -> str:
        old = self.facts.of.get(key)
        if not new:
            return effects.DELETED
        if key.startswith(MODULE) and not old:
            return effects.MUTATED if at_risk else effects.GROUPED
        if not old or old.ident != new.ident or surely_bound:
            return effects.BOUND
        if UNKNOWN in (old.print, new.print):
            return effects.ASSUMED if at_risk else effects.GROUPED
        reshaped = old.shape != new.shape and not old.vague and not new.vague
        if old.print != new.print or reshaped:
            return effects.MUTATED
        return effects.ASSUMED if at_risk and new.vague else effects.GROUPED

    def _list_exposed(self, found: Reading) -> set[str]:
        """The keys whose objects the code has had at hand."""
        modules = {key for key in found.keys if key.startswith(MODULE)}
        return self.facts.with_groups(found.keys) | modules

    def _observe(self, keys: set[str], haunted: set[str], ending: Ending) -> dict[str, Fact | None]:
        """The smallest first, so that a large value does not take their time."""
        ordered = [*keys, *haunted]
        ordered.sort(key=lambda key: old.size if (old := self.facts.of.get(key)) else 0)
        seconds = min(max(_BASE_SECONDS, _SHARE * ending.seconds), _MAX_SECONDS)
        return self.observe_all(ordered, seconds, haunted)

    def _tag_all(
        self, seen: dict[str, Fact | None], exposed: set[str], found: Reading, ending: Ending
    ) -> dict[str, str]:
        analysis, stored = found.analysis, found.stores
        assigned = analysis.stores | {path[0] for path in analysis.settings if path}
        tags = {}
        for key, fact in seen.items():
            sure = analysis.binds.get(key, ending.completed) < ending.completed
            at_risk = key in stored or (
                key in exposed and bool(analysis.active and fact and fact.mutable)
            )
            tags[key] = self._classify(key, fact, sure, at_risk)
            if tags[key] == effects.ASSUMED and key in assigned and not ending.failed:
                tags[key] = effects.MUTATED
        return tags

    def _note_written(self, written: set[str]) -> None:
        self.waiting -= written
        for key in written:
            self.latest[key] = self.latest.pop(key, None)

    def _note_started(self, found: Reading, written: set[str]) -> bool:
        """Returns whether the execution has left a new thread or task running."""
        before, self._workers = self._workers, self._list_workers()
        if started := self._workers - before:
            keys = found.keys | written | found.stores
            self._haunts = [*self._haunts[-_MAX_HAUNTS:], (started, keys)]
        return bool(started)

    def finish(self, found: Reading, ending: Ending) -> bytes:
        accesses = sorted(outside.accesses)
        if found.sees_all or found.sees_results:
            found.keys |= {k for k in self.facts.of if found.sees_all or k.startswith("Out[")}
        candidates, exposed = self._candidates(found, ending), self._list_exposed(found)
        haunted = self.facts.with_groups(self._take_haunted()) - exposed - candidates
        if found.analysis.lists_all and any(map(is_name, candidates & found.stores)):
            found.keys |= set(filter(is_name, self.facts.of))

        seen = self._observe(candidates | exposed, haunted, ending)
        tags = self._tag_all(seen, exposed, found, ending)
        written = {key for key, tag in tags.items() if tag != effects.GROUPED}
        groups = self.facts.update(seen, exposed | written)
        self._note_written(written)
        started = self._note_started(found, written)
        secret = self._spread_secrecy(found, ending, written)

        out = Effects()
        _report_reads(found, accesses, out)
        unsure = self._report_hidden(found, ending, secret, out)
        self._report_values(tags, groups, out)
        self._report_ending(found, ending, tags, bool(accesses), out)
        disturbed = ending.interrupted or started or bool(haunted & written)
        unrepeatable = unsure or bool(accesses) or disturbed
        tied = any(fact.tied for key in exposed | written if (fact := seen.get(key)))
        if unrepeatable or secret or tied:
            out.add(effects.FLAG, "volatile")
        may_save = ending.order["save"] and not secret
        if may_save and (unrepeatable or ending.seconds > ending.order["slow"]):
            self._save(groups, tags, ending, unrepeatable, out)
        return out.encode()

    def _spread_secrecy(self, found: Reading, ending: Ending, written: set[str]) -> bool:
        from_environment = self.hidden.holds_secrets and found.usage.words & {"environ", "getenv"}
        secret = ending.got_password or bool(from_environment or self._secrets & found.keys)
        # What a cell has merely imported beside a password holds none.
        facts = self.facts.of
        written = {k for k in written if k not in facts or facts[k].objects or not facts[k].modules}
        kept = {key for key in self._secrets & written if key in found.keys}
        self._secrets = self._secrets | written if secret else (self._secrets - written) | kept
        return secret

    def _report_hidden(self, found: Reading, ending: Ending, secret: bool, out: Effects) -> bool:
        """Returns whether a replay may give other values."""
        analysis = found.analysis
        self.hidden.recent = (*reversed(ending.results), *self.hidden.recent)[:3]
        knew_numpy = self.hidden.knows(GENERATORS[1])
        ran_code = (
            analysis.active
            or analysis.imports
            or analysis.settings
            or ending.failed
            or ending.results
        )
        may_differ = bool(ran_code or self._haunts) or ending.order["do"] != "execute_request"
        changes, unpicklable, drew = self.hidden.take_changes(analysis.imports, secret, may_differ)
        for key, data in changes.items():
            out.add(effects.STATE, key, data)
        # Showing a traceback imports modules, which bring their state along.
        asks = analysis.calls or analysis.imports or analysis.settings
        if changes and (not asks or changes.keys() == {RECENT}):
            out.add(effects.FLAG, "same-state")
        for key in settings.configured(found, self.namespace, bool(ending.results)) | {
            MODULE + name for name in unpicklable
        }:
            out.add(effects.MUTATED, key, "-")
        # In a function, these two are far more often attributes than calls.
        calls = analysis.calls | (found.usage.words - analysis.words - {"id", "hash"})
        draws = any(map(vocabulary.DRAWS.search, calls))
        unfollowed = (GENERATORS[1] in changes and not knew_numpy) or any(
            MODULE + name in found.keys for name in vocabulary.RANDOM_PACKAGES
        )
        unseeded = analysis.unseeded or (found.usage.words - analysis.words) & vocabulary.NEEDS_SEED
        return bool(drew or unseeded or (draws and unfollowed) or calls & vocabulary.UNREPEATABLE)

    def _report_values(self, tags: dict[str, str], groups: list[set[str]], out: Effects) -> None:
        for number, group in enumerate(groups, 1):
            for key in sorted(group):
                # A short checksum of a password would give it away.
                fingerprint = UNKNOWN if key in self._secrets else self.facts.of[key].print
                out.add(tags.get(key, effects.GROUPED), key, fingerprint, number)
        for key in sorted(key for key, tag in tags.items() if tag == effects.DELETED):
            out.add(effects.DELETED, key)

    def _report_ending(
        self, found: Reading, ending: Ending, tags: dict[str, str], touched: bool, out: Effects
    ) -> None:
        analysis = found.analysis
        if found.sees_all or analysis.lists_all:
            out.add(effects.FLAG, "sees-all")
        if touched:
            out.add(effects.FLAG, "outside")
        if not ending.failed:
            return
        targets = {path[0] for path in analysis.settings + analysis.orders if path}
        for name in sorted((analysis.stores | targets | analysis.passed) - self.facts.of.keys()):
            if name in analysis.loads:
                out.add(effects.WOULD_CHANGE, name)
            elif name in analysis.stores:
                out.add(effects.PROMISED, name)
        if ending.lacked:
            out.add(effects.LACKED, ending.lacked)
        # What cannot be checked is trusted only if the very first statement to run code failed.
        changed = {effects.MUTATED, effects.DELETED}
        if any(index < ending.completed for index in analysis.active):
            changed.add(effects.ASSUMED)
        if not touched and not any(
            tag in changed or (tag == effects.BOUND and key in analysis.loads)
            for key, tag in tags.items()
        ):
            out.add(effects.FLAG, "harmless")

    def _save(
        self,
        groups: list[set[str]],
        tags: dict[str, str],
        ending: Ending,
        unrepeatable: bool,
        out: Effects,
    ) -> None:
        def is_worth_it(key: str) -> bool:
            tag = tags.get(key, effects.GROUPED)
            return tag != effects.GROUPED and (
                tag != effects.ASSUMED or self.facts.of[key].size < _MAX_RESAVED_SIZE
            )

        wanted = [
            g
            for g in groups
            if any(map(is_worth_it, g)) and g.isdisjoint(self._secrets) and LAST_ERROR not in g
        ]
        written = {key for key, tag in tags.items() if tag in (effects.BOUND, effects.MUTATED)}
        worth = max(ending.seconds, _UNREPEATABLE_SECONDS if unrepeatable else 0.0)
        self.saver.save(wanted, written, ending.order["serial"], ending.order["save"], worth, out)
        if ending.order["saves_first"]:
            self.saver.catch_up()

    def finish_callback(self, order: Json, seconds: float) -> bytes:
        """After code that no cell has run, like a widget's. It may have changed anything."""
        self._haunts.append((set(), set(self.facts.of)))
        found = Reading(self.analyse())
        return self.finish(found, Ending(order, seconds, 0))
