"""Reads or writes a file for a client, with a cell's rights but outside the history."""

import base64
import codecs
import os
import re
import stat
from typing import BinaryIO

from ..protocol.encoding import Json

_IMAGE = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)


def serve(request: Json) -> Json:
    path = os.path.expanduser(request["path"])
    as_base64 = request.get("encoding") == "base64"
    if "content" in request:
        return {"status": "ok", "size": _write(path, request["content"], as_base64)}
    with _open(path, os.O_RDONLY) as file:
        return {"status": "ok"} | _read(file, request, as_base64)


def _open(path: str, flags: int) -> BinaryIO:
    # A pipe would block, and a device may have no end.
    fd = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    mode = os.fstat(fd).st_mode
    if not stat.S_ISREG(mode):
        os.close(fd)
        raise OSError(f"{path!r} is {'a folder' if stat.S_ISDIR(mode) else 'no regular file'}")
    return open(fd, "wb") if flags & os.O_WRONLY else open(fd, "rb")


def _write(path: str, content: str, as_base64: bool) -> int:
    try:
        digits = "".join(content.split()) if as_base64 else ""
        data = base64.b64decode(digits, validate=True) if as_base64 else content.encode()
    except ValueError as error:
        raise ValueError(
            f"the content is not {'base64' if as_base64 else 'text'}: {error}"
        ) from None
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with _open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as file:
        return file.write(data)


def _read(file: BinaryIO, request: Json, as_base64: bool) -> Json:
    size, offset = os.fstat(file.fileno()).st_size, request.get("offset", 0)
    if not as_base64 and not offset and _IMAGE.match(file.read(12)):
        if size > request["image_limit"]:
            raise ValueError(f"the image has {size} bytes, over {request['image_limit']}")
        file.seek(0)
        return {"image": base64.b64encode(file.read(size)).decode()}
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
