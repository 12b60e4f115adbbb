"""The host's functions that cells may call. worker/api/tools.py is the other side."""

import asyncio
import builtins
import functools
import inspect
import json
import keyword
from collections.abc import Callable, Mapping
from typing import Any

from redoubt import background, transfer

Tools = Mapping[str, Callable[..., Any]]

_VARIABLE = "REDOUBT_TOOLS"
# Linux allows a variable 128 KiB.
MAX_DESCRIPTION_SIZE = 120_000
_ANY = inspect.signature(lambda *args, **kwargs: None)
_IPYTHONS = ("In", "Out", "display", "get_ipython", "StateLost")


def is_name(name: object) -> bool:
    return isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)


def _find_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Without the keywords that a partial has bound, which may be secrets."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # a builtin that tells none
        signature = _ANY
    bound = _list_bound(function)
    return signature.replace(
        parameters=[p for n, p in signature.parameters.items() if n not in bound]
    )


def _list_bound(function: Callable[..., Any]) -> set[str]:
    return set(function.keywords) if isinstance(function, functools.partial) else set()


def _spell(annotation: object) -> str | None:
    if annotation is inspect.Parameter.empty:
        return None
    return annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)


def _describe(name: str, function: Callable[..., Any]) -> dict[str, Any]:
    signature = _find_signature(function)
    parameters = [
        [
            p.name,
            int(p.kind),
            None if p.default is p.empty else repr(p.default),
            _spell(p.annotation),
        ]
        for p in signature.parameters.values()
    ]
    is_bare_partial = isinstance(function, functools.partial) and "__doc__" not in vars(function)
    return {
        "name": name,
        "signature": str(signature),
        "parameters": parameters,
        "returns": _spell(signature.return_annotation),
        "doc": inspect.getdoc(getattr(function, "func", None) if is_bare_partial else function),
    }


def _describe_error(error: BaseException) -> dict[str, Any]:
    base = next(kind for kind in type(error).__mro__ if vars(builtins).get(kind.__name__) is kind)
    is_plain = all(type(each) in (str, int) for each in error.args)
    return {
        "name": type(error).__name__,
        "base": "Exception" if "Group" in base.__name__ else base.__name__,
        "args": error.args if is_plain else [str(error)],
        "text": str(error),
    }


class Toolbox:
    def __init__(self, tools: Tools | None) -> None:
        if not isinstance(tools, Mapping | None):
            raise TypeError(f'tools has to be a dict like {{"name": function}}, not {tools!r}')
        self._functions = dict(tools or {})
        for name, function in self._functions.items():
            if not is_name(name):
                raise ValueError(
                    f"a tool needs a name that a Python function can have, not {name!r}"
                )
            if name in vars(builtins) or name in _IPYTHONS or name in ("exit", "quit"):
                raise ValueError(f"the tool {name} would hide Python's own {name}; rename it")
            if not callable(function):
                raise TypeError(f"the tool {name} has to be a function, not {function!r}")
        self._descriptions = [_describe(*each) for each in self._functions.items()]
        self._signatures = {name: _find_signature(each) for name, each in self._functions.items()}
        self._encoded = json.dumps(self._descriptions)
        if len(self._encoded) > MAX_DESCRIPTION_SIZE:
            raise ValueError(
                f"the tools' signatures and docstrings pass {MAX_DESCRIPTION_SIZE} bytes"
            )

    def __bool__(self) -> bool:
        return bool(self._functions)

    def list_flags(self) -> list[str]:
        return [f"--env={_VARIABLE}={self._encoded}"] if self else []

    def list_for_context(self, budget: int) -> tuple[str, list[dict[str, Any]]]:
        """As text and as data, each within the budget: with whole docstrings if they fit."""
        shortenings: list[Callable[[str], str]] = [str, lambda doc: doc.partition("\n")[0]]
        text, items = "", []
        for shorten in shortenings:
            items = [
                {
                    "name": each["name"],
                    "signature": each["signature"],
                    "doc": shorten(each["doc"] or ""),
                }
                for each in self._descriptions
            ]
            if len(json.dumps(items)) <= budget:
                break
        while len(json.dumps(items)) > max(budget, 2):
            items.pop()
        for each in items:
            doc = "".join(f"    {line}\n" for line in each["doc"].splitlines() if line)
            text += f"{each['name']}{each['signature']}\n{doc}"
        more = len(self._descriptions) - len(items)
        return f"Tools, to be called as functions:\n{text}" + (
            f"and {more} more\n" if more else ""
        ), items

    def _prepare(self, call: Any) -> Callable[[], Any]:
        """The call is the sandbox's, and so may have any shape."""
        name, text = call["tool"], call["arguments"]
        if name not in self._functions:
            raise NameError(f"this program has no tool {name!r:.100}")
        arguments, keywords = transfer.decode_json(text)
        try:
            if bound := _list_bound(self._functions[name]) & keywords.keys():
                raise TypeError(f"got an unexpected keyword argument {min(bound)!r}")
            self._signatures[name].bind(*arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"{name}(): {error}") from None
        return functools.partial(self._functions[name], *arguments, **keywords)

    async def _run(self, call: Any) -> dict[str, Any]:
        def attempt() -> dict[str, Any]:
            try:
                return {"result": work()}
            except asyncio.CancelledError:
                return {"error": _describe_error(RuntimeError("the tool has been cancelled"))}
            except (Exception, SystemExit) as error:
                return {"error": _describe_error(error)}

        work = self._prepare(call)
        outcome = attempt() if inspect.iscoroutinefunction(work) else await background.call(attempt)
        if inspect.isawaitable(outcome.get("result")):
            outcome["result"] = await outcome["result"]
        return outcome

    async def answer(self, call: Any) -> str:
        """It has the call too, so that the journal does, and a replay can tell that it fits."""
        if len(json.dumps(call)) > 2 * transfer.MAX_TOOL_SIZE + 1000:
            return refuse(f"the arguments pass {transfer.MAX_TOOL_SIZE >> 20} MiB")
        try:
            outcome = await self._run(call)
            try:
                text = transfer.encode_json(outcome)
            except (TypeError, ValueError) as error:
                raise TypeError(f"the result of {call['tool']} cannot be sent: {error}") from None
            if len(text) > transfer.MAX_TOOL_SIZE + 20:
                raise ValueError(
                    f"the result of {call['tool']} passes {transfer.MAX_TOOL_SIZE >> 20} MiB"
                )
        except Exception as error:
            text = transfer.encode_json({"error": _describe_error(error)})
        return f'{text[:-1]}, "call": {json.dumps(call)}}}'


def refuse(reason: str) -> str:
    return json.dumps({"refusal": reason})
