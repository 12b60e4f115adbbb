"""Watches one execution at a time, and finds out what it has read and written."""

import asyncio
import builtins
import contextlib
import functools
import sys
from dataclasses import replace
from typing import Any

from redoubt_protocol import Effect

from ..analysis import known_names, read_only, read_set
from ..analysis.analysis import Analysis
from ..analysis.read_set import ReadSet
from ..libraries.process_state import GENERATORS, ProcessState
from ..protocol import effects
from ..protocol.effects import UNKNOWN
from ..protocol.encoding import Json
from ..runtime import preload
from ..runtime.importing import after_import
from ..saving.saver import Saver
from ..values import figures, kinds, library_values, sources
from ..values.bytecode import NOTHING, usage_of
from ..values.kinds import ident
from ..values.namespace import (
    FIGURES,
    MODULE,
    Namespace,
    is_name,
)
from ..values.value_cache import ValueCache, ValueInfo, new_tie
from . import audit, libraries
from .background import Background
from .changes import Changes
from .holders import Holders
from .libraries import Libraries
from .lost_names import LostNames
from .outcome import Ending, Outcome
from .reporter import Reporter
from .stores import Stores


class Tracker:
    def __init__(self, shell: Any, loop: asyncio.AbstractEventLoop) -> None:
        self.namespace = Namespace(shell)
        self.values = ValueCache()
        self.process_state = ProcessState()
        self.holders = Holders()
        self.stores = Stores(self.namespace, self.values)
        self.saver = Saver(self.namespace, self.values)
        self.lost = LostNames(self.namespace.names)
        self.lost_variables: set[str] = set()  # of the environment, as keys
        self.waiting: set[str] = set()  # keys that are to be restored before they are used
        self.all_code = NOTHING
        self.background = Background(loop)
        self.changes = Changes(self.namespace, self.values, self.background)
        self._shell = shell
        self._libraries = Libraries(self.namespace, self.values)
        self._secrets: set[str] = set()
        self._channels: set[str] = set()
        self._changing: set[str] = set()
        self.latest: dict[str, None] = {}  # the keys that have been written, the newest last
        self._reporter = Reporter(
            self.namespace, self.values, self.process_state, self.saver, self._has_print
        )
        self.builtins = {*vars(builtins), "_", "__", "___", "display", "get_ipython"}
        audit.install()
        # numpy 2 loads it at its first use, when it draws a state that is then kept by value.
        note = functools.partial(self.process_state.note_new_generators, GENERATORS[1:2])
        after_import("numpy.random", note, audit.unobserved)

    def analyse(self, source: str = "", *more: str, from_line: int = 0) -> Analysis:
        analysis = Analysis(self._shell.input_transformer_manager.transform_cell)
        analysis.read(source, from_line)
        for each in more:
            analysis.read(each)
        # VS Code puts a function around each cell, which a replay needs the globals of too.
        wrapper = getattr(vars(self._shell).get("run_cell"), "__code__", None)
        loads = usage_of(wrapper).loads if wrapper and source else frozenset()
        called = [self.values.of[name].usage.loads for name in loads if name in self.values.of]
        for name in loads.union(*called):
            if name in self.values.of or name in self.waiting:
                analysis.loads.setdefault(name, 0)
        if analysis.usage is not NOTHING:
            self.all_code |= analysis.usage
        return analysis

    def find_reads(self, analysis: Analysis, values: ValueCache) -> ReadSet:
        known = self.namespace, values, self.process_state.recent, self.all_code
        found = read_set.find(analysis, *known, libraries.may_look_up_names)
        if analysis.active and any(
            FIGURES in each for each in (values.of, self.values.of, self.waiting, self.lost.texts)
        ):
            modules = (key.removeprefix(MODULE) for key in found.keys if key.startswith(MODULE))
            if figures.may_be_drawn_on(set(map(kinds.library_of, modules)), found.usage.words):
                found.keys.add(FIGURES)
        return found

    def begin(self, analysis: Analysis) -> ReadSet:
        audit.begin()
        self.lost.met = None
        self.process_state.initial = {}
        self.process_state.note_new_generators()
        if not self._shell.is_replaying:
            self.background.begin()
        try:
            found = self.find_reads(analysis, self.values)
            self._libraries.watch(None if self._shell.is_replaying else found)
        except Exception:
            analysis.give_up()
            return ReadSet(analysis, sees_all=True)
        return found

    def note_coming_import(self) -> None:
        with contextlib.suppress(Exception):
            self._libraries.note_coming_import()

    def note_import(self) -> None:
        """After each import statement of a cell."""
        self.process_state.note_new_generators()
        with contextlib.suppress(Exception):
            sources.note_imports()
            self._libraries.note_import()

    def note_library_objects(self, found: ReadSet) -> None:
        try:
            self._libraries.note_objects(found)
        except Exception:
            found.analysis.give_up()

    def pass_over(self) -> None:
        """In place of `finish`, so that the threads of an inquiry are not taken for a cell's."""
        self.background.ignore_started()

    def uses_resources(self, found: ReadSet) -> bool:
        """Whether it can reach a file or a connection that is open."""
        facts = self.values.of
        keys = found.keys & facts.keys()
        return any(facts[key].tied or self.holders.include(key, facts[key]) for key in keys)

    def drop(self, keys: set[str]) -> None:
        """They have been taken out of the namespace, other than by a cell."""
        self.values.update(dict.fromkeys(keys & self.values.of.keys()), set())
        for key in keys & self.saver.unhashed.keys():
            del self.saver.unhashed[key]

    def is_secret(self, key: str) -> bool:
        return key in self._secrets

    def _note_written(self, written: set[str]) -> None:
        self.waiting -= written
        self.lost.forget(written)
        for key in written:
            self.latest[key] = self.latest.pop(key, None)

    def _note_channels(self, outcome: Outcome) -> bool:
        """A queue or an event that a live thread holds is worth nothing without that thread."""
        facts = self.values.of
        self._channels = {
            key for key in self.background.list_held() if key in facts and facts[key].has_lock
        }
        used = self._channels & (outcome.exposed | outcome.written)
        for key in used - outcome.written if outcome.found.analysis.active else ():
            outcome.tags[key] = Effect.ASSUMED
        return bool(used)

    def _find_changes(self, outcome: Outcome) -> set[str]:
        """Returns the keys that threads and tasks have changed meanwhile."""
        found, ending = outcome.found, outcome.ending
        if found.sees_all or found.sees_results:
            found.keys |= {k for k in self.values.of if found.sees_all or k.startswith("Out[")}
        objects = self._libraries.list_changed_objects()
        filled = self.values.list_owners(frozenset(ident(o.value) for o in objects if o.is_given))
        found.keys |= filled  # a library has written to them, without any name
        only_looks = not (self.background.groups or filled) and read_only.is_known_to_look(
            found, self.namespace, self.values.of
        )
        candidates = self.changes.list_candidates(found, ending)
        exposed = outcome.exposed = set() if only_looks else self.changes.list_exposed(found)
        held = self.values.with_groups(self.background.take_held()) - exposed - candidates
        if found.analysis.lists_all and any(map(is_name, candidates & found.stores)):
            found.keys |= set(filter(is_name, self.values.of))
        seen = outcome.facts = self.changes.observe(candidates | exposed, held, ending)
        outcome.tags = self.changes.tag_all(seen, exposed, found, ending)
        for key in ending.company.reported:
            if outcome.tags.get(key, Effect.GROUPED) == Effect.GROUPED:
                outcome.tags[key] = Effect.MUTATED if seen.get(key) else Effect.DELETED
        if found.analysis.active and not only_looks:
            self._note_handover(outcome)
        outcome.written = {key for key, tag in outcome.tags.items() if tag != Effect.GROUPED}
        if only_looks and any(fact and fact.mutable for fact in seen.values()):
            exposed = self.values.with_groups(found.keys)
            seen |= {key: self.values.of[key] for key in exposed - seen.keys()}
        for other, keys in self.values.pick_from_large_groups(set(seen)).items():
            outcome.large_groups[other] = not outcome.written.isdisjoint(keys & (exposed | held))
        outcome.groups = self.values.update(seen, exposed | outcome.written)
        if outcome.seen.may_have_opened:
            at_hand = (outcome.written | found.keys) & self.values.of.keys()
            self.holders.note_opened(lambda: {key: self.values.of[key] for key in at_hand})
            self.stores.note_used(at_hand, outcome.seen.paths)
        if found.analysis.active and not only_looks:
            outcome.calls = self._libraries.judge(
                found, self._list_called(found), outcome.seen, objects
            )
            found.keys |= outcome.calls.writes.keys()  # each change builds on the one before
        elif found.analysis.imports:
            self._libraries.judge(found, set(), outcome.seen, objects)
        return held & outcome.written

    def _note_handover(self, outcome: Outcome) -> None:
        handover, tags = self._libraries.find_handover(outcome.found), outcome.tags
        facts = {k: fact for k, fact in outcome.facts.items() if fact and tags[k] != Effect.GROUPED}
        handover.note(set().union(*(fact.hosts for fact in facts.values())))
        # No fingerprint shows a function that a connection has been given.
        for key in {path[0] for path in outcome.found.analysis.commands if path} & facts.keys():
            is_taker = facts[key].handles & handover.takers and not outcome.ending.failed
            tags[key] = Effect.MUTATED if is_taker and tags[key] == Effect.ASSUMED else tags[key]

    def _list_called(self, found: ReadSet) -> set[str]:
        """The libraries whose code or objects the cell's own code or its functions have used."""
        analysis, facts = found.analysis, self.values.of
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

    def _find_cause(self, outcome: Outcome, disturbed: bool) -> str:
        found = outcome.found
        # In a function, these two are far more often attributes than calls.
        calls = found.analysis.calls | (found.usage.words - found.analysis.words - {"id", "hash"})
        causes = {
            "password": outcome.secret,
            "beside": outcome.ending.company.has_run,
            "lost": self.lost.met,
            outcome.calls.cause: outcome.calls.cause,
            outcome.seen.cause: outcome.seen.cause,
            "threads": disturbed,
            "interrupted": outcome.ending.interrupted,
            "volatile": calls & known_names.UNREPEATABLE
            or (calls and not preload.library)
            or found.analysis.has_failed,
        }
        return next((cause for cause, holds in causes.items() if holds), "")

    def finish(self, found: ReadSet, ending: Ending) -> bytes:
        try:
            return self._find_effects(found, ending)
        except Exception:
            return self._assume_all_changed(ending)

    def _assume_all_changed(self, ending: Ending) -> bytes:
        """In one group, with no fingerprint, and by code that cannot be repeated."""
        out, keys, tie = effects.Effects(), set(self.namespace.keys()), new_tie()
        gone = {key for key in self.values.of if not key.startswith(MODULE)} - keys
        for key in sorted(self.values.of):
            out.add(Effect.READ, key)
        for key in sorted(keys):
            out.add(Effect.MUTATED if key in self.values.of else Effect.BOUND, key, UNKNOWN, 1)
        for key in sorted(gone):
            out.add(Effect.DELETED, key)
        out.add(Effect.FLAG, "sees-all")
        out.add(Effect.FLAG, "volatile", "volatile")
        out.add(Effect.FLAG, "serial", number=ending.options["serial"])
        self.namespace.take_changes()
        facts = {key: ValueInfo(ident(self.namespace.get(key)), objects=tie) for key in keys}
        self.values.update({**facts, **dict.fromkeys(gone)}, keys)
        self._note_written(keys | gone)
        self._secrets |= keys if ending.got_password or self._secrets else set()
        self.saver.unhashed.clear()
        return out.encode()

    def _find_effects(self, found: ReadSet, ending: Ending) -> bytes:
        outcome = Outcome(found, ending, audit.finish(self.holders.take_writes()))
        deleted, self._changing = self.lost.take_deleted(), ending.company.changing
        disturbed = bool(self._find_changes(outcome))
        if not ending.failed:
            deleted |= (found.keys & self.lost.texts.keys() & {FIGURES}) - outcome.written
        outcome.tags |= dict.fromkeys(deleted, Effect.DELETED)
        self._note_written(outcome.written | deleted)
        disturbed |= self.background.note_started(found.keys | outcome.written | found.stores)
        disturbed |= self._note_channels(outcome)
        outcome.secret = self._spread_secrecy(found, ending, outcome.written)
        outcome.cause = self._find_cause(outcome, disturbed)
        at_hand = (outcome.exposed | outcome.written) & self.values.of.keys()
        outcome.tied = any(self.values.of[key].tied for key in at_hand) or self.uses_resources(
            found
        )
        outcome.has_background = bool(self.background.groups)
        self._note_unhashed(outcome)
        return self._reporter.report(outcome)

    def _has_print(self, key: str) -> bool:
        """A short checksum of a password would give it away, and none shows an open file."""
        is_withheld = key in self._secrets or key in self._channels or key in self._changing
        return not is_withheld and not self.holders.include(key, self.values.of[key])

    def _note_unhashed(self, outcome: Outcome) -> None:
        saver, options, analysis = self.saver, outcome.ending.options, outcome.found.analysis
        facts = self.values.of
        for key in outcome.written & saver.unhashed.keys():
            del saver.unhashed[key]
        keys = [
            k
            for k in outcome.written & facts.keys()
            if facts[k].is_unhashed and not self.values.is_in_large_group(k) and self._has_print(k)
        ]
        keys += [
            k
            for k in outcome.calls.writes
            if k.removeprefix(MODULE) in library_values.WITH_STATE and not outcome.secret
        ]
        if options["saves_first"] and (outcome.is_unrepeatable or outcome.is_slow):
            values = {key: self.namespace.get(key) for key in keys if key in facts}
            for key, found in saver.take_prints(values, options["forks"]).items():
                facts[key] = replace(facts[key], print=found or UNKNOWN, is_unhashed=False)
            keys = [key for key in keys if key not in values]
        saver.unhashed |= dict.fromkeys(keys, int(options["serial"]))
        may_only_look = not (analysis.stores or analysis.settings) and any(
            outcome.tags.get(key, Effect.ASSUMED) == Effect.ASSUMED for key in keys
        )
        saver.is_urgent |= bool(keys and (outcome.is_unrepeatable or may_only_look))

    def _spread_secrecy(self, found: ReadSet, ending: Ending, written: set[str]) -> bool:
        from_environment = self.process_state.holds_secrets and found.usage.words & {
            "environ",
            "getenv",
        }
        secret = ending.got_password or bool(from_environment or self._secrets & found.keys)
        # What a cell has merely imported beside a password holds none.
        facts = self.values.of
        written = {k for k in written if k not in facts or facts[k].objects or not facts[k].modules}
        kept = {key for key in self._secrets & written if key in found.keys}
        self._secrets = self._secrets | written if secret else (self._secrets - written) | kept
        return secret

    def finish_callback(self, options: Json, seconds: float) -> bytes:
        """After code that no cell has run, like a widget's. It may have changed anything."""
        self.background.groups.append((set(), set(self.values.of)))
        found = ReadSet(self.analyse())
        return self.finish(found, Ending(options, seconds, 0))
