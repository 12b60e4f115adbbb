"""Runs a cell beside another, and so without the state that IPython keeps for the one it runs."""

import ast
import asyncio
import inspect
import threading
from typing import Any

from IPython.core.error import UsageError

from ..output import errors, streams
from ..output.display import publish_result
from ..output.publishing import publish
from ..protocol.encoding import Json, mend_text


def _evaluate(shell: Any, tree: ast.Module | ast.Expression, name: str) -> object:
    mode = "exec" if isinstance(tree, ast.Module) else "eval"
    code = compile(tree, name, mode, shell.compile.flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)
    value = eval(code, shell.user_global_ns, shell.user_ns)
    return asyncio.run(value) if code.co_flags & inspect.CO_COROUTINE else value


def run(shell: Any, content: Json, options: Json) -> Json:
    code = mend_text(content["code"])
    source = shell.transform_cell(code)
    name = shell.compile.cache_aside(code, source, options["count"])
    tree = shell.transform_ast(ast.parse(source, name))
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    _evaluate(shell, tree, name)
    value = _evaluate(shell, ast.Expression(last.value), name) if last else None
    if value is not None and not options["silent"] and not source.rstrip().endswith(";"):
        data, metadata = shell.display_formatter.format(value)
        if data:
            publish_result(data, metadata, options["count"])
    payloads = getattr(threading.current_thread(), "payloads", ())
    wanted = content.get("user_expressions")
    values = shell.user_expressions(wanted) if isinstance(wanted, dict) else {}
    return {"status": "ok", "user_expressions": values, "payload": list(payloads)}


def show_error(shell: Any, error: BaseException) -> Json:
    errors.hide_own_frames(error)
    kind, frames = type(error), error.__traceback__
    if isinstance(error, UsageError) or not frames or not frames.tb_next:
        lines = None
    elif isinstance(error, SyntaxError):
        lines = shell.SyntaxTB.structured_traceback(kind, error, [])
    else:
        lines = shell.InteractiveTB.structured_traceback(kind, error, frames.tb_next, 0)
    described = errors.describe(error, lines)
    streams.flush()
    publish("error", described)
    return {"status": "error", "user_expressions": {}, "payload": [], **described}
