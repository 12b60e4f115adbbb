"""What a session answers."""

import json
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

Output = dict[str, Any]
"""As in a notebook file: `output_type`, and `name` and `text`, or `data` and `metadata`, ..."""


@dataclass(frozen=True)
class CellError:
    name: str
    message: str
    traceback: str
    """Without colours."""

    @classmethod
    def of(cls, name: str, message: str) -> "CellError":
        """One that did not come from the cell, and so has no frames."""
        return cls(name, message, f"{name}: {message}")

    def __str__(self) -> str:
        return f"{self.name}: {self.message}"


@dataclass(frozen=True)
class State:
    """What became of the variables and files: the lists of the reply's `metadata.redoubt`."""

    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    restored: list[str] = field(default_factory=list)
    """The ways that were used, of "checkpoint", "saved" and "replay"."""
    replayed: list[int] = field(default_factory=list)
    healed: list[int] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    """Names that came back different."""
    unverified: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    held: list[str] = field(default_factory=list)
    """Paths whose changes wait for `redoubt changes apply`."""
    published: list[str] = field(default_factory=list)
    """Files that have appeared in the real folder."""

    @classmethod
    def of(cls, details: dict[str, Any]) -> "State":
        return cls(**{each.name: list(details.get(each.name, [])) for each in fields(cls)})

    @property
    def intact(self) -> bool:
        """Whether no name was lost, came back different or could not be checked."""
        return not (self.lost or self.changed or self.unverified)


@dataclass(frozen=True)
class Usage:
    wall_s: float = 0.0
    cpu_s: float = 0.0
    peak_memory: int = 0


@dataclass(frozen=True)
class Result:
    outputs: list[Output] = field(default_factory=list)
    error: CellError | None = None
    state: State = field(default_factory=State)
    execution: int | None = None
    """The count that `undo` and the context know the cell by."""
    limit: str | None = None
    """The limit that was hit, like "timeout" or "memory"."""
    usage: Usage = field(default_factory=Usage)
    node: str | None = None
    """On a cluster, the address of the node that ran it."""
    exit_code: int | None = None
    """If the cell has run shell commands: the status of the last one that failed, or 0."""

    @property
    def ok(self) -> bool:
        return self.error is None

    @property
    def stdout(self) -> str:
        return self._stream("stdout")

    @property
    def stderr(self) -> str:
        """With Redoubt's own notices, which start with "[redoubt]"."""
        return self._stream("stderr")

    @property
    def value(self) -> str | None:
        """The plain text of the last expression's value, if it has one."""
        values = [each["data"] for each in self.outputs if each["output_type"] == "execute_result"]
        return str(values[-1]["text/plain"]) if values and "text/plain" in values[-1] else None

    def _stream(self, name: str) -> str:
        return "".join(each["text"] for each in self.outputs if each.get("name") == name)


@dataclass(frozen=True)
class CommandResult:
    """Of a shell command, or of a one-shot run."""

    stdout: str
    stderr: str
    exit_code: int
    """128 and its number for a signal, 124 at the time limit, and 125 if the sandbox has failed."""
    limit: str | None = None
    usage: Usage = field(default_factory=Usage)
    held: list[str] = field(default_factory=list)
    published: list[str] = field(default_factory=list)
    node: str | None = None

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @classmethod
    def of(cls, cell: Result) -> "CommandResult":
        stderr, status = cell.stderr, cell.exit_code or 0
        if cell.error:
            stderr += f"[redoubt] {cell.error}\n"
            status = {"TimeLimitExceeded": 124, "KeyboardInterrupt": 130}.get(cell.error.name, 125)
        state = cell.state
        return cls(
            cell.stdout,
            stderr,
            status,
            cell.limit,
            cell.usage,
            state.held,
            state.published,
            cell.node,
        )


@dataclass(frozen=True)
class Context:
    """The session's true state, as text for a prompt and as data."""

    text: str
    data: dict[str, Any]

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A state that its session can return to."""

    name: str


@dataclass(frozen=True)
class NotebookResult:
    path: Path
    ok: bool
    log: str
    """What `redoubt run` said, such as the cell that failed."""
    contents: bytes = field(repr=False)
    """The notebook with its outputs. Empty if it could not be run at all."""
    node: str | None = None

    @property
    def notebook(self) -> dict[str, Any] | None:
        return json.loads(self.contents) if self.contents else None

    def save(self, path: str | os.PathLike[str]) -> None:
        if not self.contents:
            raise ValueError(f"{self.path} was not run: {self.log}")
        Path(path).write_bytes(self.contents)
