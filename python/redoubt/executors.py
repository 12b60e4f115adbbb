"""Where kernels and notebooks run: what a place has to do, and this machine as one."""

import asyncio
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from redoubt.errors import StartError
from redoubt.launching import Connection, LaunchOptions, Started, launch, with_ports
from redoubt.policy import is_repeatable, resolve
from redoubt.program import Child, Ending
from redoubt.results import CommandResult, NotebookResult, Usage

NO_SANDBOX = 125


@dataclass(frozen=True)
class Node:
    identity: str
    address: str


@dataclass(frozen=True)
class Plan:
    """Options that have been checked, and the room that they need."""

    options: LaunchOptions
    cpus: float
    memory: int
    patient: bool = False
    """Whether it waits for room without a time limit."""
    kernel_flags: list[str] = field(default_factory=list)
    """Those that `redoubt run` does not take."""
    near: Node | None = None
    """Where a first kernel is best started."""


class Kernel:
    """A running kernel. One that is dropped is stopped."""

    def __init__(
        self,
        started: Started,
        ended: Future[Ending],
        stop: Callable[[], None],
        node: Node | None,
        journal: str,
    ) -> None:
        self.started, self.ended, self.node, self.journal = started, ended, node, journal
        self.stop = weakref.finalize(self, _stop, os.getpid(), ended, stop)


def _stop(owner: int, ended: Future[Ending], stop: Callable[[], None]) -> None:
    if os.getpid() == owner and not ended.done():
        stop()


@runtime_checkable
class Executor(Protocol):
    def plan(self, flags: Sequence[str], folder: str) -> Plan:
        """Raises StartError if no such session could ever run here."""

    def count_room(self, plan: Plan) -> int:
        """How many fit at once."""

    async def start_kernel(
        self, plan: Plan, name: str, keys: Connection, previous: Kernel | None
    ) -> Kernel: ...

    async def run_notebook(self, plan: Plan, path: Path) -> NotebookResult: ...

    async def run_once(self, plan: Plan, code: bytes) -> CommandResult: ...


def start_notebook(options: LaunchOptions, path: Path) -> Child:
    return options.start("run", str(path), "-o", "-")


def start_once(options: LaunchOptions, code: bytes) -> Child:
    return options.start("exec", "--json", "-", given=code)


def judge_once(ending: Ending, node: Node | None) -> CommandResult:
    if not ending.output:
        raise StartError(ending.cause)
    report = json.loads(ending.output)
    if report["exit_code"] == NO_SANDBOX and not report["usage"]["wall_s"]:
        raise StartError(ending.cause)
    return CommandResult(
        report["stdout"],
        report["stderr"] + (f"{ending.log}\n" if ending.log else ""),
        report["exit_code"],
        report["limit"],
        Usage(**report["usage"]),
        report["held"],
        report["published"],
        node.address if node else None,
    )


def judge_notebook(path: Path, ending: Ending, node: Node | None) -> NotebookResult:
    log = ending.cause if ending.status else ending.log
    return NotebookResult(
        path, not ending.status, log, ending.output, node.address if node else None
    )


async def _outwait(child: Child) -> Ending:
    try:
        return await asyncio.wrap_future(child.ended)
    finally:
        child.stop()


class ThisMachine:
    def plan(self, flags: Sequence[str], folder: str) -> Plan:
        resolved = resolve(flags, folder)
        # The program reads the config file again, and its lists would count twice.
        settings = [flag for flag in resolved.flags if not is_repeatable(flag)]
        options = LaunchOptions(settings + list(filter(is_repeatable, flags)), folder)
        return Plan(options, resolved.limits["cpus"] or 1, resolved.limits["memory"])

    def count_room(self, plan: Plan) -> int:
        return int(len(os.sched_getaffinity(0)) / max(plan.cpus, 1))

    async def start_kernel(
        self, plan: Plan, name: str, keys: Connection, previous: Kernel | None
    ) -> Kernel:
        return await asyncio.to_thread(self._launch, plan, name, keys)

    @staticmethod
    def _launch(plan: Plan, name: str, keys: Connection) -> Kernel:
        """Over Unix sockets, which unlike loopback are closed to other users."""
        # Not under $TMPDIR, which may be too long for a socket's path.
        sockets = tempfile.mkdtemp(prefix="redoubt-", dir="/tmp")
        connection = with_ports(keys | {"transport": "ipc", "ip": f"{sockets}/k"}, [1, 2, 3, 4, 5])
        options = LaunchOptions([*plan.options.flags, *plan.kernel_flags], plan.options.folder)

        def stop() -> None:
            child.stop()
            shutil.rmtree(sockets, ignore_errors=True)

        try:
            child, started = launch(options, name, connection)
        except BaseException:
            shutil.rmtree(sockets, ignore_errors=True)
            raise
        child.ended.add_done_callback(lambda _: stop())
        return Kernel(started, child.ended, stop, None, name)

    async def run_notebook(self, plan: Plan, path: Path) -> NotebookResult:
        return judge_notebook(path, await _outwait(start_notebook(plan.options, path)), None)

    async def run_once(self, plan: Plan, code: bytes) -> CommandResult:
        return judge_once(await _outwait(start_once(plan.options, code)), None)
