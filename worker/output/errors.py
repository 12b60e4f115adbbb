"""Exceptions as clients get them."""

from types import TracebackType

from ..protocol.encoding import Json

_PACKAGE = __file__.rpartition("/redoubt_worker/")[0]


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


def hide_own_frames(error: BaseException | None) -> None:
    """Take the worker's frames out of the tracebacks of an exception and of its causes."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        _unlink_own_frames(error.__traceback__)
        error = error.__context__ if error.__cause__ is None else error.__cause__
