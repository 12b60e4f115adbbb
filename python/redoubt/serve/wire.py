"""Bodies, streams and errors: as plain JSON, and in the Connect protocol with JSON."""

import asyncio
import contextlib
import json
import zlib
from collections.abc import AsyncGenerator, Callable
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

T = TypeVar("T")
Json = dict[str, Any]

MAX_JSON_SIZE = 4 << 20
MAX_UPLOAD_SIZE = 64 << 20
CONNECT_STREAM = "application/connect+json"

_COMPRESSED, _END_OF_STREAM = 1, 2
_CONNECT_CODES = {
    400: "invalid_argument",
    401: "unauthenticated",
    403: "permission_denied",
    404: "not_found",
    409: "already_exists",
    413: "invalid_argument",
    501: "unimplemented",
    502: "unavailable",
    504: "deadline_exceeded",
}


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status, self.message = status, message

    def for_connect(self) -> Json:
        return {"code": _CONNECT_CODES.get(self.status, "internal"), "message": self.message}


def unsupported(what: str, status: int = 501) -> Refusal:
    return Refusal(status, f"redoubt serve does not support {what}")


def encode(value: object) -> bytes:
    """In ASCII, since clients decode each piece of a stream by itself."""
    return json.dumps(value, separators=(",", ":")).encode()


def answer(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(encode(value), status, headers, "application/json")


def envelope(message: Json, flags: int = 0) -> bytes:
    data = encode(message)
    return bytes([flags]) + len(data).to_bytes(4, "big") + data


def end_of_stream(refusal: Refusal | None = None) -> bytes:
    return envelope({"error": refusal.for_connect()} if refusal else {}, _END_OF_STREAM)


def answer_refusal(request: Request, refusal: Refusal) -> Response:
    if request.headers.get("content-type", "").startswith(CONNECT_STREAM):
        return Response(end_of_stream(refusal), media_type=CONNECT_STREAM)
    if request.url.path.startswith(("/process.", "/filesystem.")):
        return answer(refusal.for_connect(), refusal.status)
    return answer({"code": refusal.status, "message": refusal.message}, refusal.status)


async def read_body(request: Request, limit: int) -> bytes:
    too_large = Refusal(413, f"the request's body is over the limit of {limit >> 20} MiB")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > limit:
            raise too_large
    coding = request.headers.get("content-encoding", "identity")
    if coding == "identity":
        return bytes(body)
    if coding != "gzip":
        raise unsupported(f"the encoding {coding}")
    with contextlib.suppress(zlib.error):
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)
        if len(data := unpacker.decompress(body, limit + 1)) > limit:
            raise too_large
        if unpacker.eof and not unpacker.unused_data:
            return data
    raise Refusal(400, "the body is not one whole gzip stream")


async def read_json(request: Request) -> Json:
    kind = request.headers.get("content-type", "")
    if "proto" in kind or "grpc" in kind:
        raise unsupported(f"{kind}, only JSON")
    body = await read_body(request, MAX_JSON_SIZE)
    if kind.startswith(CONNECT_STREAM):
        if body[:1] == bytes([_COMPRESSED]):
            raise unsupported("compressed messages")
        body = body[5:]
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(body or b"{}"), dict | None):
            return found or {}
    raise Refusal(400, "the body is not a JSON object")


def member(body: Json, name: str, kind: type[T], default: T | None = None) -> T:
    """Without a default, it is required."""
    value = default if body.get(name) is None else body[name]
    if type(value) is not kind:
        names: dict[type, str] = {str: "a string", int: "a whole number", bool: "true or false"}
        raise Refusal(400, f'"{name}" has to be {names.get(kind, f"a JSON {kind.__name__}")}')
    return value


def read_strings(body: Json, name: str) -> dict[str, str]:
    found = member(body, name, dict, {})
    if not all(isinstance(value, str) for value in found.values()):
        raise Refusal(400, f'the values of "{name}" have to be strings')
    return found


def read_variables(body: Json, name: str) -> dict[str, str]:
    found = read_strings(body, name)
    for key, value in found.items():
        if not key or "=" in key or "\0" in key + value:
            raise Refusal(400, f"no environment can have the variable {key!r}")
    return found


class Stream(StreamingResponse):
    """Closes its source as soon as the client has gone, also while that has nothing to send."""

    def __init__(
        self,
        source: AsyncGenerator[bytes, None],
        kind: str,
        on_end: Callable[[], object] | None = None,
    ) -> None:
        super().__init__(source, media_type=kind)
        self._source, self._on_end = source, on_end

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        sending = asyncio.create_task(self.stream_response(send))
        listening = asyncio.create_task(self.listen_for_disconnect(receive))
        try:
            await asyncio.wait([sending, listening], return_when=asyncio.FIRST_COMPLETED)
        finally:
            listening.cancel()
            sending.cancel()
            if self._on_end:
                self._on_end()
            await asyncio.wait([sending])
            await self._source.aclose()
        if not sending.cancelled():
            sending.result()
