"""The server's sandboxes, and how long each lasts."""

import asyncio
import contextlib
import dataclasses
import datetime
import hmac
import logging
import secrets
import time
from collections.abc import Coroutine, Iterator
from dataclasses import dataclass, field
from typing import Any

from redoubt.errors import RedoubtError
from redoubt.executors import Executor, Plan
from redoubt.request_runner import RequestRunner
from redoubt.serve.processes import Commands
from redoubt.serve.wire import Json, Refusal
from redoubt.session import AsyncSession

# It tells clients what they may ask for: closing stdin and uploads as bytes, but no metadata.
ENVD_VERSION = "0.5.7"
HOME = "/home/user"


def is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))


def _spell_date(seconds: float) -> str:
    date = datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)
    return date.isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass
class Settings:
    """What a client has asked for. A fork has its parent's."""

    template: str
    metadata: dict[str, str]
    env: dict[str, str]
    pauses_at_end: bool
    resumes_on_use: bool
    folder: str = ""
    contexts: dict[str, str] = field(default_factory=dict)
    """The folder of each, by its id."""


class Sandbox:
    def __init__(self, session: AsyncSession, settings: Settings) -> None:
        self.session, self.settings = session, settings
        self.identity, self.token = secrets.token_hex(10), secrets.token_urlsafe(32)
        self.commands = Commands(session._runner)
        self.is_paused = False
        self.started = self.ends = time.time()
        self.lifetime = 0
        self.timer: asyncio.TimerHandle | None = None
        self.executing = asyncio.Lock()

    async def run_quietly(self, code: str) -> None:
        """Outside the history, but tracked as any cell is."""
        content = {"code": code, "store_history": False}
        if error := (await self.session._runner.execute(content, {}, keeps_news=True)).error:
            raise RedoubtError(str(error))

    def describe(self) -> Json:
        return {
            "sandboxID": self.identity,
            "templateID": self.settings.template,
            "clientID": "redoubt",
            "domain": "redoubt.invalid",  # or getHost() would name one of E2B's
            "envdVersion": ENVD_VERSION,
        }

    def describe_access(self) -> Json:
        """The calls for contexts carry only the second token."""
        return self.describe() | {"envdAccessToken": self.token, "trafficAccessToken": self.token}


class Sandboxes:
    def __init__(self, place: Executor, plan: Plan, most: int) -> None:
        self._place, self._most = place, most
        self.plan = dataclasses.replace(plan, kernel_flags=[f"--link={HOME}"])
        self.all: dict[str, Sandbox] = {}
        self._unlisted = 0  # those that are starting or ending
        self._tasks: set[asyncio.Task[Any]] = set()

    def describe(self, sandbox: Sandbox) -> Json:
        settings = sandbox.settings
        return sandbox.describe() | {
            "metadata": settings.metadata,
            "startedAt": _spell_date(sandbox.started),
            "endAt": _spell_date(sandbox.ends),
            "state": "paused" if sandbox.is_paused else "running",
            "cpuCount": max(round(self.plan.cpus), 1),
            "memoryMB": self.plan.memory >> 20,
            "diskSizeMB": 0,
            "lifecycle": {
                "onTimeout": "pause" if settings.pauses_at_end else "kill",
                "autoResume": settings.resumes_on_use,
            },
        }

    @contextlib.contextmanager
    def _holding_places(self, count: int) -> Iterator[None]:
        self._unlisted += count
        try:
            yield
        finally:
            self._unlisted -= count

    def _check_room(self, count: int) -> None:
        if len(self.all) + self._unlisted + count > self._most:
            raise Refusal(429, f"this server has at most {self._most} sandboxes (--max-sandboxes)")

    def _add(self, sandbox: Sandbox, seconds: int) -> Sandbox:
        self.all[sandbox.identity] = sandbox
        self.set_lifetime(sandbox, seconds)
        return sandbox

    async def create(self, settings: Settings, seconds: int) -> Sandbox:
        self._check_room(1)
        with self._holding_places(1):
            sandbox = Sandbox(AsyncSession._of(RequestRunner(self._place, self.plan)), settings)
            try:
                settings.folder = (await sandbox.session.files.stat(".")).path
                if settings.env:
                    await sandbox.run_quietly(f"__import__('os').environ.update({settings.env!a})")
            except BaseException:
                await sandbox.session.close()
                raise
        return self._add(sandbox, seconds)

    async def fork(self, parent: Sandbox, count: int, seconds: int) -> list[Sandbox]:
        self._check_room(count)
        with self._holding_places(count):
            sessions = await parent.session.fork(count)
        settings = parent.settings
        return [
            self._add(
                Sandbox(each, dataclasses.replace(settings, contexts=dict(settings.contexts))),
                seconds,
            )
            for each in sessions
        ]

    def set_lifetime(self, sandbox: Sandbox, seconds: int) -> None:
        """From now. One that is paused goes on with the next call."""
        if sandbox.timer:
            sandbox.timer.cancel()
        sandbox.is_paused, sandbox.lifetime, sandbox.ends = False, seconds, time.time() + seconds
        end = self._pause_or_kill if sandbox.settings.pauses_at_end else self.kill
        sandbox.timer = asyncio.get_running_loop().call_later(
            seconds, lambda: self.spawn(end(sandbox))
        )

    def spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        """For work that is to go on without its client, and that the server's end waits for."""
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _pause_or_kill(self, sandbox: Sandbox) -> None:
        try:
            await self.pause(sandbox)
        except RedoubtError as error:
            logging.warning("killing %s, which cannot be paused: %s", sandbox.identity, error)
            await self.kill(sandbox)

    async def pause(self, sandbox: Sandbox) -> None:
        left = max(round(sandbox.ends - time.time()), 1)
        sandbox.is_paused = True
        if sandbox.timer:
            sandbox.timer.cancel()
        sandbox.commands.abandon("the sandbox was paused")
        try:
            async with sandbox.executing:
                await sandbox.session.pause()
        except RedoubtError:
            if sandbox.identity in self.all:
                self.set_lifetime(sandbox, left)
            raise

    async def kill(self, sandbox: Sandbox) -> None:
        if not self.all.pop(sandbox.identity, None):
            return
        if sandbox.timer:
            sandbox.timer.cancel()
        sandbox.commands.abandon("the sandbox was killed")
        with self._holding_places(1):
            await sandbox.session.close()

    async def close(self) -> None:
        while self.all or self._tasks:
            kills = [self.kill(each) for each in self.all.values()]
            await asyncio.gather(*kills, *self._tasks, return_exceptions=True)
