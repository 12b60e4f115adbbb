"""Turns IOPub messages into a notebook's outputs. Cells make these, so no shape is assumed."""

import re
from typing import Any

from redoubt.results import CellError, Output, Result, State, Usage

MAX_SIZE = 256 << 20
# What Python needs for a message besides its bytes, so that a flood of small ones is bounded too.
MESSAGE_COST = 1024


def _mapping(content: dict[str, Any], name: str) -> dict[str, Any]:
    value = content.get(name)
    return value if isinstance(value, dict) else {}


def _error_output(content: dict[str, Any]) -> Output:
    lines = content.get("traceback")
    return {
        "output_type": "error",
        "ename": str(content.get("ename", "Error")),
        "evalue": str(content.get("evalue", "")),
        "traceback": [str(line) for line in lines] if isinstance(lines, list) else [],
    }


def read_error(reply: dict[str, Any]) -> CellError | None:
    if reply.get("status") == "ok":
        return None
    error = _error_output(reply)
    traceback = re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(error["traceback"]))
    return CellError(error["ename"], error["evalue"], traceback)


class Outputs:
    def __init__(self) -> None:
        self._items: list[Output] = []
        self._displays: dict[str, list[Output]] = {}
        self._size = 0
        self._clear_next = False

    def note(self, text: str) -> None:
        self._add_text("stderr", f"[redoubt] {text}\n")

    def add(self, kind: str, content: dict[str, Any], size: int) -> Output | None:
        """Returns what has come, if that is an output: of a stream, only the new text."""
        if kind == "clear_output":
            self._clear(wait=bool(content.get("wait")))
        elif kind == "stream" and self._admit(size):
            name = "stderr" if content.get("name") == "stderr" else "stdout"
            self._add_text(name, text := str(content.get("text", "")))
            return {"output_type": "stream", "name": name, "text": text}
        elif kind == "error" and self._admit(size):
            self._items.append(_error_output(content))
            return dict(self._items[-1])
        elif kind in ("display_data", "execute_result") and self._admit(size):
            self._add_display(kind, content)
            return dict(self._items[-1])
        elif kind == "update_display_data" and self._count(size):
            self._update(content)
            return {"output_type": "display_data", **_bundle(content)}
        return None

    def add_pages(self, reply: dict[str, Any]) -> None:
        """The answer to `name?` comes with the reply."""
        payloads = reply.get("payload")
        for payload in payloads if isinstance(payloads, list) else []:
            if isinstance(payload, dict) and payload.get("source") == "page":
                self._add_display("display_data", payload)

    def finish(self) -> list[Output]:
        return [
            each | {"text": "".join(each["text"])} if "text" in each else each
            for each in self._items
        ]

    def _clear(self, wait: bool) -> None:
        self._clear_next = wait
        if not wait:
            self._items, self._displays, self._size = [], {}, 0

    def _admit(self, size: int) -> bool:
        if self._clear_next:
            self._clear(wait=False)
        return self._count(size)

    def _count(self, size: int) -> bool:
        had_room = self._size <= MAX_SIZE
        self._size += size + MESSAGE_COST
        if had_room and self._size > MAX_SIZE:
            self.note(f"The outputs have passed {MAX_SIZE >> 20} MiB. The rest are dropped.")
        return self._size <= MAX_SIZE

    def _add_text(self, name: str, text: str) -> None:
        if not self._items or self._items[-1].get("name") != name:
            self._items.append({"output_type": "stream", "name": name, "text": []})
        self._items[-1]["text"].append(text)

    def _add_display(self, kind: str, content: dict[str, Any]) -> None:
        output: Output = {"output_type": kind, **_bundle(content)}
        if kind == "execute_result":
            output["execution_count"] = content.get("execution_count")
        self._items.append(output)
        if identity := _identity(content):
            self._displays.setdefault(identity, []).append(output)

    def _update(self, content: dict[str, Any]) -> None:
        """One that an earlier cell has shown is shown anew, since that result is out of reach."""
        shown = self._displays.get(_identity(content))
        if not shown:
            self._add_display("display_data", content)
        for output in shown or []:
            output.update(_bundle(content))


def read_result(
    reply: dict[str, Any], details: dict[str, Any], outputs: Outputs, node: str | None = None
) -> Result:
    """`details` is Redoubt's part of the reply's metadata."""
    outputs.add_pages(reply)
    status = reply.get("exit_code")
    return Result(
        outputs.finish(),
        read_error(reply),
        State.of(details),
        reply.get("execution_count"),
        details.get("limit"),
        Usage(**details.get("usage", {})),
        node,
        status if type(status) is int else None,
    )


def _bundle(content: dict[str, Any]) -> Output:
    return {"data": _mapping(content, "data"), "metadata": _mapping(content, "metadata")}


def _identity(content: dict[str, Any]) -> str:
    return str(_mapping(content, "transient").get("display_id") or "")
