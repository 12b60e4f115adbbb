"""Carries out the kernel's plan for bringing keys back, around the values that are still alive."""

import contextlib
import gc
import pickle
import signal
import sys
from collections.abc import Iterator
from typing import Any

from redoubt_protocol import Effect

from ..ipython import cells
from ..libraries.process_state import RECENT
from ..protocol import effects
from ..protocol.effects import UNKNOWN, Effects
from ..protocol.encoding import decode_json, mend_text
from ..saving import pickling
from ..tracking import audit
from ..tracking.tracker import Tracker
from ..values.kinds import WORKER_FOLDER
from ..values.namespace import FIGURES, MISSING, MODULE
from ..values.value_cache import ValueInfo, observe

_GLANCE_SECONDS = 0.1
_FINALIZER_SECONDS = 1.0


@contextlib.contextmanager
def _limiting_finalizers() -> Iterator[None]:
    """That of a pool of processes waits for a lock which one of them held as it died."""

    def give_up(number: int, frame: Any) -> None:
        if frame and not frame.f_code.co_filename.startswith(WORKER_FOLDER):
            raise TimeoutError

    handler, hook = signal.signal(signal.SIGALRM, give_up), sys.unraisablehook
    sys.unraisablehook = lambda details: None
    timer = signal.setitimer(signal.ITIMER_REAL, _FINALIZER_SECONDS, _FINALIZER_SECONDS)
    try:
        with contextlib.suppress(TimeoutError):
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, signal.SIG_DFL if handler is None else handler)
        sys.unraisablehook = hook


