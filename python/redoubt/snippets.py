"""Runs the snippets of a map on this machine; kernel/mapping/mapper.h has the protocol."""

import asyncio
import contextlib
import itertools
import json
import socket
import struct
import warnings
from collections.abc import AsyncIterator
from typing import Any

from redoubt.errors import starting
from redoubt.launching import LaunchOptions
from redoubt.outputs import Outputs, read_result
from redoubt.program import Child
from redoubt.results import CellError, Result

_HEADER = struct.Struct("<3I")
MAX_CODE_SIZE = 64 << 20


class Mapper:
    def __init__(self, child: Child, writer: asyncio.StreamWriter) -> None:
        self._child, self._writer = child, writer
        self._numbers = itertools.count()
        self._running: dict[int, tuple[Outputs, asyncio.Future[Result]]] = {}
        self._ending: CellError | None = None

    async def run(self, code: str) -> Result:
        payload, number = json.dumps(code, ensure_ascii=False).encode(), next(self._numbers)
        if len(payload) > MAX_CODE_SIZE:
            message = f"the snippet is over the limit of {MAX_CODE_SIZE >> 20} MiB"
            return Result(error=CellError.of("BadRequest", message))
        if self._ending:
            return Result(error=self._ending)
        self._running[number] = Outputs(), (result := asyncio.get_running_loop().create_future())
        self._writer.write(_HEADER.pack(len(payload), 0, number) + payload)
        return await asyncio.shield(result)

    def _take(self, number: int, payload: bytes) -> None:
        outputs, result = self._running[number]
        message: list[Any]
        try:
            message = json.loads(payload)
        except (ValueError, RecursionError):  # nested too deeply, or an integer too long
            outputs.note("An output is left out, since Python cannot read its JSON.")
            message = ["reply", {}, {}] if payload.startswith(b'["reply"') else ["", {}]
        kind, content, *details = message
        if kind == "reply":
            result.set_result(read_result({"execution_count": 1} | content, details[0], outputs))
        elif kind == "failure":
            result.set_result(Result(error=CellError.of("StartError", content)))
        else:
            outputs.add(kind, content, len(payload))
        if result.done():
            del self._running[number]

    async def read(self, reader: asyncio.StreamReader) -> None:
        has_answered = False
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                size, _, number = _HEADER.unpack(await reader.readexactly(_HEADER.size))
                self._take(number, await reader.readexactly(size))
                has_answered = True
        ending = await asyncio.wrap_future(self._child.ended)
        self._ending = (
            CellError.of("KernelDied", f"the program that runs the map has ended: {ending.cause}")
            if has_answered or ending.status < 0
            else CellError.of("StartError", ending.cause)
        )
        for outputs, result in self._running.values():
            result.set_result(Result(outputs.finish(), self._ending))


@contextlib.asynccontextmanager
async def open_mapper(options: LaunchOptions, with_template: bool) -> AsyncIterator[Mapper]:
    """At its end, no process and no file of a snippet is left."""
    with starting():
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(ours)
            child = options.start("map", *["--template"][:with_template], given=theirs)
            reader, writer = await asyncio.open_unix_connection(sock=ours)
            on_failure.pop_all()
    mapper = Mapper(child, writer)
    reading = asyncio.create_task(mapper.read(reader))
    try:
        yield mapper
    finally:
        reading.cancel()
        writer.transport.abort()
        ending = await asyncio.wrap_future(child.ended)
    if ending.log and not ending.status:
        warnings.warn("\n".join(dict.fromkeys(ending.log.splitlines())), RuntimeWarning, 1)
