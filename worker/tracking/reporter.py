"""Puts the outcome of an execution into the effects that the kernel reads."""

import os
from collections.abc import Callable

from redoubt_protocol import Effect

from ..analysis import read_only
from ..libraries.process_state import (
    CALLBACKS,
    GENERATORS,
    HOOKS,
    RECENT,
    ProcessState,
    list_settings_used,
)
from ..protocol import effects
from ..protocol.effects import UNKNOWN, Effects
from ..saving.saver import Saver
from ..values import callbacks, library_values
from ..values.bytecode import NOTHING
from ..values.namespace import LAST_ERROR, MISSING, MODULE, Namespace, result_key
from ..values.value_cache import ValueCache
from . import libraries, unfinished
from .outcome import Outcome

# A large value that was only read is not copied again with each slow cell.
_MAX_RESAVED_SIZE = 1 << 24
# Saving may take this long for values that a replay cannot make again, however quick their cell.
_UNREPEATABLE_SECONDS = 5.0
_SEEDERS = frozenset(
    {"seed", "manual_seed", "set_seed", "seed_everything", "setstate", "set_state", "set_rng_state"}
)


def _is_named(path: str, texts: set[str]) -> bool:
    """Whether a string of the cell's own leads to it, or is a pattern for what is in it."""
    heads = (text.partition("*")[0].lstrip("~.").rstrip("/") for text in texts)
    return any("/" in head and path.endswith(head) for head in heads)


