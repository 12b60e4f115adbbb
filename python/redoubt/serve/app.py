"""Routes each request, once it has shown the server's key or its sandbox's token."""

import contextlib
import errno
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from redoubt.errors import RedoubtError
from redoubt.serve import code_routes, command_routes, file_routes, lifecycle_routes, wire
from redoubt.serve.sandboxes import Sandbox, Sandboxes, is_same
from redoubt.serve.wire import Refusal

Handler = Callable[[Request, Any], Awaitable[Response]]

_METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
_STATUSES: dict[type, int] = {
    FileNotFoundError: 404,
    ProcessLookupError: 404,
    FileExistsError: 409,
    PermissionError: 403,
}
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, RedoubtError):
        return Refusal(502 if "closed" in str(error) else 500, str(error))
    is_full = isinstance(error, OSError) and error.errno in _NO_SPACE
    return Refusal(507 if is_full else _STATUSES.get(type(error), 400), str(error))


async def _report_health(request: Request, sandbox: Sandbox) -> Response:
    return Response(status_code=204)


async def _refuse_unknown(request: Request, subject: object) -> Response:
    raise wire.unsupported(f"{request.method} {request.url.path}")


def make_app(sandboxes: Sandboxes, key: str) -> Starlette:
    def check_key(request: Request) -> Sandboxes:
        if not is_same(request.headers.get("x-api-key", ""), key):
            raise Refusal(401, "the API key is missing or wrong")
        return sandboxes

    def check_token(request: Request) -> Sandbox:
        headers = request.headers
        token = headers.get("x-access-token") or headers.get("e2b-traffic-access-token")
        sandbox = sandboxes.all.get(headers.get("e2b-sandbox-id", ""))
        if "signature" in request.query_params:
            raise wire.unsupported("signed URLs", 401)
        if not token or (sandbox and not is_same(token, sandbox.token)):
            raise Refusal(401, "the sandbox's token is missing or wrong")
        if sandbox and sandbox.is_paused and sandbox.settings.resumes_on_use:
            sandboxes.set_lifetime(sandbox, max(sandbox.lifetime, lifecycle_routes.LIFETIME))
        if not sandbox or sandbox.is_paused:
            raise Refusal(502, f"the sandbox {'is paused' if sandbox else 'was not found'}")
        return sandbox

    def check_either(request: Request) -> object:
        return (check_token if "e2b-sandbox-id" in request.headers else check_key)(request)

    def route(
        methods: list[str], path: str, handler: Handler, check: Callable[[Request], object]
    ) -> Route:
        async def serve(request: Request) -> Response:
            try:
                return await handler(request, check(request))
            except ClientDisconnect:
                return Response(status_code=400)
            except (Refusal, RedoubtError, OSError, TypeError, ValueError) as error:
                return wire.answer_refusal(request, _as_refusal(error))

        return Route(path, serve, methods=methods)

    @contextlib.asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        yield
        await sandboxes.close()

    inner = [*code_routes.ROUTES, *file_routes.ROUTES, *command_routes.ROUTES]
    routes = [
        *(
            route([method], version + path, handler, check_key)
            for method, path, handler in lifecycle_routes.ROUTES
            for version in ("", "/v2")
        ),
        *(route([method], path, handler, check_token) for method, path, handler in inner),
        route(["GET"], "/health", _report_health, check_token),
        route(_METHODS, "/{rest:path}", _refuse_unknown, check_either),
    ]
    return Starlette(routes=routes, lifespan=lifespan)
