"""Counts a cell's top-level statements, so that a replay can stop where an interrupt struck."""

import ast
import contextlib
from collections.abc import Iterator


class Progress:
    def __init__(self) -> None:
        self.undisturbed: int | None = None  # how many had ended before the first interrupt
        self.completed = 0
        self._limit: int | None = None
        self._depth = 0  # magics run cells within cells

    def begin(self, limit: int | None) -> None:
        self.undisturbed, self.completed, self._limit, self._depth = None, 0, limit, 0

    @contextlib.contextmanager
    def statements(self, nodes: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
        """Gives those that are to be run."""
        self._depth += 1
        try:
            # With `pass` at the end, what happens to come last is not shown as a result.
            cut = self._depth == 1 and self._limit is not None
            yield [*nodes[: self._limit], *ast.parse("pass").body] if cut else nodes
        finally:
            self._depth -= 1

    def note_statement(self, failed: bool) -> None:
        self.completed += self._depth == 1 and not failed

    def note_interrupt(self) -> None:
        if self.undisturbed is None:
            self.undisturbed = self.completed
