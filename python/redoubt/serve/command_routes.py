"""A sandbox's commands."""

import asyncio
import base64
import signal
from collections.abc import AsyncGenerator

from starlette.requests import Request
from starlette.responses import Response

from redoubt.serve import wire
from redoubt.serve.file_routes import locate
from redoubt.serve.processes import Command
from redoubt.serve.sandboxes import Sandbox
from redoubt.serve.wire import Json, Refusal, answer, member, unsupported

KEEPALIVE_SECONDS = 30
_SIGNALS = {"SIGNAL_SIGKILL": signal.SIGKILL, "SIGNAL_SIGTERM": signal.SIGTERM}


def _follow(command: Command) -> Response:
    """It goes on without its readers."""
    events: asyncio.Queue[Json] = asyncio.Queue()
    command.readers.append(events)

    async def stream() -> AsyncGenerator[bytes, None]:
        event: Json = {"start": {"pid": command.pid}}
        while "end" not in event:
            yield wire.envelope({"event": event})
            timer = loop.call_later(KEEPALIVE_SECONDS, events.put_nowait, {"keepalive": {}})
            event = await events.get()
            timer.cancel()
        yield wire.envelope({"event": event}) + wire.end_of_stream()

    def leave() -> None:
        command.readers = [each for each in command.readers if each is not events]

    loop = asyncio.get_running_loop()
    return wire.Stream(stream(), wire.CONNECT_STREAM, leave)


def _find(body: Json, sandbox: Sandbox) -> Command:
    wanted = member(body, "process", dict)
    for command in sandbox.commands.list_running():
        if wanted.get("pid") == command.pid or (command.tag and wanted.get("tag") == command.tag):
            return command
    raise Refusal(404, "no such command is running")


async def start(request: Request, sandbox: Sandbox) -> Response:
    body = await wire.read_json(request)
    if body.get("pty") is not None:
        raise unsupported("terminals (pty)")
    config, limit = member(body, "process", dict), request.headers.get("connect-timeout-ms", "")
    arguments = [member(config, "cmd", str), *member(config, "args", list, [])]
    env, folder = wire.read_variables(config, "envs"), member(config, "cwd", str, "")
    try:
        command = await sandbox.commands.start(
            {"cmd": arguments[0], "args": arguments[1:], "envs": env, "cwd": folder},
            member(body, "tag", str, ""),
            int(limit) / 1000 if limit.isdecimal() else None,
            arguments=arguments,
            env=sandbox.settings.env | env,
            folder=locate(sandbox, folder),
            stdin=member(body, "stdin", bool, True),
        )
    except OSError as error:
        raise Refusal(400, f"the command cannot be started: {error}") from None
    return _follow(command)


async def connect(request: Request, sandbox: Sandbox) -> Response:
    return _follow(_find(await wire.read_json(request), sandbox))


async def list_all(request: Request, sandbox: Sandbox) -> Response:
    running = sandbox.commands.list_running()
    return answer(
        {"processes": [{"config": c.config, "pid": c.pid, "tag": c.tag} for c in running]}
    )


async def send_signal(request: Request, sandbox: Sandbox) -> Response:
    body = await wire.read_json(request)
    if (name := member(body, "signal", str)) not in _SIGNALS:
        raise unsupported(name)
    await sandbox.commands.send_signal(_find(body, sandbox), _SIGNALS[name])
    return answer({})


async def send_input(request: Request, sandbox: Sandbox) -> Response:
    body = await wire.read_json(request)
    data = base64.b64decode(member(member(body, "input", dict), "stdin", str, ""), validate=True)
    await sandbox.commands.feed(_find(body, sandbox), data)
    return answer({})


async def close_input(request: Request, sandbox: Sandbox) -> Response:
    await sandbox.commands.feed(_find(await wire.read_json(request), sandbox), None)
    return answer({})


ROUTES = [
    ("POST", "/process.Process/Start", start),
    ("POST", "/process.Process/Connect", connect),
    ("POST", "/process.Process/List", list_all),
    ("POST", "/process.Process/SendSignal", send_signal),
    ("POST", "/process.Process/SendInput", send_input),
    ("POST", "/process.Process/CloseStdin", close_input),
]