class Restorer:
    """A pass is: open, any steps, close and verify. The last step only sets the state."""

    def __init__(self, shell: Any, tracker: Tracker) -> None:
        self._shell, self._tracker, self._namespace = shell, tracker, tracker.namespace
        self._live: dict[str, Any] = {}
        self._made: dict[str, Any] = {}
        self._outputs: dict[str, bool] = {}  # and whether each is to be checked
        self._prints: dict[str, str] = {}  # the whole fingerprints of what has been made
        self._unset: list[str] = []

    def _clear(self) -> dict[str, Any]:
        keys = self._namespace.keys()
        values = {key: self._namespace.get(key) for key in keys}
        for key in keys:
            self._namespace.put(key, MISSING)
        return values

    def _fill(self, values: dict[str, Any]) -> None:
        for key, value in (dict.fromkeys(self._namespace.keys(), MISSING) | values).items():
            self._namespace.put(key, value)
        self._namespace.point_underscores(self._tracker.process_state.recent)

    def open(self) -> None:
        """Steps bind old versions of names, so the live ones are put aside."""
        self._live, self._made = self._clear(), {}
        self._tracker.process_state.rewind()

    def take_effects(self, facts: memoryview) -> None:
        """Those that open a pass: the sources, and the keys to drop beneath the overlay."""
        dropped = []
        for tag, key, data in effects.decode(facts):
            if tag == Effect.SOURCE:
                code = mend_text(decode_json(data))
                source = cells.transform(self._shell, code)
                self._shell.put_input(int(key), source or code, code)
            elif key in self._tracker.values.of and not key.startswith(MODULE):
                dropped.append(key)
        if dropped:
            with _limiting_finalizers():
                for key in dropped:
                    self._namespace.put(key, MISSING)
                    self._tracker.drop({key})
                self._namespace.point_underscores(self._tracker.process_state.recent)
                gc.collect()

    def prepare_step(self, facts: memoryview, sees_all: bool) -> list[str]:
        """Gives it the names and state that it had the first time. Returns the files to load."""
        if sees_all:
            self._clear()
        self._namespace.put(FIGURES, MISSING)  # a cell has read them only if there were any
        self._outputs, files = {}, []
        for tag, key, data in effects.decode(facts):
            if tag == Effect.LOAD:
                files.append(key)
            elif tag == Effect.KEEP:
                self._outputs[key] = bool(data)
            elif tag != Effect.STATE:
                source = {Effect.FRESH: self._made, Effect.BORROWED: self._live}.get(tag, {})
                self._namespace.put(key, source.get(key, MISSING))
        self.prepare_state(facts)
        self._namespace.point_underscores(self._tracker.process_state.recent)
        return files

    def prepare_state(self, facts: memoryview) -> None:
        """Gives the process the hidden state among the requests."""
        for tag, key, data in effects.decode(facts):
            if tag == Effect.STATE:
                self._tracker.process_state.expect(key, data)
        self._unset = self._tracker.process_state.apply()

    def _keep(self, values: dict[str, Any], may_fork: bool, out: Effects) -> None:
        self._made |= values
        checked = {key: value for key, value in values.items() if self._outputs[key]}
        prints = self._tracker.saver.take_prints(checked, may_fork)
        for key in values:
            self._prints[key] = prints.get(key) or UNKNOWN
            if values[key] is not MISSING or prints.get(key):
                out.add(Effect.BOUND, key, self._prints[key])

    def _observe(self, keys: set[str]) -> dict[str, ValueInfo]:
        values = {key: self._namespace.get(key) for key in keys}
        names = self._namespace.names
        return {
            k: observe(k, v, None, names, _GLANCE_SECONDS)
            for k, v in values.items()
            if v is not MISSING
        }

    def end_step(self, keys: set[str], may_fork: bool) -> bytes:
        """`keys` are those that its code has had at hand. Returns what it has used and made."""
        seen, out = audit.finish([]), Effects()
        if seen.may_have_opened:
            self._tracker.holders.note_opened(lambda: self._observe(keys | self._outputs.keys()))
        if seen.files:
            out.add(Effect.FILES, seen.files)
        if seen.cause:
            out.add(Effect.FLAG, "volatile")
        self._keep({key: self._namespace.get(key) for key in self._outputs}, may_fork, out)
        self._outputs = {}
        return out.encode()

    def load(self, names: list[str], may_fork: bool) -> bytes:
        """Returns the fingerprint of each value that has loaded."""
        values: dict[str, Any] = {}
        out = Effects()
        for name in names:
            with contextlib.suppress(Exception):
                values |= pickling.load(name, self._namespace)
        self._keep({key: values[key] for key in self._outputs if key in values}, may_fork, out)
        self._outputs = {}
        return out.encode()

    def drop_unkept(self, facts: memoryview) -> None:
        """While the replay overlay is up, since a finalizer may write or delete files."""
        kept = {key for tag, key, _ in effects.decode(facts) if tag == Effect.KEEP}
        self._made = {key: value for key, value in self._made.items() if key in kept}
        self._fill(self._live | self._made)

    def close(self, facts: memoryview) -> None:
        """Puts the live names back, but for those that an undo has taken, and adds the kept."""
        values = self._live
        for tag, key, _ in effects.decode(facts):
            values[key] = self._made.get(key, MISSING) if tag == Effect.KEEP else MISSING
        self._fill(values)
        self._tracker.drop({key for key, value in values.items() if value is MISSING})
        self._live, self._made = {}, {}

    def verify(self, facts: memoryview, out: Effects) -> None:
        """Adds the fingerprint of each key that is kept. One that is missing is lost."""
        tracker = self._tracker
        entries = list(effects.decode(facts))
        kept = [key for tag, key, _ in entries if tag == Effect.KEEP]
        tracker.waiting = {key for tag, key, _ in entries if tag == Effect.WAITING}
        tracker.lost.texts = {
            key: data.decode() for tag, key, data in entries if tag == Effect.LOST
        }
        tracker.lost_variables |= {key for key in self._unset if key.startswith("os.environ")}
        tracker.lost.arm(tracker.waiting)
        for tag, key, data in entries:
            if tag == Effect.STATE and key == RECENT:
                tracker.process_state.recent = pickle.loads(data) if data else ()
                self._namespace.point_underscores(tracker.process_state.recent)
        self._namespace.take_changes()
        seen = tracker.changes.observe_all(kept, _GLANCE_SECONDS, set())
        tracker.values.update(seen, set(seen))
        held = tracker.background.list_held()  # they go on with the object that this one replaces
        for key, fact in seen.items():
            if fact and key in held and fact.mutable and key in self._prints:
                out.add(Effect.LOST, key, "threads")
            elif fact:
                found = self._prints.get(key, UNKNOWN) if fact.print == UNKNOWN else fact.print
                out.add(Effect.BOUND, key, UNKNOWN if tracker.is_secret(key) else found)
        tracker.background.note_started(set(kept))
        for key in self._unset:
            out.add(Effect.STATE, key)
        self._unset, self._prints = [], {}
