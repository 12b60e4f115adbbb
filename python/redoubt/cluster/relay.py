"""Ports on loopback that lead to a kernel's, wherever it is now.

Jupyter's clients expect a kernel to restart at its old address. Bytes pass as they are, so they
stay signed and encrypted from end to end.
"""

import asyncio
import contextlib
import functools

from redoubt.launching import Connection, ports_of, with_ports

LOOPBACK = "127.0.0.1"
CHUNK = 1 << 18


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError), contextlib.closing(sink):
        while data := await source.read(CHUNK):
            sink.write(data)
            await sink.drain()


class Relay:
    """All of its methods run on one loop."""

    def __init__(self) -> None:
        self._servers: list[asyncio.Server] = []
        self._kernel: Connection = {}
        self._carriers: set[asyncio.Task[None]] = set()

    async def lead_to(self, kernel: Connection) -> Connection:
        """Returns what a client connects to, which is the same each time."""
        self._hang_up()
        self._kernel = kernel
        for channel in range(len(self._servers), len(ports_of(kernel))):
            accept = functools.partial(self._accept, channel)
            self._servers.append(await asyncio.start_server(accept, LOOPBACK, 0))
        ports = [server.sockets[0].getsockname()[1] for server in self._servers]
        return with_ports(kernel | {"ip": LOOPBACK}, ports)

    async def close(self) -> None:
        self._hang_up()
        while self._servers:
            self._servers.pop().close()

    def _hang_up(self) -> None:
        """A node that has lost its power closes nothing."""
        for carrier in self._carriers:
            carrier.cancel()

    def _accept(
        self, channel: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        carrier = asyncio.create_task(self._carry(channel, reader, writer))
        self._carriers.add(carrier)
        carrier.add_done_callback(self._carriers.discard)
        carrier.add_done_callback(lambda _: writer.close())

    async def _carry(
        self, channel: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with contextlib.suppress(OSError):
            far = await asyncio.open_connection(self._kernel["ip"], ports_of(self._kernel)[channel])
            await asyncio.gather(_copy(reader, far[1]), _copy(far[0], writer))
