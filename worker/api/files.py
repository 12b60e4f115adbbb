"""Works on files for a client, with a cell's rights but outside the history."""

import base64
import codecs
import os
import re
import shutil
import stat
from typing import BinaryIO

import redoubt_transfer as transfer

from ..output import images
from ..protocol.encoding import Json

_IMAGE = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_MAX_IMAGE_FILE_SIZE = 64 << 20
_MAX_ENTRIES = 100_000


def serve(request: Json) -> Json:
    path = os.path.expanduser(request["path"])
    action = request.get("action", "write" if "content" in request else "read")
    if action not in _ACTIONS:
        raise ValueError(f"the action has to be one of {', '.join(_ACTIONS)}")
    has_changed = action not in ("read", "stat", "list") and not path.startswith(transfer.FOLDER)
    return {"status": "ok", "changed": has_changed} | _ACTIONS[action](path, request)


def _describe(path: str) -> Json:
    status = os.lstat(path)
    return {
        "path": os.path.abspath(path),
        "mode": status.st_mode,
        "size": status.st_size,
        "modified": status.st_mtime,
        "link": os.readlink(path) if stat.S_ISLNK(status.st_mode) else None,
    }


def _stat(path: str, request: Json) -> Json:
    return {"entry": _describe(path)}


def _list(path: str, request: Json) -> Json:
    entries: list[Json] = []

    def add(folder: str, depth: int) -> None:
        for name in sorted(os.listdir(folder)):
            try:
                entries.append(entry := _describe(os.path.join(folder, name)))
            except FileNotFoundError:  # it has just been removed
                continue
            if len(entries) > _MAX_ENTRIES:
                raise ValueError(f"{path!r} has more than {_MAX_ENTRIES} entries")
            if depth > 1 and stat.S_ISDIR(entry["mode"]):
                add(entry["path"], depth - 1)

    add(path, request.get("depth", 1))
    return {"entries": entries}


def _make_folder(path: str, request: Json) -> Json:
    os.makedirs(path)
    return _stat(path, request)


def _move(path: str, request: Json) -> Json:
    target = os.path.expanduser(request["target"])
    os.lstat(path)
    os.makedirs(os.path.dirname(target) or ".", exist_ok=True)
    # shutil would move it into a folder of that name.
    (os.rename if os.path.isdir(target) else shutil.move)(path, target)
    return _stat(target, request)


def _remove(path: str, request: Json) -> Json:
    (shutil.rmtree if stat.S_ISDIR(os.lstat(path).st_mode) else os.remove)(path)
    return {}


def _open(path: str, flags: int) -> BinaryIO:
    # A pipe would block, and a device may have no end.
    fd = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    mode = os.fstat(fd).st_mode
    if not stat.S_ISREG(mode):
        os.close(fd)
        if stat.S_ISDIR(mode):
            raise IsADirectoryError(f"{path!r} is a folder")
        raise OSError(f"{path!r} is no regular file")
    return open(fd, "wb") if flags & os.O_WRONLY else open(fd, "rb")


def _write(path: str, request: Json) -> Json:
    content, as_base64 = request["content"], request.get("encoding") == "base64"
    try:
        digits = "".join(content.split()) if as_base64 else ""
        data = base64.b64decode(digits, validate=True) if as_base64 else content.encode()
    except ValueError as error:
        raise ValueError(
            f"the content is not {'base64' if as_base64 else 'text'}: {error}"
        ) from None
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    way = os.O_APPEND if request.get("append") else os.O_CREAT | os.O_TRUNC
    with _open(path, os.O_WRONLY | way) as file:
        return {"size": file.write(data), "path": os.path.abspath(path)}


def _read(path: str, request: Json) -> Json:
    with _open(path, os.O_RDONLY) as file:
        return _read_from(file, request, request.get("encoding") == "base64")


def _read_from(file: BinaryIO, request: Json, as_base64: bool) -> Json:
    size, offset = os.fstat(file.fileno()).st_size, request.get("offset", 0)
    if not as_base64 and not offset and _IMAGE.match(file.read(12)):
        file.seek(0)
        image = file.read(size) if size <= _MAX_IMAGE_FILE_SIZE else b""
        image = images.fit(image, request["image_limit"], request.get("image_side")) or image
        if not 0 < len(image) <= request["image_limit"]:
            raise ValueError(f"the image has {size} bytes, over {request['image_limit']}")
        return {"image": base64.b64encode(image).decode()}
    file.seek(offset)
    data = file.read(request["limit"])
    if as_base64:
        return {"content": base64.b64encode(data).decode(), "size": size, "end": file.tell()}
    try:
        # A character that the limit cuts is left for the next read.
        text, used = codecs.utf_8_decode(data, "strict", not file.read(1))
    except UnicodeDecodeError as error:
        raise ValueError(
            f"byte {offset + error.start} of {size} is not UTF-8; read it with encoding base64"
        ) from None
    return {"content": text, "size": size, "end": offset + used}


_ACTIONS = {
    "read": _read,
    "write": _write,
    "stat": _stat,
    "list": _list,
    "make_folder": _make_folder,
    "move": _move,
    "remove": _remove,
}