class Reporter:
    def __init__(
        self,
        namespace: Namespace,
        facts: ValueCache,
        process_state: ProcessState,
        saver: Saver,
        has_print: Callable[[str], bool],
    ) -> None:
        self._namespace, self._values, self._process_state = namespace, facts, process_state
        self._saver, self._has_print = saver, has_print

    def report(self, outcome: Outcome) -> bytes:
        out = Effects()
        for key in sorted(outcome.found.keys):
            out.add(Effect.READ, key)
        self._report_process_state(outcome, out)
        self._report_values(outcome, out)
        self._report_outside(outcome, out)
        self._report_failure(outcome, out)
        may_save = outcome.ending.options["save"] and not outcome.secret
        if may_save and (outcome.is_unrepeatable or outcome.is_slow):
            self._save(outcome, out)
        return out.encode()

    def _report_process_state(self, outcome: Outcome, out: Effects) -> None:
        analysis, ending = outcome.found.analysis, outcome.ending
        self._process_state.recent = (*reversed(ending.results), *self._process_state.recent)[:3]
        asks = analysis.calls or analysis.imports or analysis.settings
        ran_code = asks or analysis.active or ending.failed or ending.results
        may_differ = (
            bool(ran_code or outcome.has_background) or ending.options["do"] != "execute_request"
        )
        changes, unpicklable = self._process_state.take_changes(
            analysis.imports, outcome.secret, may_differ
        )
        for key, data in changes.items():
            out.add(Effect.STATE, key, data)
        drawn = {
            key: data
            for key, data in self._process_state.initial.items()
            if changes.get(key) != data
        }
        for key, data in drawn.items():
            out.add(Effect.INITIAL, key, data)
        if drawn:
            out.add(Effect.FLAG, "no-catch-up")
        # Showing a traceback imports modules, which bring their state along.
        is_own = changes.keys() - (self._process_state.initial.keys() - drawn.keys())
        is_own -= {RECENT, CALLBACKS, HOOKS}
        if changes and not (asks and is_own):
            out.add(Effect.FLAG, "same-state")
        words = outcome.found.usage.words
        for key in sorted(is_own.intersection(GENERATORS)) if asks else ():
            out.add(Effect.FLAG, "draws" if words.isdisjoint(_SEEDERS) else "seeds", key)
        for start in list_settings_used(words, outcome.calls.libraries):
            out.add(Effect.FLAG, "uses", start)
        writes = {MODULE + name: (Effect.MUTATED, effects.LITERAL) for name in unpicklable}
        for key, (tag, setting) in sorted((writes | outcome.calls.writes).items()):
            is_compared = key.removeprefix(MODULE) in library_values.WITH_STATE
            out.add(tag, key, UNKNOWN if is_compared else setting)

    def _report_values(self, outcome: Outcome, out: Effects) -> None:
        tags, facts = outcome.tags, self._values.of
        for number, group in enumerate(outcome.groups, 1):
            for key in sorted(group):
                has_print = facts[key].print != UNKNOWN and self._has_print(key)
                out.add(
                    tags.get(key, Effect.GROUPED),
                    key,
                    facts[key].print if has_print else UNKNOWN,
                    number,
                )
        for spare, (other, changed) in enumerate(
            outcome.large_groups.items(), len(outcome.groups) + 1
        ):
            whole = self._values.group(other)
            numbers = (n for n, group in enumerate(outcome.groups, 1) if next(iter(group)) in whole)
            out.add(Effect.WHOLE_GROUP, other, UNKNOWN if changed else "", next(numbers, spare))
        for key in sorted(key for key, tag in tags.items() if tag == Effect.DELETED):
            out.add(Effect.DELETED, key)

    def _seems_to_look(self, outcome: Outcome) -> bool:
        found, results = outcome.found, outcome.ending.results
        if any(access[0] != "r" for access in outcome.seen.accesses):
            return False
        values = [self._namespace.get(key) for key in found.keys - found.quoted]
        unsure = {key for key, tag in outcome.tags.items() if tag == Effect.ASSUMED}
        if read_only.gives_command(found, values, unsure):
            return False
        key = result_key(results[-1]) if results else ""
        result = self._namespace.get(key) if key else MISSING
        return read_only.seems_to_look(found, values, result, self._values.of.get(key))

    def _report_outside(self, outcome: Outcome, out: Effects) -> None:
        found, seen, options = outcome.found, outcome.seen, outcome.ending.options
        for access in sorted(seen.accesses):
            out.add(Effect.ACCESS, access)
        for flag, folders in (("lists", seen.listed), ("fills", seen.filled)):
            for folder in sorted(folders):
                out.add(Effect.FLAG, flag, folder)
        if seen.files:
            out.add(Effect.FILES, seen.files)
        for path in seen.written if outcome.ending.failed else ():
            out.add(Effect.DENIED, "written", os.fsencode(path))
        for path in seen.absent:
            is_named = _is_named(path, found.analysis.texts)
            out.add(Effect.DENIED, "named" if is_named else "probed", os.fsencode(path))
        is_unsure = Effect.ASSUMED in outcome.tags.values() or any(
            MODULE + library in outcome.calls.writes for library in library_values.WITH_STATE
        )
        flags = {
            "sees-all": found.sees_all or found.analysis.lists_all,
            "outside": seen.accesses,
            "tied": outcome.tied,
            "no-catch-up": outcome.tied
            or seen.accesses
            or seen.has_received
            or outcome.has_background
            or options["do"] == "rerun",
            "overlaps": outcome.ending.company.goes_on,
            "no-replay": outcome.ending.company.has_run,
            "configures": outcome.calls.configures,
            "looks": is_unsure and self._seems_to_look(outcome),
        }
        for flag in (flag for flag, holds in flags.items() if holds):
            out.add(Effect.FLAG, flag)
        if outcome.cause:
            out.add(Effect.FLAG, "volatile", outcome.cause)
        out.add(Effect.FLAG, "serial", number=options["serial"])
        for flag, line in (("from", options["from_line"]), ("until", outcome.ending.stopped_at)):
            if line:
                out.add(Effect.FLAG, flag, number=line)

    def _report_failure(self, outcome: Outcome, out: Effects) -> None:
        analysis, ending = outcome.found.analysis, outcome.ending
        if not ending.failed:
            return
        for name, statement in sorted(analysis.changes.items()):
            if name in self._values.of or name in analysis.loads:
                if statement >= ending.completed and not libraries.library_at(
                    self._namespace, name
                ):
                    out.add(Effect.WOULD_CHANGE, name)
            elif name in analysis.stores:
                out.add(Effect.PROMISED, name)
        if ending.lacked:
            out.add(Effect.LACKED, ending.lacked)
            for name in unfinished.list_changeable(outcome, self._namespace, self._values.of):
                out.add(Effect.FLAG, "may-change", name)
        # What cannot be checked is trusted only if the very first statement to run code failed.
        changed = {Effect.MUTATED, Effect.DELETED}
        if any(index < ending.completed for index in analysis.active):
            changed.add(Effect.ASSUMED)
        if all(access[0] == "r" for access in outcome.seen.accesses) and not any(
            tag in changed or (tag == Effect.BOUND and key in analysis.loads)
            for key, tag in outcome.tags.items()
        ):
            out.add(Effect.FLAG, "harmless")

    def _save(self, outcome: Outcome, out: Effects) -> None:
        tags, options, facts = outcome.tags, outcome.ending.options, self._values.of

        def is_worth_it(key: str) -> bool:
            tag = tags.get(key, Effect.GROUPED)
            return tag != Effect.GROUPED and (
                tag != Effect.ASSUMED or facts[key].size < _MAX_RESAVED_SIZE
            )

        def can_be_checked(key: str) -> bool:
            fact = facts[key]
            is_known = (
                fact.print != UNKNOWN or fact.is_unhashed
            ) and not self._values.is_in_large_group(key)
            # polars pickles a function by itself, with the values that its globals have now.
            has_function = callbacks.of_handles(fact.hosts & {"polars"}) is not NOTHING
            return (
                is_known
                and not (has_function or fact.borrows)
                and self._has_print(key)
                and not (fact.tied or key == LAST_ERROR or "duckdb" in fact.handles)
            )

        wanted = [
            g for g in outcome.groups if any(map(is_worth_it, g)) and all(map(can_be_checked, g))
        ]
        written = {key for key, tag in tags.items() if tag in (Effect.BOUND, Effect.MUTATED)}
        worth = max(
            outcome.ending.seconds, _UNREPEATABLE_SECONDS if outcome.is_unrepeatable else 0.0
        )
        self._saver.save(wanted, written, options["serial"], options["save"], worth, out)
