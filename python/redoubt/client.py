"""The conversation with one kernel process. No wait here outlasts that process."""

import asyncio
import contextlib
import weakref
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import zmq
import zmq.asyncio

from redoubt.executors import Kernel
from redoubt.launching import open_client
from redoubt.listener import Listener
from redoubt.outputs import Outputs

SHUTDOWN_SECONDS = 5
# It then deletes its files, which takes a while if many kernels end at once.
TIDYING_SECONDS = 25
# A kernel ends as soon as it has answered a pause, which can be known before that answer is read.
LAST_MESSAGE_SECONDS = 2
# Messages that wait on this side. The kernel bounds the rest in bytes.
BACKLOG = 16


class Gone(Exception):
    """The kernel has ended."""


@dataclass(frozen=True)
class Message:
    kind: str = ""
    parent: str = ""
    content: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    size: int = 0
    header: dict[str, Any] = field(default_factory=dict)


def _close_sockets(context: zmq.asyncio.Context, sockets: list[Any]) -> None:
    for socket in sockets:
        socket.close(linger=0)
    context.term()


class Client:
    def __init__(self, kernel: Kernel, has_tools: bool = False) -> None:
        self.kernel = kernel
        self._context = zmq.asyncio.Context()
        self._context.setsockopt(zmq.RCVHWM, BACKLOG)
        client = open_client(kernel.started.connection, self._context)
        self._signer = client.session
        # The collector could take the context before its sockets, and wait for them for ever.
        sockets: list[Any] = []
        self._close_sockets = weakref.finalize(self, _close_sockets, self._context, sockets)
        self._close_sockets.atexit = False  # type: ignore[misc]
        # The kernel finds the one for input by the identity of the one for requests.
        for connect in (client.connect_shell, client.connect_control):
            sockets.append(connect(identity=self._signer.bsession))
        sockets.append(client.connect_iopub())
        if has_tools:
            sockets.append(client.connect_stdin(identity=self._signer.bsession))
        self._shell, self._control, self._iopub, *self._inputs = sockets
        self._ended = asyncio.wrap_future(kernel.ended)
        self._controlling = asyncio.Lock()
        self._subscribed = False

    async def is_alive(self) -> bool:
        """Asks, since a node's death takes a while to be known, and no cell is sent twice."""
        try:
            await self._command("kernel_info_request")
            if not self._subscribed:
                await self._receive(self._iopub)  # its welcome
                self._subscribed = True
        except Gone:
            return False
        return True

    async def interrupt(self) -> None:
        with contextlib.suppress(Gone):
            await self._command("interrupt_request")

    async def ask(
        self,
        kind: str,
        content: dict[str, Any],
        metadata: dict[str, Any],
        outputs: Outputs,
        listener: Listener | None = None,
    ) -> Message:
        """One at a time. Returns the reply once the kernel is idle, or raises Gone."""
        request = self._send(self._shell, kind, content, metadata)
        reply, idle = None, False
        sockets, ends = (self._iopub, self._shell, *self._inputs), kind == "redoubt_pause_request"
        while reply is None or not idle:
            socket, message = await self._receive(*sockets, past_end=ends)
            if socket is self._shell:
                reply = message
            elif socket is not self._iopub:
                if listener and message.parent == request:
                    listener.serve(message.content.get("redoubt"), partial(self._answer, message))
            elif not message.kind:
                outputs.note("An output is left out, since Python cannot read its JSON.")
            elif message.kind == "status" and message.parent == request:
                idle = message.content["execution_state"] == "idle"
            elif (added := outputs.add(message.kind, message.content, message.size)) and listener:
                await listener.show(added)
        return reply

    def _answer(self, question: Message, text: str) -> None:
        reply = self._signer.msg("input_reply", {"value": text}, parent=question.header)
        if not self._context.closed:
            self._inputs[0].send_multipart(self._signer.serialize(reply))

    async def shut_down(self) -> None:
        try:
            with contextlib.suppress(Gone):
                self._send(self._control, "shutdown_request", {"restart": False}, {})
            await asyncio.wait([self._ended], timeout=SHUTDOWN_SECONDS)
        finally:
            self.kernel.stop()
        await asyncio.wait([self._ended], timeout=TIDYING_SECONDS)

    async def await_end(self) -> None:
        await asyncio.wait([self._ended])

    def close(self) -> None:
        self._ended.cancel()
        self._close_sockets()

    async def _command(self, kind: str) -> None:
        async with self._controlling:
            request = self._send(self._control, kind, {}, {})
            while (await self._receive(self._control))[1].parent != request:
                continue

    def _send(
        self, socket: Any, kind: str, content: dict[str, Any], metadata: dict[str, Any]
    ) -> str:
        if self._ended.done():
            raise Gone
        message = self._signer.msg(kind, content, metadata=metadata)
        socket.send_multipart(self._signer.serialize(message))
        return str(message["header"]["msg_id"])

    async def _receive(self, *sockets: Any, past_end: bool = False) -> tuple[Any, Message]:
        await asyncio.sleep(0)  # a flood of output must not starve other sessions
        while not self._context.closed:
            for socket in sockets:
                if socket.get(zmq.EVENTS) & zmq.POLLIN:
                    return socket, self._parse(await socket.recv_multipart())
            if not self._ended.done():
                ending, patience = [self._ended], None
            elif past_end:
                ending, patience, past_end = [], LAST_MESSAGE_SECONDS, False
            else:
                break
            polls = [socket.poll() for socket in sockets]
            try:
                await asyncio.wait(
                    [*polls, *ending], timeout=patience, return_when=asyncio.FIRST_COMPLETED
                )
            finally:
                for poll in polls:
                    poll.cancel()
        raise Gone

    def _parse(self, frames: list[bytes]) -> Message:
        try:
            message = self._signer.deserialize(self._signer.feed_identities(frames)[1])
        except (ValueError, RecursionError):  # nested too deeply, or an integer too long
            return Message()
        parent = message["parent_header"].get("msg_id", "")
        size = sum(map(len, frames))
        return Message(
            message["msg_type"],
            parent,
            message["content"],
            message["metadata"],
            size,
            message["header"],
        )
