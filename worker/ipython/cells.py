"""Runs one cell, and puts its outcome into the form of an execute_reply."""

import inspect
import sys
from dataclasses import dataclass, field
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from ..output import errors
from ..protocol.encoding import Json, mend_text

_RUN_CELL_OPTIONS = inspect.signature(InteractiveShell.run_cell).parameters


@dataclass(eq=False, repr=False)
class Cell:
    code: str
    options: Json
    metadata: Json = field(default_factory=dict)
    user_expressions: Json = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.code = mend_text(self.code)  # or neither Python nor IPython's history would take it

    def run_options(self) -> Json:
        options = {
            "store_history": self.options["store_history"],
            "silent": self.options["silent"] and not self.options["shows_result"],
            "cell_id": self.metadata.get("cellId"),
            "cell_meta": self.metadata,
        }
        return {name: value for name, value in options.items() if name in _RUN_CELL_OPTIONS}


def prepare(shell: Any, cell: Cell) -> None:
    """Bring IPython's counter in line with the kernel's, which also counts fatal cells."""
    counter = cell.options["counter"]
    if shell.execution_count != counter:
        shell.execution_count = counter
    history = shell.history_manager
    if cell.options["store_history"] and history is not None and cell.options["do"] != "replay":
        shell.pad_inputs(counter)
    shell.displayhook.count = cell.options["count"]
    shell.progress.begin(cell.options)
    shell.shown_error = shell.lacked = shell.cause = shell.exit_status = None
    shell.has_offers = cell.options["offers"]
    shell.displayhook.stored = []
    shell.result_failed = False


def transform(shell: Any, code: str) -> str:
    try:
        return str(shell.transform_cell(code))
    except Exception:
        return ""  # run_cell meets the same error, and shows it


def is_async(shell: Any, cell: Cell, source: str) -> bool:
    """Whether it has to run as a task of the session's loop."""
    awaits = shell.should_run_async(cell.code, transformed_cell=source)
    return bool(awaits) and str(shell.loop_runner) == "asyncio"


def run(shell: Any, cell: Cell, source: str) -> Json:
    shell.transformed = (cell.code, source) if source else None
    # Through the attribute and with keywords, because VS Code wraps it.
    return _reply(shell, cell, shell.run_cell(cell.code, **cell.run_options()))


async def run_async(shell: Any, cell: Cell, source: str) -> Json:
    result = None
    try:
        result = await shell.run_cell_async(
            cell.code, transformed_cell=source, **cell.run_options()
        )
    finally:
        shell.events.trigger("post_execute")
        if not cell.options["silent"]:
            shell.events.trigger("post_run_cell", result)
    return _reply(shell, cell, result)


def reply_to_escaped_error(shell: Any, cell: Cell) -> Json:
    """For an exception that IPython let through, like an interrupt between two of its steps."""
    error = sys.exc_info()[1]
    assert error is not None
    described = errors.describe(error)
    shell._showtraceback(type(error), error, described["traceback"])
    return _finish(shell, cell, {"status": "error", "user_expressions": {}, **described})


def _reply(shell: Any, cell: Cell, result: Any) -> Json:
    error = result.error_in_exec if result.error_before_exec is None else result.error_before_exec
    if shell.progress.command:
        return {"status": "ok"}
    if error is not None:
        outcome = errors.describe(
            shell.cause or error, shell.shown_error["traceback"] if shell.shown_error else None
        )
    elif shell.result_failed:
        outcome = shell.shown_error
    else:
        values = shell.user_expressions(cell.user_expressions) if cell.user_expressions else {}
        return _finish(shell, cell, {"status": "ok", "user_expressions": values})
    return _finish(shell, cell, {"status": "error", "user_expressions": {}, **outcome})


def _finish(shell: Any, cell: Cell, reply: Json) -> Json:
    if payload := shell.payload_manager.read_payload():
        shell.payload_manager.clear_payload()
    if shell.exit_status is not None:
        reply = reply | {"exit_code": shell.exit_status}
    return reply | {"execution_count": cell.options["count"], "payload": payload or []}
