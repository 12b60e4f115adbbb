"""Takes the kernel's requests from one asyncio loop, which keeps running between cells."""

import asyncio
import contextlib
import contextvars
import functools
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from . import background, cells, channel, comms, errors, files, forks, parents, streams
from .compiler import cell_file_name
from .encoding import Json, decode_json, encode_json, encode_text
from .interrupts import Interrupts
from .names import Names
from .prompts import Prompts

_COMM_MESSAGES = ("comm_open", "comm_msg", "comm_close")


@dataclass
class Request:
    id: int
    order: Json
    arguments: list[memoryview]
    began: float = field(default_factory=time.monotonic)

    def message(self) -> Json:
        header, parent, metadata, content = map(decode_json, self.arguments[:4])
        return {
            "header": header,
            "msg_id": header.get("msg_id"),
            "msg_type": header["msg_type"],
            "parent_header": parent,
            "metadata": metadata,
            "content": content,
            "buffers": self.arguments[4:],
        }


class Server:
    def __init__(self, shell: Any, loop: asyncio.AbstractEventLoop, prompts: Prompts) -> None:
        self._shell = shell
        self._loop = loop
        self._prompts = prompts
        self._interrupts = Interrupts(loop, shell.progress.note_interrupt)
        self._names = Names(shell)
        # One context for all cells: numpy and decimal keep their settings in it.
        self._context = contextvars.copy_context()
        self._cell_running = False
        self._task: asyncio.Task[None] | None = None
        self._folder = os.getcwd()
        self._open_files: files.OpenFiles | None = None
        self._finished = False

    def run(self) -> None:
        self._interrupts.install()
        self._loop.add_reader(channel.REQUESTS_FD, self._receive)
        channel.send(channel.READY, 0, encode_json(self._shell.kernel.info()))
        while not self._finished:
            # asyncio lets these two out of a task, which ends only that task.
            with contextlib.suppress(KeyboardInterrupt, SystemExit):
                self._loop.run_forever()
            if channel.in_forked_child():
                forks.end_child()

    def _receive(self) -> None:
        if channel.in_forked_child():
            return
        try:
            number, (order, *arguments) = channel.receive()
        except EOFError:
            self._loop.remove_reader(channel.REQUESTS_FD)
            self._finished = True
            self._loop.stop()
            return
        request = Request(number, decode_json(order), arguments)
        context = self._context.copy() if self._cell_running else self._context
        self._loop.call_soon(self._serve, request, context=context)

    def _serve(self, request: Request) -> None:
        verb = request.order["do"]
        if not self._cell_running:
            self._interrupts.install()
            self._interrupts.forget_echo()
        try:
            if verb in ("execute_request", "replay"):
                self._start_cell(request)
            elif verb in _COMM_MESSAGES:
                self._serve_comm(request)
            elif verb in ("detach", "verify"):
                self._finish_replay(request)
            else:
                self._done(request, self._interruptibly(request, lambda: self._look_up(request)))
        except BaseException as error:
            self._cell_running = self._cell_running and verb in _COMM_MESSAGES
            self._done(request, _failure(request, error))

    def _interruptibly(
        self, request: Request, work: Callable[[], Json], file_name: str = ""
    ) -> Json:
        def begin() -> Json:
            channel.send(channel.STARTED, request.id, encode_text(file_name))
            return work()

        return self._interrupts.call(begin)

    def _done(self, request: Request, reply: Json, names: bytes = b"") -> None:
        if channel.in_forked_child():
            forks.end_child()
        streams.flush()
        try:
            self._send_done(request, reply, names)
        except Exception as error:  # a reply that is too large, or no JSON
            self._send_done(request, _failure(request, error), names)

    def _send_done(self, request: Request, reply: Json, names: bytes) -> None:
        summary = {
            "failed": reply.get("status") == "error",
            "exit": bool(self._shell.exit_now),
            "undisturbed": self._shell.progress.undisturbed or 0,
            "background": background.count(self._loop) if request.order["do"] == "replay" else 0,
            "count": min(max(self._shell.execution_count, 1), 1 << 30),
        }
        parts = encode_json(summary), encode_json(reply), names
        channel.send(channel.DONE, request.id, channel.join_parts(parts))

    def _changed_names(self, request: Request) -> bytes:
        return self._names.changes(time.monotonic() - request.began)

    def _look_up(self, request: Request) -> Json:
        kernel, content = self._shell.kernel, request.message()["content"]
        verb = request.order["do"]
        if verb == "history_request":
            return dict(kernel.do_history(**content))
        code = content.get("code")
        if not isinstance(code, str):
            raise TypeError('"code" is missing or not a string')
        if verb == "is_complete_request":
            return dict(kernel.do_is_complete(code))
        if verb == "complete_request":
            return dict(kernel.do_complete(code, content.get("cursor_pos")))
        detail = content.get("detail_level", 0), content.get("omit_sections", ())
        return dict(kernel.do_inspect(code, content.get("cursor_pos"), *detail))

    def _serve_comm(self, request: Request) -> None:
        def dispatch() -> Json:
            comms.manager.dispatch(request.order["do"], message)
            return {}

        message, newest = request.message(), parents.newest()
        token = parents.enter(request.id, message)
        try:
            self._interruptibly(request, dispatch)
        finally:
            parents.pinned.reset(token)
            parents.set_newest(newest)
        # Beside a cell, the namespace is half way through what may yet be a fatal one.
        self._done(request, {}, b"" if self._cell_running else self._changed_names(request))

    def _finish_replay(self, request: Request) -> None:
        if request.order["do"] == "detach":
            ended = background.outwait()
            self._open_files = files.OpenFiles()
            self._done(request, {"ended": ended})
            return
        if self._open_files:
            self._open_files.reopen(self._folder)
        self._done(
            request, {}, self._names.everything({str(part, "utf-8") for part in request.arguments})
        )

    def _read_cell(self, request: Request) -> cells.Cell:
        if request.order["do"] == "replay":
            files.reenter_folder()
            # An Output widget that is entered with no parent loses count of its nesting.
            parents.enter(0, {"header": {"msg_id": "replay", "msg_type": "execute_request"}})
            return cells.Cell(decode_json(request.arguments[0]), request.order)
        message = request.message()
        parents.enter(request.id, message)
        content = message["content"]
        expressions = content.get("user_expressions")
        expressions = expressions if isinstance(expressions, dict) else {}
        return cells.Cell(content["code"], request.order, message["metadata"], expressions)

    def _start_cell(self, request: Request) -> None:
        cell = self._read_cell(request)
        cells.prepare(self._shell, cell)
        self._prompts.allowed = request.order["allow_stdin"]
        self._cell_running = True
        source = cells.transform_if_async(self._shell, cell)
        if source is not None:
            self._task = self._loop.create_task(self._run_async_cell(request, cell, source))
            return
        try:
            work = functools.partial(cells.run, self._shell, cell)
            reply = self._interruptibly(request, work, cell_file_name(cell.code))
        except BaseException:
            reply = cells.reply_to_escaped_error(self._shell, cell)
        self._end_cell(request, reply)

    async def _run_async_cell(self, request: Request, cell: cells.Cell, source: str) -> None:
        async def begin() -> Json:
            channel.send(channel.STARTED, request.id, encode_text(cell_file_name(cell.code)))
            return await cells.run_async(self._shell, cell, source)

        announce_once = functools.cache(lambda: channel.send(channel.AWAITING, request.id))
        try:
            reply = await self._interrupts.drive(begin(), announce_once)
        except BaseException:
            reply = cells.reply_to_escaped_error(self._shell, cell)
        self._context = contextvars.copy_context()  # a task works on a copy
        self._end_cell(request, reply)

    def _end_cell(self, request: Request, reply: Json) -> None:
        self._cell_running = self._prompts.allowed = False
        replayed = request.order["do"] == "replay"
        files.flush_appends(list(self._shell.user_ns.values()))
        self._done(request, reply, b"" if replayed else self._changed_names(request))


def _failure(request: Request, error: BaseException) -> Json:
    count = {"execution_count": request.order["count"]} if "count" in request.order else {}
    return {"status": "error", **errors.describe(error), **count}
