"""Exceptions as clients get them."""

import os
import re
from collections.abc import Iterator
from types import TracebackType

from ..protocol.encoding import Json

_PACKAGE = __file__.rpartition("/redoubt_worker/")[0]
# With the package's name. Cython gives a path that counts from its source tree.
_LIBRARY = re.compile(
    rf"(?:.*/(?:site|dist)-packages/|{re.escape(os.path.dirname(os.__file__))}/|<frozen )(\w+)"
    r"|(\w+).*\.p(?:yx|xi|xd)$"
)


def describe(error: BaseException, traceback: list[str] | None = None) -> Json:
    try:
        text = str(error)
    except Exception:
        text = "<exception str() failed>"
    name = type(error).__name__
    return {
        "ename": name,
        "evalue": text,
        "traceback": [f"{name}: {text}"] if traceback is None else traceback,
    }


def _unlink_own_frames(entry: TracebackType | None) -> None:
    while entry and entry.tb_next:
        if entry.tb_next.tb_frame.f_code.co_filename.startswith(_PACKAGE):
            entry.tb_next = entry.tb_next.tb_next
        else:
            entry = entry.tb_next


def cut_after_cells(first: TracebackType | None) -> TracebackType | None:
    """Ends a traceback at the last frame of the user's own code."""
    entry, last = first, None
    while entry:
        last = entry if entry.tb_frame.f_globals.get("__name__") == "__main__" else last
        entry = entry.tb_next
    if last:
        last.tb_next = None
    return first


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__context__ if error.__cause__ is None else error.__cause__


def hide_own_frames(error: BaseException | None) -> None:
    """Take the worker's frames out of the tracebacks of an exception and of its causes."""
    for each in _with_causes(error):
        _unlink_own_frames(each.__traceback__)


def fold_library_frames(error: BaseException | None) -> str:
    """The same for those of libraries. Returns a line that tells of them, or ""."""
    libraries = []
    for each in _with_causes(error):
        # IPython passes over the first frame of the error itself.
        head = entry = each.__traceback__
        while entry and (following := entry.tb_next):
            if found := _LIBRARY.match(following.tb_frame.f_code.co_filename):
                libraries.append(found[1] or found[2])
                entry.tb_next = following.tb_next
            else:
                entry = following
        if each is not error and head and _LIBRARY.match(head.tb_frame.f_code.co_filename):
            each.__traceback__ = head.tb_next
    names = ", ".join(name for name in dict.fromkeys(libraries) if name != "IPython")
    return f"[... frames in {names} left out ...]" if names else ""
