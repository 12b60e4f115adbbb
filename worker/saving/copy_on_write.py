"""Keeps pandas' record of which frames share memory, which its pickles leave out.

Without it, a write to one frame would change the others in place of making a copy.
"""

from typing import Any

from ..values.kinds import ident

Place = tuple[Any, int | None]  # a frame or a series with the number of a block, or an index


class Sharers:
    def __init__(self) -> None:
        self._sets: dict[int, dict[tuple[int, int | None], Place]] = {}  # by pandas' record

    def _note(self, record: Any, owner: Any, block: int | None) -> None:
        if hasattr(record, "has_reference"):
            self._sets.setdefault(ident(record), {})[ident(owner), block] = owner, block

    def note_frame(self, frame: Any) -> None:
        for number, block in enumerate(frame._mgr.blocks):
            self._note(getattr(block, "refs", None), frame, number)

    def note_index(self, index: Any) -> None:
        self._note(getattr(index, "_references", None), index, None)

    def list_sets(self) -> list[list[Place]]:
        return [list(places.values()) for places in self._sets.values() if len(places) > 1]


def link(places: list[Place]) -> None:
    """Once they have been loaded."""
    blocks = [owner._mgr.blocks[number] for owner, number in places if number is not None]
    if not blocks:
        return
    record = blocks[0].refs
    for block in blocks[1:]:
        block.refs = record
        record.add_reference(block)
    for index in (owner for owner, number in places if number is None):
        index._references = record
        record.add_index_reference(index)
