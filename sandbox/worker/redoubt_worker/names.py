"""Reports the names of the user's namespace, in the form that kernel/history/names.h gives."""

import contextlib
import os
import re
import time
from collections.abc import Container, Iterator
from typing import Any

from . import channel
from .digest import OutOfTimeError, digest, is_constant
from .encoding import encode_text

_UNKNOWN = "?"
_MAX_NAMES = 100_000
_MAX_NAME_LENGTH = 200
_RECENT_RESULTS = 3
_OVERFLOW = "(names that are too many or too long to track)"
_IPYTHONS_OWN = re.compile(r"_{1,3}|_i{1,3}|_i?\d+|__\w+__|_exit_code")

# Processor time for the fingerprints after one request: a floor, and a share of the request's time.
_BASE_SECONDS = 0.003
_SHARE = 0.05
_MAX_SECONDS = 0.5
_VERIFY_SECONDS = 10.0


def _process_state() -> Iterator[tuple[str, object]]:
    """What cells change besides names, under the expression that shows it."""
    yield "os.environ", sorted(getattr(os.environ, "_data", {}).items())
    with contextlib.suppress(OSError):
        yield "os.getcwd()", os.getcwd()


class Names:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._reported: dict[str, str] = {}
        self._constants: dict[str, tuple[object, str]] = {}
        self._too_slow: dict[str, tuple[int, float]] = {}  # its id, and the time that was too short

    def _users_items(self) -> Iterator[tuple[str, object]]:
        hidden = self._shell.user_ns_hidden
        # Newest first, in case the time runs out.
        for name, value in reversed(list(self._shell.user_ns.items())):
            if type(name) is not str or (name in hidden and hidden[name] is value):
                continue
            if not name.startswith("_") or not _IPYTHONS_OWN.fullmatch(name):
                yield name, value

    def _results(self) -> Iterator[tuple[str, object]]:
        """Only the newest of those that can change, or each request would take longer."""
        results = self._shell.user_ns.get("_oh")
        items = list(results.items()) if type(results) is dict else []
        for age, (count, value) in enumerate(reversed(items)):
            if type(count) is int and (age < _RECENT_RESULTS or is_constant(value)):
                yield f"Out[{count}]", value

    def _fingerprint(self, name: str, value: object, seconds: float) -> str:
        identity, too_short = self._too_slow.get(name, (0, 0.0))
        if seconds <= 0 or (identity == id(value) and seconds < 2 * too_short):
            return _UNKNOWN
        try:
            return digest(value, seconds) or _UNKNOWN
        except OutOfTimeError:
            self._too_slow[name] = id(value), seconds
            return _UNKNOWN

    def _take(self, seconds: float, wanted: Container[str] | None) -> dict[str, str]:
        deadline = time.thread_time() + seconds
        prints: dict[str, str] = {}
        constants = {}
        for name, value in (*_process_state(), *self._users_items(), *self._results()):
            known = self._constants.get(name)
            if len(prints) >= _MAX_NAMES - 1 or len(name) > _MAX_NAME_LENGTH:
                prints[_OVERFLOW] = _UNKNOWN
            elif known and known[0] is value:
                constants[name] = known
                prints[name] = known[1]
            elif wanted is None or name in wanted:
                prints[name] = self._fingerprint(name, value, (deadline - time.thread_time()) / 2)
                if prints[name] != _UNKNOWN and is_constant(value):
                    constants[name] = value, prints[name]
            else:
                prints[name] = _UNKNOWN
            # A result that cannot be checked, like the lines of a plot, is not worth a warning.
            if name.startswith("Out[") and prints.get(name) == _UNKNOWN:
                del prints[name]
        self._constants = constants
        return prints

    def _report(self, prints: dict[str, str]) -> bytes:
        changes = [(name, "") for name in self._reported if name not in prints]
        changes += [
            item for item in reversed(prints.items()) if self._reported.get(item[0]) != item[1]
        ]
        self._reported = prints
        return channel.join_parts(encode_text(text) for change in changes for text in change)

    def changes(self, request_seconds: float) -> bytes:
        return self._report(
            self._take(min(_BASE_SECONDS + _SHARE * request_seconds, _MAX_SECONDS), None)
        )

    def everything(self, wanted: Container[str]) -> bytes:
        self._reported = {}
        return self._report(self._take(_VERIFY_SECONDS, wanted))
