"""A sandbox's files. Paths count from its folder, whatever its cells have made the current one."""

import contextlib
import datetime
import email.parser
import email.utils
import os
import stat
from collections.abc import AsyncGenerator, Iterator

from starlette.requests import Request
from starlette.responses import Response

from redoubt.files import PIECE_SIZE, FileInfo
from redoubt.serve import wire
from redoubt.serve.sandboxes import HOME, Sandbox
from redoubt.serve.wire import Json, Refusal, answer, member

MAX_FILES = 10_000
_TYPES = {"folder": "FILE_TYPE_DIRECTORY", "link": "FILE_TYPE_SYMLINK"}
_BYTES = "application/octet-stream"


def locate(sandbox: Sandbox, path: str) -> str:
    """E2B's home is its working folder."""
    rest = path[2:] if path == "~" or path.startswith("~/") else path
    return os.path.join(sandbox.settings.folder, rest)


def _describe(info: FileInfo) -> Json:
    kind = {"folder": stat.S_IFDIR, "link": stat.S_IFLNK}.get(info.kind, stat.S_IFREG)
    date = datetime.datetime.fromtimestamp(info.modified, datetime.timezone.utc)
    return {
        "name": info.name,
        "type": _TYPES.get(info.kind, "FILE_TYPE_FILE"),
        "path": info.path,
        "size": str(info.size),
        "mode": info.mode,
        "permissions": stat.filemode(kind | info.mode),
        "owner": "user",
        "group": "user",
        "modifiedTime": date.isoformat().replace("+00:00", "Z"),
    } | ({"symlinkTarget": info.link} if info.link else {})


async def download(request: Request, sandbox: Sandbox) -> Response:
    path = locate(sandbox, member(dict(request.query_params), "path", str))
    pieces = sandbox.session.files.read_pieces(path)
    if len(first := await anext(pieces)) < PIECE_SIZE:
        return Response(first, media_type=_BYTES)

    async def stream() -> AsyncGenerator[bytes, None]:
        yield first
        async for piece in pieces:
            yield piece

    return wire.Stream(stream(), _BYTES)


def _split_form(kind: str, body: bytes) -> Iterator[tuple[str, bytes]]:
    """The name and the contents of each file."""
    parse = email.parser.HeaderParser().parsestr
    boundary = parse(f"Content-Type: {kind}").get_boundary("").encode("latin-1", "replace")
    _, *parts = (b"\r\n" + body).split(b"\r\n--" + boundary, MAX_FILES + 1)
    if not boundary or not parts or not parts.pop().startswith(b"--"):
        raise Refusal(400, f"the form is cut short, or has more than {MAX_FILES} files")
    for part in parts:
        head, _, contents = part.partition(b"\r\n\r\n")
        headers = parse(head.decode(errors="replace").lstrip())
        name = headers.get_param("filename", "", "content-disposition")
        yield email.utils.collapse_rfc2231_value(name).replace("%22", '"'), contents


async def upload(request: Request, sandbox: Sandbox) -> Response:
    body, kind = (
        await wire.read_body(request, wire.MAX_UPLOAD_SIZE),
        request.headers.get("content-type", ""),
    )
    given = request.query_params.get("path", "")
    files = list(_split_form(kind, body)) if kind.startswith("multipart/") else [(given, body)]
    if not all(given or name for name, _ in files):
        raise Refusal(400, "a file has no path")
    written = []
    for name, contents in files:
        path = locate(sandbox, given or name)
        await sandbox.session.files.write(path, contents)
        written.append(
            {"name": os.path.basename(path), "type": "file", "path": os.path.normpath(path)}
        )
    return answer(written)


async def _read_path(request: Request, sandbox: Sandbox) -> str:
    return locate(sandbox, member(await wire.read_json(request), "path", str, ""))


async def list_folder(request: Request, sandbox: Sandbox) -> Response:
    body = await wire.read_json(request)
    path = locate(sandbox, member(body, "path", str, ""))
    entries = await sandbox.session.files.list(path, member(body, "depth", int, 1))
    return answer({"entries": [_describe(each) for each in entries]})


async def describe(request: Request, sandbox: Sandbox) -> Response:
    path = await _read_path(request, sandbox)
    try:
        # With the slash, the link that stands for the folder shows as that.
        found = await sandbox.session.files.stat(f"{path}/" if path == HOME else path)
    except NotADirectoryError as error:
        raise Refusal(404, str(error)) from None
    return answer({"entry": _describe(found)})


async def make_folder(request: Request, sandbox: Sandbox) -> Response:
    made = await sandbox.session.files.make_folder(await _read_path(request, sandbox))
    return answer({"entry": _describe(made)})


async def move(request: Request, sandbox: Sandbox) -> Response:
    body = await wire.read_json(request)
    source, target = (
        locate(sandbox, member(body, name, str)) for name in ("source", "destination")
    )
    return answer({"entry": _describe(await sandbox.session.files.move(source, target))})


async def remove(request: Request, sandbox: Sandbox) -> Response:
    path = locate(sandbox, member(await wire.read_json(request), "path", str))
    with contextlib.suppress(FileNotFoundError):
        await sandbox.session.files.remove(path)
    return answer({})


ROUTES = [
    ("GET", "/files", download),
    ("POST", "/files", upload),
    ("POST", "/filesystem.Filesystem/ListDir", list_folder),
    ("POST", "/filesystem.Filesystem/Stat", describe),
    ("POST", "/filesystem.Filesystem/MakeDir", make_folder),
    ("POST", "/filesystem.Filesystem/Move", move),
    ("POST", "/filesystem.Filesystem/Remove", remove),
]
