"""Stops a cell at a `%redoubt` that acts, and finds what is left to run afterwards.

An undo may replace the process, so the call cannot return to its line. The kernel sends the cell
again, and only the statements after that line run.
"""

import ast
import dis
import types
from typing import Any

from IPython.core.error import UsageError

VERBS = ("restore", "refresh", "undo", "redo", "snapshot", "rollback")

_RETURNING = {"POP_TOP", "LOAD_CONST", "RETURN_VALUE", "RETURN_CONST", "NOP"}
_CANNOT = (
    "`%redoubt {}` stops its cell and goes on after its line, so it cannot stand in a loop, "
    "a `with` block, another magic, a thread or the middle of a function"
)


class Suspension(BaseException):
    """It ends the part of a cell that comes before the command."""


def _is_plain_call(statement: ast.stmt) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    if not isinstance(call, ast.Call):
        return False
    inner = (node for part in (*call.args, *call.keywords) for node in ast.walk(part))
    return not any(isinstance(node, ast.Call) for node in inner)


def is_sure_to_stop(statement: ast.stmt) -> bool:
    """Whether it is such a magic as IPython writes it out, so that the rest need not be read."""
    if not _is_plain_call(statement):
        return False
    call: Any = vars(statement)["value"]
    words = [each.value if isinstance(each, ast.Constant) else None for each in call.args]
    return (
        getattr(call.func, "attr", "") == "run_line_magic"
        and words[:1] == ["redoubt"]
        and str(words[-1]).partition(" ")[0] in VERBS
    )


def _catches_all(statement: ast.Try) -> bool:
    return bool(statement.finalbody) or any(
        not handler.type or "BaseException" in ast.unparse(handler.type)
        for handler in statement.handlers
    )


def _rest_within(statement: ast.stmt, line: int) -> list[ast.stmt] | None:
    if _is_plain_call(statement):
        return []
    blocks: list[list[ast.stmt]] = []
    if isinstance(statement, ast.If):
        blocks = [statement.body, statement.orelse]
    elif isinstance(statement, ast.Try) and not _catches_all(statement):
        blocks = [statement.body, statement.orelse, *(each.body for each in statement.handlers)]
    for block in blocks:
        if (rest := rest_after(block, line)) is None:
            continue
        # In a block still, so that its last expression is not taken for the cell's result.
        rest = rest or [ast.Pass()]
        outer: ast.stmt = ast.If(ast.Constant(True), rest, [])
        if isinstance(statement, ast.Try) and block is statement.body:
            outer = ast.Try(rest, statement.handlers, statement.orelse, [])
        return [ast.fix_missing_locations(ast.copy_location(outer, statement))]
    return None


def rest_after(body: list[ast.stmt], line: int) -> list[ast.stmt] | None:
    """The statements that follow the call on that line, or None if they cannot run apart."""
    found = [i for i, each in enumerate(body) if each.lineno <= line <= (each.end_lineno or 0)]
    rest = _rest_within(body[found[0]], line) if len(found) == 1 else None
    return None if rest is None else [*rest, *body[found[0] + 1 :]]


def _only_returns(frame: types.FrameType) -> bool:
    for instruction in dis.get_instructions(frame.f_code):
        if instruction.offset <= frame.f_lasti:
            continue
        if instruction.opname not in _RETURNING:
            return False
        if instruction.opname.startswith("RETURN"):
            return True
    return False


def find_line(frame: types.FrameType | None, names: dict[str, Any]) -> int:
    """That of the cell's own code which has led to `frame`, or 0 if more is to run on the way."""
    while frame and frame.f_globals is not names:
        frame = frame.f_back
    while frame and frame.f_back and frame.f_back.f_globals is names:
        if not _only_returns(frame):
            return 0
        frame = frame.f_back
    is_cell = frame and frame.f_back and frame.f_back.f_code.co_name == "run_code"
    return frame.f_lineno if frame and is_cell else 0


def refuse(verb: str) -> UsageError:
    return UsageError(_CANNOT.format(verb))
