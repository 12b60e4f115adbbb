"""The calls that take the server's key: to make, list, pause, fork and kill sandboxes."""

import datetime
import time
import urllib.parse

from starlette.requests import Request
from starlette.responses import Response

from redoubt.policy import values_of
from redoubt.serve import wire
from redoubt.serve.sandboxes import Sandbox, Sandboxes, Settings
from redoubt.serve.wire import Json, Refusal, answer, member, unsupported

LIFETIME, MAX_LIFETIME = 300, 24 * 3600
MAX_FORKS = 20
PAGE_SIZE = 100
MAX_METADATA_SIZE = 1 << 16
_TEMPLATES = ("base", "code-interpreter-v1")


def _find(request: Request, sandboxes: Sandboxes) -> Sandbox:
    if not (found := sandboxes.all.get(identity := request.path_params["id"])):
        raise Refusal(404, f"there is no sandbox {identity}")
    return found


def _read_lifetime(body: Json) -> int:
    if not 0 <= (seconds := member(body, "timeout", int, LIFETIME)) <= MAX_LIFETIME:
        raise Refusal(400, f'"timeout" has to be from 0 to {MAX_LIFETIME} seconds')
    return seconds


def _check_memory(body: Json, name: str) -> None:
    if not member(body, name, bool, True):
        raise unsupported("keeping a sandbox's files without its memory")


def _read_settings(body: Json, sandboxes: Sandboxes) -> Settings:
    template = member(body, "templateID", str, _TEMPLATES[0])
    if template not in _TEMPLATES:
        raise unsupported(f"templates such as {template!r}; its --python has the packages")
    for name in ("mcp", "iam", "volumeMounts"):
        if body.get(name):
            raise unsupported(f'"{name}"')
    rules = [name for name, value in member(body, "network", dict, {}).items() if value]
    has_network = values_of("allow-host", sandboxes.plan.options.flags)
    if rules or (has_network and not member(body, "allow_internet_access", bool, True)):
        raise unsupported('"network" and "allowInternetAccess"; its --allow-host holds for all')
    _check_memory(body, "autoPauseMemory")
    metadata = wire.read_strings(body, "metadata")
    if len(wire.encode(metadata)) > MAX_METADATA_SIZE:
        raise Refusal(413, f'"metadata" is over the limit of {MAX_METADATA_SIZE >> 10} KiB')
    return Settings(
        template,
        metadata,
        wire.read_variables(body, "envVars"),
        member(body, "autoPause", bool, False),
        member(member(body, "autoResume", dict, {}), "enabled", bool, False),
    )


async def _kill_if_unclaimed(request: Request, sandboxes: Sandboxes, made: list[Sandbox]) -> None:
    if await request.is_disconnected():
        for sandbox in made:
            await sandboxes.kill(sandbox)


async def create(request: Request, sandboxes: Sandboxes) -> Response:
    body = await wire.read_json(request)
    sandbox = await sandboxes.create(_read_settings(body, sandboxes), _read_lifetime(body))
    await _kill_if_unclaimed(request, sandboxes, [sandbox])
    return answer(sandbox.describe_access(), 201)


async def fork(request: Request, sandboxes: Sandboxes) -> Response:
    body, parent = await wire.read_json(request), _find(request, sandboxes)
    if not 1 <= (count := member(body, "count", int, 1)) <= MAX_FORKS:
        raise Refusal(400, f'"count" has to be from 1 to {MAX_FORKS}')
    if parent.is_paused:
        raise Refusal(409, "the sandbox is paused; connect to it first")
    async with parent.executing:
        forks = await sandboxes.fork(parent, count, _read_lifetime(body))
    await _kill_if_unclaimed(request, sandboxes, forks)
    return answer([{"sandbox": each.describe_access()} for each in forks], 201)


async def list_all(request: Request, sandboxes: Sandboxes) -> Response:
    """The token of a page is when the last sandbox before it was started."""
    query = request.query_params
    # Clients quote each key and value once more.
    pairs = urllib.parse.parse_qsl(query.get("metadata", ""), keep_blank_values=True)
    wanted = {tuple(map(urllib.parse.unquote, pair)) for pair in pairs}
    states = ",".join(query.getlist("state")) or "running,paused"
    sign = 1 if query.get("order") == "asc" else -1
    try:
        size = max(int(query.get("limit", PAGE_SIZE)), 1)
        after = float(query.get("nextToken", "-inf"))
        date = query.get("startedAfter", "1970-01-01T00:00:00Z").replace("Z", "+00:00")
        since = datetime.datetime.fromisoformat(date).timestamp()
    except ValueError as error:
        raise Refusal(400, f"the query cannot be read: {error}") from None
    found = [
        each
        for each in sorted(sandboxes.all.values(), key=lambda each: sign * each.started)
        if wanted <= each.settings.metadata.items()
        and ("paused" if each.is_paused else "running") in states
        and query.get("template") in (None, each.settings.template)
        and each.started >= since
        and sign * each.started > after
    ]
    more = {"x-next-token": repr(sign * found[size - 1].started)} if len(found) > size else None
    return answer([sandboxes.describe(each) for each in found[:size]], headers=more)


async def describe(request: Request, sandboxes: Sandboxes) -> Response:
    sandbox = _find(request, sandboxes)
    return answer(sandboxes.describe(sandbox) | sandbox.describe_access())


async def connect(request: Request, sandboxes: Sandboxes) -> Response:
    body, sandbox = await wire.read_json(request), _find(request, sandboxes)
    _check_memory(body, "memory")
    seconds, was_paused = _read_lifetime(body), sandbox.is_paused
    if was_paused or time.time() + seconds > sandbox.ends:
        sandboxes.set_lifetime(sandbox, seconds)
    return answer(sandbox.describe_access(), 201 if was_paused else 200)


async def set_timeout(request: Request, sandboxes: Sandboxes) -> Response:
    body, sandbox = await wire.read_json(request), _find(request, sandboxes)
    if sandbox.is_paused:
        raise Refusal(409, "the sandbox is paused; connect to it first")
    sandboxes.set_lifetime(sandbox, _read_lifetime(body))
    return Response(status_code=204)


async def pause(request: Request, sandboxes: Sandboxes) -> Response:
    body, sandbox = await wire.read_json(request), _find(request, sandboxes)
    _check_memory(body, "memory")
    if sandbox.is_paused:
        raise Refusal(409, "the sandbox is paused already")
    await sandboxes.pause(sandbox)
    return Response(status_code=204)


async def kill(request: Request, sandboxes: Sandboxes) -> Response:
    await sandboxes.kill(_find(request, sandboxes))
    return Response(status_code=204)


ROUTES = [
    ("POST", "/sandboxes", create),
    ("GET", "/sandboxes", list_all),
    ("GET", "/sandboxes/{id}", describe),
    ("DELETE", "/sandboxes/{id}", kill),
    ("POST", "/sandboxes/{id}/connect", connect),
    ("POST", "/sandboxes/{id}/timeout", set_timeout),
    ("POST", "/sandboxes/{id}/pause", pause),
    ("POST", "/sandboxes/{id}/fork", fork),
]
