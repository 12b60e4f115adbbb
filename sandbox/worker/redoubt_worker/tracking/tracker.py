"""Watches one execution at a time, and reports its effects."""

import asyncio
import builtins
import os
import sys
import threading
import time
from dataclasses import dataclass, field, replace
from typing import Any

from .. import preload
from ..encoding import Json
from ..restore.lost_names import LostNames, StateLost
from . import audit, effects, kinds, libraries, library_values, looks, reading, vocabulary
from .analysis import Analysis
from .audit import Observation
from .bytecode import NOTHING
from .effects import UNKNOWN, Effects
from .facts import Fact, Facts, new_tie, observe
from .fingerprint import PARTIAL
from .hidden import RECENT, Hidden
from .holders import Holders
from .kinds import ATOMS, ident, package_of
from .libraries import Calls, Libraries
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
# So many values are looked at for a moment, however little time is left.
_FEW_VALUES = 100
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
    stopped_at: int = 0  # the line of a `%redoubt` that acts


@dataclass(eq=False, repr=False)
class _Outcome:
    """What one execution has done, as it is found out."""

    found: Reading
    ending: Ending
    seen: Observation
    facts: dict[str, Fact | None] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    exposed: set[str] = field(default_factory=set)  # the keys that the code has had at hand
    written: set[str] = field(default_factory=set)
    groups: list[set[str]] = field(default_factory=list)
    # Each by a key that has not been looked at, and whether its others may have changed.
    large_groups: dict[str, bool] = field(default_factory=dict)
    calls: Calls = field(default_factory=Calls)
    secret: bool = False
    cause: str = ""  # why a replay need not give the same

    @property
    def is_unrepeatable(self) -> bool:
        """Or may become so, since files change."""
        return bool(self.cause or self.seen.accesses)

    @property
    def is_slow(self) -> bool:
        return bool(self.ending.seconds > self.ending.order["slow"])


def _is_unsure(fingerprint: str) -> bool:
    return fingerprint == UNKNOWN or fingerprint.startswith(PARTIAL)


def _is_of_session(thread: threading.Thread) -> bool:
    """Python makes up an object for a thread that it did not start, and never drops it."""
    return package_of(type(thread)) != "tqdm" and type(thread).__name__ != "_DummyThread"


