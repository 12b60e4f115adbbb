"""The host's functions as builtins. The kernel records each answer, and gives it to a replay."""

import builtins
import contextlib
import inspect
import json
import os
from collections.abc import Callable
from typing import Any

import redoubt_transfer as transfer
from redoubt_protocol import Call

from ..output import parents, streams
from ..protocol import calls
from ..protocol.encoding import Json, encode_json
from ..tracking import audit

_VARIABLE = "REDOUBT_TOOLS"  # as in python/redoubt/tools.py


class _Source(str):
    """An annotation or a default, which only the host has."""

    __repr__ = str.__str__


def _make_signature(tool: Json) -> inspect.Signature:
    def source(text: str | None) -> object:
        return inspect.Parameter.empty if text is None else _Source(text)

    parameters = [
        inspect.Parameter(name, kind, default=source(default), annotation=source(annotation))
        for name, kind, default, annotation in tool["parameters"]
    ]
    return inspect.Signature(parameters, return_annotation=source(tool["returns"]))


def _make_error(details: Json) -> BaseException:
    """Of the nearest builtin class, under the name and with the text of the host's."""
    base, text = getattr(builtins, details["base"]), details["text"]
    with contextlib.suppress(Exception):
        error: BaseException = base(*details["args"])
        if type(error).__name__ == details["name"] and str(error) == text:
            return error
    kind: Any = type(
        details["name"], (base,), {"__str__": lambda _: text, "__module__": "builtins"}
    )
    error = kind.__new__(kind)
    error.args = tuple(details["args"])
    if isinstance(error, OSError) and len(error.args) == 2:
        error.errno, error.strerror = error.args
    return error


def _call(name: str, arguments: str) -> Any:
    if len(arguments) > transfer.MAX_TOOL_SIZE:
        raise ValueError(f"the arguments of {name} pass {transfer.MAX_TOOL_SIZE >> 20} MiB as JSON")
    streams.flush()
    question = {"tool": name, "arguments": arguments}
    content = encode_json({"prompt": "", "password": False, "redoubt": question})
    text = calls.call(Call.TOOL, parents.pinned.get()[0], content).get("text")
    answer = {}
    with contextlib.suppress(ValueError):
        answer = transfer.decode_json(text or "")
    if not isinstance(answer, dict) or answer.get("call") != question:
        # It is in a healing, or in a replay that has gone another way.
        audit.note_refused_call()
        raise RuntimeError(
            answer["refusal"]
            if isinstance(answer, dict) and "refusal" in answer
            else f"the tool {name} can be called only while a cell of its own program is running, "
            "and not from a child process"
        )
    if "error" in answer:
        raise _make_error(answer["error"])
    return answer["result"]


def _make_function(tool: Json) -> Callable[..., Any]:
    name = tool["name"]

    def function(*arguments: object, **keywords: object) -> Any:
        return _call(name, transfer.encode_json([arguments, keywords]))

    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "builtins", tool["doc"]
    vars(function)["__signature__"] = _make_signature(tool)
    return function


def install() -> None:
    for tool in json.loads(os.environ.pop(_VARIABLE, "[]")):
        setattr(builtins, tool["name"], _make_function(tool))
