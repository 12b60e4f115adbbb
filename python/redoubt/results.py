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
