"""Takes values into and out of a session, as files in its folder of saved values.

On this machine they are written in place, and come back through a pipe there. Cells can write that
folder, so no link in it is followed. Elsewhere they pass through the kernel.
"""

import asyncio
import base64
import contextlib
import fcntl
import os
import stat
import tempfile
import uuid
from collections.abc import AsyncIterator, Iterator
from typing import Any

from redoubt import tools, transfer
from redoubt.errors import RedoubtError
from redoubt.files import AsyncFiles, check_reply
from redoubt.request_runner import RequestRunner

# Such a value is part of its cell's code. A larger one stays among the saved values.
MAX_INLINE_SIZE = 1 << 16
PIPE_SIZE = 1 << 20


def _check_name(name: str) -> None:
    if not tools.is_name(name):
        raise ValueError(f"this takes the name of a variable, not {name!r}")


@contextlib.asynccontextmanager
async def _reserve(runner: RequestRunner, keeps: bool) -> AsyncIterator[tuple[str, str | None]]:
    """Yields the name of a file, and its path on this machine if it has one."""
    folder, name = (await runner.insist("transfer"))["folder"], f"value-{uuid.uuid4().hex}"
    local = os.path.join(folder, name) if folder and not runner.node else None
    try:
        yield name, local
    except Exception:
        keeps = False
        raise
    finally:
        with contextlib.suppress(OSError, RedoubtError):
            if local and not keeps:
                os.remove(local)
            elif not keeps:
                await AsyncFiles(runner).remove(f"{transfer.FOLDER}/{name}")


def _write_in_place(value: object, form: str, path: str) -> None:
    with open(path, "xb") as file:
        transfer.write(value, form, file)
        os.fchmod(file.fileno(), 0o444)  # under root, the sandbox is another user


@contextlib.contextmanager
def _receive_by_pipe(path: str, fd: int) -> Iterator[None]:
    """Copies to `fd` what is written to `path` meanwhile, so the limits on disk do not apply."""
    loop = asyncio.get_running_loop()
    os.mkfifo(path)
    with open(os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", 0) as pipe:
        if not stat.S_ISFIFO(os.fstat(pipe.fileno()).st_mode):
            raise RedoubtError("the sandbox has replaced the pipe for its value")
        os.fchmod(pipe.fileno(), 0o622)  # under root, the sandbox is another user
        with contextlib.suppress(PermissionError):  # the user has too many large pipes
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_SIZE)

        def drain() -> None:
            with contextlib.suppress(BlockingIOError):
                if os.fstat(fd).st_size > transfer.MAX_VALUE_SIZE:
                    pipe.read(PIPE_SIZE)
                else:
                    os.splice(pipe.fileno(), fd, PIPE_SIZE)

        loop.add_reader(pipe, drain)
        try:
            yield
            drain()
        finally:
            loop.remove_reader(pipe)


def _read(form: str, fd: int) -> Any:
    try:
        return transfer.read(form, f"/proc/self/fd/{fd}", may_map=True)
    except ImportError:
        raise
    except Exception as error:
        raise RedoubtError(f"the sandbox has sent a value that cannot be read: {error}") from None


async def _bind(runner: RequestRunner, name: str, form: str, text: str) -> None:
    code = f"{name} = _redoubt_receive({form!r}, {text!r})"
    result = await runner.execute({"code": code, "store_history": True}, {}, keeps_news=True)
    if result.error:
        raise RedoubtError(f"cannot set {name}: {result.error}")


async def put(runner: RequestRunner, name: str, value: object) -> None:
    _check_name(name)
    form = transfer.find_form(value)
    if form == "json" or (isinstance(value, bytes | bytearray) and len(value) < MAX_INLINE_SIZE):
        text = transfer.encode_json(value)
        if len(text) <= MAX_INLINE_SIZE:
            return await _bind(runner, name, "inline", text)
    async with _reserve(runner, keeps=True) as (file_name, local):
        if local:
            await asyncio.to_thread(_write_in_place, value, form, local)
        else:
            with tempfile.TemporaryFile() as file:
                await asyncio.to_thread(transfer.write, value, form, file)
                file.seek(0)
                await AsyncFiles(runner).write(f"{transfer.FOLDER}/{file_name}", file.read())
        await _bind(runner, name, form, file_name)


async def take(runner: RequestRunner, name: str) -> Any:
    _check_name(name)
    async with _reserve(runner, keeps=False) as (file_name, local):
        request = {"name": name, "file": file_name}
        with tempfile.TemporaryFile(buffering=0) as file:
            with _receive_by_pipe(local, file.fileno()) if local else contextlib.nullcontext():
                reply = check_reply(await runner.ask("redoubt_value_request", request))
            if "content" in reply:
                file.write(base64.b64decode(reply["content"]))
            elif not local:
                async for piece in AsyncFiles(runner).read_pieces(f"{transfer.FOLDER}/{file_name}"):
                    file.write(piece)
                    transfer.check_size(file.tell())
            transfer.check_size(file.tell())
            return await asyncio.to_thread(_read, str(reply.get("form")), file.fileno())