class Tracker:
    def __init__(self, shell: Any, loop: asyncio.AbstractEventLoop) -> None:
        self.namespace = Namespace(shell)
        self.facts = Facts()
        self.hidden = Hidden()
        self.holders = Holders()
        self.saver = Saver(self.namespace, self.facts)
        self.lost = LostNames(self.namespace.names)
        self.lost_variables: set[str] = set()  # of the environment, as keys
        self.waiting: set[str] = set()  # keys that are to be restored before they are used
        self.all_code = NOTHING
        self._shell, self._loop = shell, loop
        self._libraries = Libraries(self.namespace)
        self._secrets: set[str] = set()
        self._channels: set[str] = set()
        self.latest: dict[str, None] = {}  # the keys that have been written, the newest last
        self._workers: set[Any] = set()
        self._haunts: list[tuple[set[Any], set[str]]] = []  # threads and tasks, and their keys
        self._result_count = 0
        audit.install()

    @property
    def has_background(self) -> bool:
        """Whether a thread or a task that a cell has started is still there."""
        workers = self._list_workers() if self._haunts else set()
        return any(started & workers for started, _ in self._haunts)

    def analyse(self, source: str = "", *more: str, from_line: int = 0) -> Analysis:
        analysis = Analysis(self._shell.input_transformer_manager.transform_cell)
        analysis.read(source, from_line)
        for each in more:
            analysis.read(each)
        if analysis.usage is not NOTHING:
            self.all_code |= analysis.usage
        return analysis

    def begin(self, analysis: Analysis) -> Reading:
        audit.begin()
        self.lost.met = None
        self.hidden.initial = {}
        self.hidden.note_new_generators()
        # Where there were none, one that the loop has started since counts as the cell's.
        if len(self._workers) != 1 and not self._shell.is_replaying:
            self._workers = self._list_workers()
        known = self.namespace, self.facts, self.hidden.recent, self.all_code
        return reading.find(analysis, *known, libraries.may_look_up_names)

    def awaited(self, found: Reading) -> set[str]:
        """The waiting keys that have to be there first."""
        starts = (
            not found.usage.words.isdisjoint(vocabulary.STARTERS) or "Popen" in found.analysis.calls
        )
        if not self.waiting or found.sees_all or found.sees_results:
            return set(self.waiting)
        needed = self.waiting & (found.keys | found.usage.stores)
        if found.analysis.lists_all or found.calls_unknown or (starts and found.analysis.active):
            return needed | set(filter(is_name, self.waiting))
        return needed

    def find_refusal(self, found: Reading) -> StateLost | None:
        """For what is lost, but would be used without any lookup that could fail."""
        analysis, keys = found.analysis, found.keys - found.quoted
        for variable in self.lost_variables:
            if (name := variable[len("os.environ['") : -2]) in found.usage.texts and not (
                analysis.settings or name in os.environ
            ):
                return StateLost(
                    f"{variable} could not be restored: it came from a password.\nSet it anew."
                )
        if not self.lost.texts:
            return None
        used = {key for key in found.usage.loads if key.startswith(MODULE)}
        used |= {MODULE + name.partition(".")[0] for name in analysis.imports}
        used |= {MODULE + str(libraries.library_at(self.namespace, key)) for key in keys}
        used |= {
            key
            for key in keys
            if not is_name(key) and (key[0] == "O" or kinds.is_local(key.removeprefix(MODULE)))
        }
        return self.lost.find_among(used)

    def lacks_prints(self, found: Reading) -> bool:
        """Whether an undo would need them as they are now, to tell that this cell only looked."""
        analysis = found.analysis
        if not self.saver.unprinted or not analysis.active or analysis.stores or analysis.settings:
            return False
        keys = self.saver.unprinted.keys() & self._list_exposed(found)
        return bool(keys) and not looks.is_known_to_look(found, self.namespace, self.facts.of)

    def uses_resources(self, found: Reading) -> bool:
        """Whether it can reach a file or a connection that is open."""
        facts = self.facts.of
        keys = found.keys & facts.keys()
        return any(facts[key].tied or self.holders.include(key, facts[key]) for key in keys)

    def drop(self, keys: set[str]) -> None:
        """They have been taken out of the namespace, other than by a cell."""
        self.facts.update(dict.fromkeys(keys & self.facts.of.keys()), set())
        for key in keys & self.saver.unprinted.keys():
            del self.saver.unprinted[key]

    def missing(self, found: Reading) -> list[str]:
        known = (
            self.namespace.names.keys(),
            self.waiting,
            self.lost.texts,
            found.quoted,
            vars(builtins),
            found.analysis.usage.stores,
        )
        return [
            key for key in found.keys if is_name(key) and not any(key in each for each in known)
        ]

    def is_secret(self, key: str) -> bool:
        return key in self._secrets

    def _list_workers(self) -> set[Any]:
        threads = filter(_is_of_session, threading.enumerate())
        return {*threads, *asyncio.all_tasks(self._loop)} - {asyncio.current_task(self._loop)}

    def list_haunted(self) -> set[str]:
        """The keys whose objects a live thread or task may hold."""
        workers = self._list_workers() if self._haunts else set()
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
        left, tie = seconds, new_tie()
        for index, key in enumerate(keys):
            value, old = self.namespace.get(key), self.facts.of.get(key)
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
                seen[key] = Fact(
                    ident(value), objects=tie, modules=old.modules if old else frozenset()
                )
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
        if _is_unsure(old.print) or _is_unsure(new.print):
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
        assigned = analysis.stores | {path[0] for path in analysis.settings}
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
        self.lost.forget(written)
        for key in written:
            self.latest[key] = self.latest.pop(key, None)

    def note_started(self, keys: set[str]) -> bool:
        """Returns whether a new thread or task runs, which is taken to hold those keys."""
        before, self._workers = self._workers, self._list_workers()
        if started := self._workers - before:
            self._haunts = [*self._haunts[-_MAX_HAUNTS:], (started, keys)]
        return bool(started)

    def _note_channels(self, outcome: _Outcome) -> bool:
        """A queue or an event that a live thread holds is worth nothing without that thread."""
        facts = self.facts.of
        self._channels = {
            key for key in self.list_haunted() if key in facts and facts[key].has_lock
        }
        used = self._channels & (outcome.exposed | outcome.written)
        for key in used - outcome.written if outcome.found.analysis.active else ():
            outcome.tags[key] = effects.ASSUMED
        return bool(used)

    def _find_changes(self, outcome: _Outcome) -> set[str]:
        """Returns the keys that threads and tasks have changed meanwhile."""
        found, ending = outcome.found, outcome.ending
        if found.sees_all or found.sees_results:
            found.keys |= {k for k in self.facts.of if found.sees_all or k.startswith("Out[")}
        only_looks = not self._haunts and looks.is_known_to_look(
            found, self.namespace, self.facts.of
        )
        candidates = self._candidates(found, ending)
        exposed = outcome.exposed = set() if only_looks else self._list_exposed(found)
        haunted = self.facts.with_groups(self._take_haunted()) - exposed - candidates
        if found.analysis.lists_all and any(map(is_name, candidates & found.stores)):
            found.keys |= set(filter(is_name, self.facts.of))
        seen = outcome.facts = self._observe(candidates | exposed, haunted, ending)
        outcome.tags = self._tag_all(seen, exposed, found, ending)
        outcome.written = {key for key, tag in outcome.tags.items() if tag != effects.GROUPED}
        if only_looks and any(fact and fact.mutable for fact in seen.values()):
            exposed = self.facts.with_groups(found.keys)
            seen |= {key: self.facts.of[key] for key in exposed - seen.keys()}
        for other, keys in self.facts.pick_from_large_groups(set(seen)).items():
            outcome.large_groups[other] = not outcome.written.isdisjoint(keys & (exposed | haunted))
        outcome.groups = self.facts.update(seen, exposed | outcome.written)
        if outcome.seen.may_have_opened:
            at_hand = (outcome.written | found.keys) & self.facts.of.keys()
            self.holders.note_opened(lambda: {key: self.facts.of[key] for key in at_hand})
        if found.analysis.active and not only_looks:
            outcome.calls = self._libraries.judge(found, self._list_called(found), outcome.seen)
        elif found.analysis.imports:
            self._libraries.judge(found, set(), outcome.seen)
        return haunted & outcome.written

    def _list_called(self, found: Reading) -> set[str]:
        """The libraries whose code or objects the cell's own code or its functions have used."""
        analysis, facts = found.analysis, self.facts.of
        names = set().union(*analysis.names, found.usage.loads)
        modules = {key.removeprefix(MODULE) for key in names if key.startswith(MODULE)}
        modules |= {module for name, module in analysis.aliases.items() if name in names}
        modules |= found.modules
        modules.update(*(facts[key].modules for key in names & facts.keys()))
        if (
            not found.usage.words.isdisjoint({"__import__", "import_module"})
            or "*" in analysis.calls
        ):
            modules |= {*found.usage.texts, *analysis.imports} & sys.modules.keys()
        return {kinds.library_of(each) for each in modules if not kinds.is_local(each)}

    def _find_cause(self, outcome: _Outcome, disturbed: bool) -> str:
        found = outcome.found
        # In a function, these two are far more often attributes than calls.
        calls = found.analysis.calls | (found.usage.words - found.analysis.words - {"id", "hash"})
        causes = {
            "password": outcome.secret,
            "lost": self.lost.met,
            outcome.calls.cause: outcome.calls.cause,
            outcome.seen.cause: outcome.seen.cause,
            "threads": disturbed,
            "interrupted": outcome.ending.interrupted,
            "volatile": calls & vocabulary.UNREPEATABLE or (calls and not preload.library),
        }
        return next((cause for cause, holds in causes.items() if holds), "")

    def finish(self, found: Reading, ending: Ending) -> bytes:
        outcome = _Outcome(found, ending, audit.finish(self.holders.take_writes()))
        deleted = self.lost.take_deleted()
        disturbed = bool(self._find_changes(outcome))
        outcome.tags |= dict.fromkeys(deleted, effects.DELETED)
        self._note_written(outcome.written | deleted)
        disturbed |= self.note_started(found.keys | outcome.written | found.stores)
        disturbed |= self._note_channels(outcome)
        outcome.secret = self._spread_secrecy(found, ending, outcome.written)
        outcome.cause = self._find_cause(outcome, disturbed)
        self._note_unprinted(outcome)

        out = Effects()
        for key in sorted(found.keys):
            out.add(effects.READ, key)
        self._report_hidden(outcome, out)
        self._report_values(outcome, out)
        self._report_outside(outcome, out)
        self._report_failure(outcome, out)
        may_save = ending.order["save"] and not outcome.secret
        if may_save and (outcome.is_unrepeatable or outcome.is_slow):
            self._save(outcome, out)
        return out.encode()

    def _has_print(self, key: str) -> bool:
        """A short checksum of a password would give it away, and none shows an open file."""
        is_withheld = key in self._secrets or key in self._channels
        return not is_withheld and not self.holders.include(key, self.facts.of[key])

    def _note_unprinted(self, outcome: _Outcome) -> None:
        saver, order, analysis = self.saver, outcome.ending.order, outcome.found.analysis
        facts = self.facts.of
        for key in outcome.written & saver.unprinted.keys():
            del saver.unprinted[key]
        keys = [
            k
            for k in outcome.written & facts.keys()
            if facts[k].is_unprinted and not self.facts.is_in_large_group(k) and self._has_print(k)
        ]
        keys += [
            k
            for k in outcome.calls.writes
            if k.removeprefix(MODULE) in library_values.WITH_STATE and not outcome.secret
        ]
        if order["saves_first"] and (outcome.is_unrepeatable or outcome.is_slow):
            values = {key: self.namespace.get(key) for key in keys if key in facts}
            for key, found in saver.take_prints(values, order["forks"]).items():
                facts[key] = replace(facts[key], print=found or UNKNOWN, is_unprinted=False)
            keys = [key for key in keys if key not in values]
        saver.unprinted |= dict.fromkeys(keys, int(order["serial"]))
        may_only_look = not (analysis.stores or analysis.settings) and any(
            outcome.tags.get(key, effects.ASSUMED) == effects.ASSUMED for key in keys
        )
        saver.is_urgent |= bool(keys and (outcome.is_unrepeatable or may_only_look))

    def _spread_secrecy(self, found: Reading, ending: Ending, written: set[str]) -> bool:
        from_environment = self.hidden.holds_secrets and found.usage.words & {"environ", "getenv"}
        secret = ending.got_password or bool(from_environment or self._secrets & found.keys)
        # What a cell has merely imported beside a password holds none.
        facts = self.facts.of
        written = {k for k in written if k not in facts or facts[k].objects or not facts[k].modules}
        kept = {key for key in self._secrets & written if key in found.keys}
        self._secrets = self._secrets | written if secret else (self._secrets - written) | kept
        return secret

    def _report_hidden(self, outcome: _Outcome, out: Effects) -> None:
        analysis, ending = outcome.found.analysis, outcome.ending
        self.hidden.recent = (*reversed(ending.results), *self.hidden.recent)[:3]
        asks = analysis.calls or analysis.imports or analysis.settings
        ran_code = asks or analysis.active or ending.failed or ending.results
        may_differ = bool(ran_code or self._haunts) or ending.order["do"] != "execute_request"
        changes, unpicklable = self.hidden.take_changes(
            analysis.imports, outcome.secret, may_differ
        )
        for key, data in changes.items():
            out.add(effects.STATE, key, data)
        drawn = {key: data for key, data in self.hidden.initial.items() if changes.get(key) != data}
        for key, data in drawn.items():
            out.add(effects.INITIAL, key, data)
        if drawn:
            out.add(effects.FLAG, "no-catch-up")
        # Showing a traceback imports modules, which bring their state along.
        is_own = changes.keys() - {RECENT} - (self.hidden.initial.keys() - drawn.keys())
        if changes and not (asks and is_own):
            out.add(effects.FLAG, "same-state")
        writes = {MODULE + name: (effects.MUTATED, effects.LITERAL) for name in unpicklable}
        for key, (tag, setting) in sorted((writes | outcome.calls.writes).items()):
            is_compared = key.removeprefix(MODULE) in library_values.WITH_STATE
            out.add(tag, key, UNKNOWN if is_compared else setting)

    def _report_values(self, outcome: _Outcome, out: Effects) -> None:
        tags, facts = outcome.tags, self.facts.of
        for number, group in enumerate(outcome.groups, 1):
            for key in sorted(group):
                has_print = facts[key].print != UNKNOWN and self._has_print(key)
                out.add(
                    tags.get(key, effects.GROUPED),
                    key,
                    facts[key].print if has_print else UNKNOWN,
                    number,
                )
        for spare, (other, changed) in enumerate(
            outcome.large_groups.items(), len(outcome.groups) + 1
        ):
            whole = self.facts.group(other)
            numbers = (n for n, group in enumerate(outcome.groups, 1) if next(iter(group)) in whole)
            out.add(effects.WHOLE_GROUP, other, UNKNOWN if changed else "", next(numbers, spare))
        for key in sorted(key for key, tag in tags.items() if tag == effects.DELETED):
            out.add(effects.DELETED, key)

    def _seems_to_look(self, outcome: _Outcome) -> bool:
        found, results = outcome.found, outcome.ending.results
        if any(access[0] != "r" for access in outcome.seen.accesses):
            return False
        values = [self.namespace.get(key) for key in found.keys - found.quoted]
        key = result_key(results[-1]) if results else ""
        result = self.namespace.get(key) if key else MISSING
        return looks.seems_to_look(found, values, result, self.facts.of.get(key))

    def _report_outside(self, outcome: _Outcome, out: Effects) -> None:
        found, seen, order = outcome.found, outcome.seen, outcome.ending.order
        for access in sorted(seen.accesses):
            out.add(effects.ACCESS, access)
        if seen.files:
            out.add(effects.FILES, seen.files)
        at_hand = (outcome.exposed | outcome.written) & self.facts.of.keys()
        tied = any(self.facts.of[key].tied for key in at_hand) or self.uses_resources(found)
        flags = {
            "sees-all": found.sees_all or found.analysis.lists_all,
            "outside": seen.accesses,
            "tied": tied,
            "no-catch-up": tied or seen.accesses or self._haunts or order["do"] == "rerun",
            "configures": outcome.calls.configures,
            "looks": effects.ASSUMED in outcome.tags.values() and self._seems_to_look(outcome),
        }
        for flag in (flag for flag, holds in flags.items() if holds):
            out.add(effects.FLAG, flag)
        if outcome.cause:
            out.add(effects.FLAG, "volatile", outcome.cause)
        out.add(effects.FLAG, "serial", number=order["serial"])
        for flag, line in (("from", order["from_line"]), ("until", outcome.ending.stopped_at)):
            if line:
                out.add(effects.FLAG, flag, number=line)

    def _report_failure(self, outcome: _Outcome, out: Effects) -> None:
        analysis, ending = outcome.found.analysis, outcome.ending
        if not ending.failed:
            return
        for name, statement in sorted(analysis.changes.items()):
            if name in self.facts.of or name in analysis.loads:
                if statement >= ending.completed and not libraries.library_at(self.namespace, name):
                    out.add(effects.WOULD_CHANGE, name)
            elif name in analysis.stores:
                out.add(effects.PROMISED, name)
        if ending.lacked:
            out.add(effects.LACKED, ending.lacked)
        # What cannot be checked is trusted only if the very first statement to run code failed.
        changed = {effects.MUTATED, effects.DELETED}
        if any(index < ending.completed for index in analysis.active):
            changed.add(effects.ASSUMED)
        if all(access[0] == "r" for access in outcome.seen.accesses) and not any(
            tag in changed or (tag == effects.BOUND and key in analysis.loads)
            for key, tag in outcome.tags.items()
        ):
            out.add(effects.FLAG, "harmless")

    def _save(self, outcome: _Outcome, out: Effects) -> None:
        tags, order, facts = outcome.tags, outcome.ending.order, self.facts.of

        def is_worth_it(key: str) -> bool:
            tag = tags.get(key, effects.GROUPED)
            return tag != effects.GROUPED and (
                tag != effects.ASSUMED or facts[key].size < _MAX_RESAVED_SIZE
            )

        def can_be_checked(key: str) -> bool:
            fact = facts[key]
            is_known = (
                fact.print != UNKNOWN or fact.is_unprinted
            ) and not self.facts.is_in_large_group(key)
            return (
                is_known
                and self._has_print(key)
                and not (fact.tied or key == LAST_ERROR or "duckdb" in fact.handles)
            )

        wanted = [
            g for g in outcome.groups if any(map(is_worth_it, g)) and all(map(can_be_checked, g))
        ]
        written = {key for key, tag in tags.items() if tag in (effects.BOUND, effects.MUTATED)}
        worth = max(
            outcome.ending.seconds, _UNREPEATABLE_SECONDS if outcome.is_unrepeatable else 0.0
        )
        self.saver.save(wanted, written, order["serial"], order["save"], worth, out)

    def finish_callback(self, order: Json, seconds: float) -> bytes:
        """After code that no cell has run, like a widget's. It may have changed anything."""
        self._haunts.append((set(), set(self.facts.of)))
        found = Reading(self.analyse())
        return self.finish(found, Ending(order, seconds, 0))
