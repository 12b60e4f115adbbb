"""Chooses and counts a cell's top-level statements, so that a replay can run the same ones."""

import ast
import contextlib
from collections.abc import Iterator

from ..analysis import continuation
from ..protocol.encoding import Json


class Progress:
    def __init__(self) -> None:
        self.begin({"do": "", "statements": 0, "from_line": 0, "until_line": 0})

    def begin(self, options: Json) -> None:
        self.undisturbed: int | None = None  # how many had ended before the first interrupt
        self.completed = 0
        self.depth = 0  # magics run cells within cells
        self.command: tuple[int, str] | None = None  # the line and words that it has stopped at
        self._options = options
        self._all: list[ast.stmt] = []
        self._chosen: list[ast.stmt] = []

    @contextlib.contextmanager
    def statements(self, nodes: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
        """Gives those that are to be run."""
        self.depth += 1
        try:
            yield self._choose(nodes) if self.depth == 1 else nodes
        finally:
            self.depth -= 1

    def _choose(self, nodes: list[ast.stmt]) -> list[ast.stmt]:
        self._all = nodes[:]
        if self._options["from_line"]:
            nodes = continuation.rest_after(nodes, self._options["from_line"]) or []
        if self._options["statements"]:
            # With `pass` at the end, what happens to come last is not shown as a result.
            nodes = [*nodes[: self._options["statements"]], *ast.parse("pass").body]
        self._chosen = nodes[:]
        return nodes

    @property
    def is_importing(self) -> bool:
        current = self._chosen[self.completed : self.completed + 1]
        return any(isinstance(each, (ast.Import, ast.ImportFrom)) for each in current)

    def stop_for(self, words: list[str], line: int) -> None:
        """At a `%redoubt` that acts. Only a replay goes on, past one that had not been obeyed."""
        if self._options["do"] == "replay" and not 0 < line == self._options["until_line"]:
            return
        can_go_on = self.depth == 1 and continuation.rest_after(self._all, line) is not None
        if self._options["do"] == "rerun" or not can_go_on:
            raise continuation.refuse(words[0])
        self.command = line, " ".join(words)
        raise continuation.Suspension

    def note_statement(self, failed: bool) -> None:
        self.completed += self.depth == 1 and not failed

    def note_interrupt(self) -> None:
        if self.undisturbed is None:
            self.undisturbed = self.completed
