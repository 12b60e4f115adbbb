"""The commands of one sandbox. They run beside its cells, and their output is asked for."""

import asyncio
import base64
import contextlib
import signal
import time
import uuid
from dataclasses import dataclass, field
from typing import Any

from redoubt.errors import RedoubtError
from redoubt.files import check_reply
from redoubt.request_runner import RequestRunner
from redoubt.serve.wire import Json, Refusal

MAX_COMMANDS = 64
# A command waits while a client is this many pieces behind.
MAX_BACKLOG = 8
# Seconds. A request holds up the sandbox's others while it waits for news.
WAIT, BUSY_TIME, LONGEST_REST = 0.02, 0.3, 0.25
PIECE_SIZE = 1 << 20


@dataclass(eq=False)
class Command:
    identity: str
    pid: int
    config: Json
    tag: str
    has_ended: bool = False
    deadline: float | None = None
    readers: list[asyncio.Queue[Json]] = field(default_factory=list)

    def tell(self, event: Json) -> None:
        for reader in self.readers:
            reader.put_nowait(event)

    def end(self, status: int, cause: str = "") -> None:
        if self.has_ended:
            return
        self.has_ended = True
        text = cause or (f"exit status {status}" if status >= 0 else f"signal: {-status}")
        end = {"exitCode": max(status, -1), "exited": status >= 0, "status": text}
        self.tell({"end": end | ({"error": text} if status else {})})
        self.readers = []


class Commands:
    def __init__(self, runner: RequestRunner) -> None:
        self._runner = runner
        # Also those that have ended, while what they have started may still write.
        self._all: dict[str, Command] = {}
        self._starting = 0
        self._poller: asyncio.Task[None] | None = None
        self._is_due = asyncio.Event()

    async def _ask(self, action: str, **content: object) -> dict[str, Any]:
        content["action"] = action
        return check_reply(await self._runner.ask("redoubt_process_request", content))

    def list_running(self) -> list[Command]:
        return [each for each in self._all.values() if not each.has_ended]

    async def start(
        self, config: Json, tag: str, seconds: float | None, **options: object
    ) -> Command:
        """It is killed after those seconds. A reader has to be added before the next await."""
        if len(self._all) + self._starting >= MAX_COMMANDS:
            raise Refusal(400, f"a sandbox runs at most {MAX_COMMANDS} commands at a time")
        identity = uuid.uuid4().hex
        self._starting += 1
        try:
            reply = await self._ask("start", id=identity, **options)
        finally:
            self._starting -= 1
        command = self._all[identity] = Command(identity, int(reply["pid"]), config, tag)
        command.deadline = time.monotonic() + seconds if seconds else None
        self._is_due.set()
        if not self._poller or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        return command

    async def send_signal(self, command: Command, number: int) -> None:
        await self._ask("signal", id=command.identity, signal=number)
        self._is_due.set()

    async def feed(self, command: Command, data: bytes | None) -> None:
        """None closes its input."""
        if data is None:
            await self._ask("feed", id=command.identity)
        while data:
            piece = base64.b64encode(data[:PIECE_SIZE]).decode()
            size = (await self._ask("feed", id=command.identity, content=piece))["size"]
            data = data[size:]
            self._is_due.set()
            await asyncio.sleep(0 if size else WAIT)
        self._is_due.set()

    def abandon(self, cause: str) -> None:
        """Their processes have ended with the sandbox's."""
        if self._poller:
            self._poller.cancel()
        for command in self._all.values():
            command.end(-signal.SIGKILL, cause)
        self._all, self._poller = {}, None

    def _take(self, command: Command, news: Json) -> None:
        for name in ("stdout", "stderr"):
            if name in news:
                command.tell({"data": {name: str(news[name])}})
        if "status" in news:
            command.end(int(news["status"]))
        if "lost" in news:
            command.end(-signal.SIGKILL, "it has ended with the sandbox's Python")
        if "lost" in news or "closed" in news:
            del self._all[command.identity]

    async def _poll_once(self, seconds: float) -> bool:
        """Returns whether there was any output."""
        for command in self.list_running():
            if command.deadline and time.monotonic() > command.deadline:
                command.deadline = None
                with contextlib.suppress(ProcessLookupError):
                    await self.send_signal(command, signal.SIGKILL)
        wanted = [
            each
            for each in self._all.values()
            if all(r.qsize() < MAX_BACKLOG for r in each.readers)
        ]
        ended = [each.identity for each in wanted if each.has_ended]
        reply = await self._ask(
            "poll", ids=[each.identity for each in wanted], ended=ended, seconds=seconds
        )
        for command in wanted:
            self._take(command, reply["news"][command.identity])
        return any(news.keys() & {"stdout", "stderr"} for news in reply["news"].values())

    async def _poll(self) -> None:
        active = time.monotonic()
        try:
            while self._all:
                if self._is_due.is_set():
                    self._is_due.clear()
                    active = time.monotonic()
                quiet = time.monotonic() - active
                # A crash of the worker may fail the request. The next one tells what is left.
                with contextlib.suppress(RedoubtError):
                    if await self._poll_once(WAIT if quiet < BUSY_TIME else 0):
                        active = time.monotonic()
                        continue
                if quiet >= BUSY_TIME:
                    with contextlib.suppress(asyncio.TimeoutError):
                        await asyncio.wait_for(self._is_due.wait(), min(quiet / 20, LONGEST_REST))
                await asyncio.sleep(0)
        except Exception as error:  # cells have changed how the worker answers
            self.abandon(f"the sandbox does not tell of it: {error!r}")
