"""The session's variables while no thread is stopped, which is when debugpy shows none."""

import itertools
import re
import reprlib
from types import MemberDescriptorType
from typing import Any

from ..protocol.encoding import Json
from ..tracking.tracker import Tracker
from ..values.namespace import is_name

_MAX_CHILDREN = 500
_MAX_TEXT = 1000
# Above those of debugpy.
FIRST_REFERENCE = 1 << 30
_IPYTHONS = re.compile(r"_+|_i+\d*|_\d+|__\w+__|_exit_code")

_shortener = reprlib.Repr()
_shortener.maxstring = _shortener.maxother = _shortener.maxlong = _MAX_TEXT
_shortener.maxlist = _shortener.maxtuple = _shortener.maxset = _shortener.maxdict = 50
_shortener.maxlevel = 2


def _list_slots(value: object) -> list[str]:
    members = (
        item
        for kind in type(value).__mro__
        if "__slots__" in vars(kind)
        for item in vars(kind).items()
    )
    return [name for name, member in members if isinstance(member, MemberDescriptorType)]


def _list_parts(value: Any, path: str) -> list[tuple[str, str, Any]]:
    """Each with its name and its expression. It runs no property, and moves no iterator."""
    if isinstance(value, dict):
        items = list(itertools.islice(dict.items(value), _MAX_CHILDREN))
        return [(name := _shortener.repr(key), f"{path}[{name}]", item) for key, item in items]
    if isinstance(value, list | tuple):
        return [(str(n), f"{path}[{n}]", item) for n, item in enumerate(value[:_MAX_CHILDREN])]
    if isinstance(value, set | frozenset):
        return [(str(n), "", item) for n, item in enumerate(itertools.islice(value, _MAX_CHILDREN))]
    members = list(getattr(value, "__dict__", {}).items())[:_MAX_CHILDREN]
    members += [(name, getattr(value, name)) for name in _list_slots(value) if hasattr(value, name)]
    return [(name, f"{path}.{name}", item) for name, item in members if str(name)[:2] != "__"]


class Explorer:
    def __init__(self, shell: Any, tracker: Tracker) -> None:
        self._shell, self._tracker = shell, tracker
        self._values: dict[int, tuple[Any, str]] = {}
        self._references = itertools.count(FIRST_REFERENCE)

    def is_users(self, name: str) -> bool:
        hidden, names = self._shell.user_ns_hidden, self._shell.user_ns
        is_hidden = name in hidden and hidden[name] is names.get(name)
        return not is_hidden and not _IPYTHONS.fullmatch(name)

    def forget(self) -> None:
        """So that the panel keeps nothing alive that a cell deletes."""
        self._values.clear()

    def _describe(self, name: str, path: str, value: Any) -> Json:
        reference = 0
        has_members = type(value).__dictoffset__ or _list_slots(value)
        if has_members or isinstance(value, dict | list | tuple | set | frozenset):
            self._values[reference := next(self._references)] = value, path
        try:
            text = _shortener.repr(value)
        except Exception as error:  # a cell is changing it
            text = f"<{type(error).__name__} in repr()>"
        return _make_variable(name, path, text, type(value).__name__, reference)

    def list_all(self) -> list[Json]:
        """Those that wait are not restored for this."""
        self.forget()
        names = self._shell.user_ns.copy()
        found = {n: self._describe(n, n, value) for n, value in names.items() if self.is_users(n)}
        for keys, text in [
            (self._tracker.waiting, "<restored when a cell uses it>"),
            (self._tracker.lost.texts, "<lost>"),
        ]:
            for name in filter(self.is_users, filter(is_name, list(keys))):
                found.setdefault(name, _make_variable(name, name, text, "", 0))
        return [found[name] for name in sorted(found)]

    def list_children(self, reference: int) -> list[Json]:
        if reference not in self._values:
            raise LookupError("a cell has run since that variable was listed")
        return [self._describe(*each) for each in _list_parts(*self._values[reference])]


def _make_variable(name: str, path: str, text: str, kind: str, reference: int) -> Json:
    return {
        "name": name,
        "evaluateName": path,
        "value": text,
        "type": kind,
        "variablesReference": reference,
    }
