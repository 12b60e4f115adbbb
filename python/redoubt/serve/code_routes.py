"""Running code, and its contexts: dicts of variables in the sandbox's one interpreter."""

import asyncio
import contextlib
import os
import shlex
import time
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response

from redoubt.errors import RedoubtError
from redoubt.results import Output
from redoubt.serve import wire
from redoubt.serve.sandboxes import Sandbox
from redoubt.serve.wire import Json, Refusal, answer, member, unsupported

DEFAULT_CONTEXT = "default"
MAX_CONTEXTS = 64
MAX_BACKLOG = 16
_FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
}
_ENVIRONMENT = "__import__('os').environ"
# The client shows the text of no other refusal of these calls.
_SHOWN = 404


def _variable_of(context: str) -> str:
    return f"_context_{context}"


def _translate(output: Output) -> Json | None:
    if output["output_type"] == "stream":
        return {"type": output["name"], "text": output["text"], "timestamp": time.time_ns()}
    if output["output_type"] == "error":
        return None  # that of the reply follows
    data = output["data"]
    result = {_FORMATS[kind]: value for kind, value in data.items() if kind in _FORMATS}
    # E2B gives a string without its quotes.
    if isinstance(text := result.get("text"), str) and text[:1] + text[1:][-1:] in ("''", '""'):
        result["text"] = text[1:-1]
    if extra := {kind: value for kind, value in data.items() if kind not in _FORMATS}:
        result["extra"] = extra
    return result | {"type": "result", "is_main_result": output["output_type"] == "execute_result"}


def _describe_error(name: str, text: str, traceback: str = "") -> Json:
    return {"type": "error", "name": name, "value": text, "traceback": traceback}


def _make_cell(body: Json, sandbox: Sandbox) -> str:
    code, language = member(body, "code", str), member(body, "language", str, "python").lower()
    context = member(body, "context_id", str, DEFAULT_CONTEXT)
    if language not in ("python", "bash"):
        raise unsupported(f"the language {language}", _SHOWN)
    code = f"%%shell\n{code or ':'}\n" if language == "bash" else code
    if context == DEFAULT_CONTEXT:
        return code
    folder = shlex.quote(_find_context(context, sandbox))
    return f"%%namespace {_variable_of(context)} {folder}\n{code if code.strip() else 'pass'}"


@contextlib.asynccontextmanager
async def _with_variables(
    sandbox: Sandbox, variables: dict[str, str]
) -> AsyncGenerator[None, None]:
    try:
        if variables:
            await sandbox.run_quietly(
                f"_outer_env = dict.fromkeys({list(variables)!a})\n"
                f"_outer_env = dict(zip(_outer_env, map({_ENVIRONMENT}.get, _outer_env)))\n"
                f"{_ENVIRONMENT}.update({variables!a})"
            )
        yield
    finally:
        if variables:
            with contextlib.suppress(RedoubtError):  # the sandbox has been killed
                await sandbox.run_quietly(
                    f"[{_ENVIRONMENT}.pop(name, None) for name in _outer_env]\n"
                    f"{_ENVIRONMENT}.update(p for p in _outer_env.items() if p[1] is not None)\n"
                    "del _outer_env"
                )


async def _run(
    sandbox: Sandbox, code: str, variables: dict[str, str], send: Callable[[Json], Awaitable[None]]
) -> None:
    async def show(output: Output) -> None:
        if line := _translate(output):
            await send(line)

    try:
        async with sandbox.executing, _with_variables(sandbox, variables):
            result = await sandbox.session.run(code, on_output=show)
    except (RedoubtError, ValueError) as error:
        await send(_describe_error(type(error).__name__, str(error)))
        return
    if result.error:
        await send(_describe_error(result.error.name, result.error.message, result.error.traceback))
    elif result.exit_code and code.startswith("%%shell"):
        await send(_describe_error("CommandFailed", f"exit status {result.exit_code}"))
    await send({"type": "number_of_executions", "execution_count": result.execution})


async def execute(request: Request, sandbox: Sandbox) -> Response:
    body = await wire.read_json(request)
    code, variables = _make_cell(body, sandbox), wire.read_variables(body, "env_vars")
    lines: asyncio.Queue[Json] = asyncio.Queue(MAX_BACKLOG)
    last = {"type": "end_of_execution"}

    async def run() -> None:
        try:
            await _run(sandbox, code, variables, lines.put)
        except Exception as error:
            await lines.put(_describe_error(type(error).__name__, str(error)))
        await lines.put(last)

    async def stream() -> AsyncGenerator[bytes, None]:
        while (line := await lines.get()) is not last:
            yield wire.encode(line) + b"\n"
        yield wire.encode(last) + b"\n"

    running = asyncio.create_task(run())
    return wire.Stream(stream(), "application/x-ndjson", running.cancel)


def _find_context(context: str, sandbox: Sandbox) -> str:
    if context not in sandbox.settings.contexts:
        raise Refusal(404, f"there is no context {context}")
    return sandbox.settings.contexts[context]


def _describe(context: str, folder: str) -> Json:
    return {"id": context, "language": "python", "cwd": folder}


async def _empty(context: str, sandbox: Sandbox) -> None:
    await sandbox.run_quietly(f"{_variable_of(context)} = {{'__name__': '__main__'}}")


async def create_context(request: Request, sandbox: Sandbox) -> Response:
    body, settings = await wire.read_json(request), sandbox.settings
    if (language := member(body, "language", str, "python")).lower() != "python":
        raise unsupported(f"contexts in the language {language}", _SHOWN)
    folder = os.path.join(settings.folder, member(body, "cwd", str, settings.folder))
    if not folder.isprintable():
        raise Refusal(_SHOWN, "a context's folder cannot have a control character in its name")
    async with sandbox.executing:
        if len(settings.contexts) >= MAX_CONTEXTS:
            raise Refusal(_SHOWN, f"a sandbox has at most {MAX_CONTEXTS} contexts")
        with contextlib.suppress(FileExistsError):
            await sandbox.session.files.make_folder(folder)
        await _empty(context := uuid.uuid4().hex, sandbox)
        settings.contexts[context] = folder
    return answer(_describe(context, folder))


async def list_contexts(request: Request, sandbox: Sandbox) -> Response:
    folders = {DEFAULT_CONTEXT: sandbox.settings.folder} | sandbox.settings.contexts
    return answer([_describe(*each) for each in folders.items()])


async def restart_context(request: Request, sandbox: Sandbox) -> Response:
    context = request.path_params["id"]
    async with sandbox.executing:
        if context != DEFAULT_CONTEXT:
            _find_context(context, sandbox)
            await _empty(context, sandbox)
        else:
            await sandbox.run_quietly("%reset_selective -f ^(?!_context_)")
    return Response(status_code=204)


async def remove_context(request: Request, sandbox: Sandbox) -> Response:
    if (context := request.path_params["id"]) == DEFAULT_CONTEXT:
        raise unsupported("removing the default context", _SHOWN)
    async with sandbox.executing:
        _find_context(context, sandbox)
        await sandbox.run_quietly(f"{_variable_of(context)} = None; del {_variable_of(context)}")
        del sandbox.settings.contexts[context]
    return Response(status_code=204)


ROUTES = [
    ("POST", "/execute", execute),
    ("POST", "/contexts", create_context),
    ("GET", "/contexts", list_contexts),
    ("POST", "/contexts/{id}/restart", restart_context),
    ("DELETE", "/contexts/{id}", remove_context),
]
