"""A Ray cluster as a place for kernels and notebooks."""

from __future__ import annotations

import asyncio
import dataclasses
import math
import os
import re
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from redoubt.client import Client
from redoubt.errors import StartError
from redoubt.executors import Kernel, Node, Plan, judge_notebook, judge_once
from redoubt.launching import Connection, LaunchOptions, Started
from redoubt.policy import AnyPath, resolve, values_of
from redoubt.program import Ending
from redoubt.results import CommandResult, NotebookResult

if TYPE_CHECKING:
    from redoubt.cluster.node import ControlSocket
    from redoubt.cluster.tasks import Task

# Whatever the profile, since "all" and "80%" of the caller's machine mean nothing on a node.
DEFAULTS = ["--cpus=1", "--memory=2G"]
# NFS keeps the locks of a dead machine for 90 s.
TAKEOVER_SECONDS = 180
RETRY_SECONDS = 0.5
ATTEMPTS = 3
LOOK_SECONDS = 2
IN_USE = re.compile("' is in use in this folder|another kernel is running")


class Cluster:
    """A running Ray cluster, of which this machine is a node.

    `address` is the head's HOST:PORT. By default it is the cluster that `ray.init` has joined, or
    else the one that Ray finds. With `state`, a folder that all nodes have at that path, a session
    outlives its node. A session waits up to `wait` seconds for room, or with 0 for ever. Unless
    `autoscaling`, one that is larger than every node is refused at once.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        state: AnyPath | None = None,
        wait: float = 60,
        autoscaling: bool = False,
    ) -> None:
        if not isinstance(address, str | None):
            raise TypeError(f"the address has to be a str like 'HOST:PORT', not {address!r}")
        if not isinstance(wait, int | float) or not wait >= 0:
            raise ValueError(f"wait has to be seconds, or 0 for no limit, not {wait!r}")
        if state == "":
            raise ValueError("state has to be a folder or None, not ''")
        try:
            from redoubt.cluster import connect, tasks
        except ModuleNotFoundError as error:
            raise StartError(
                f"a cluster needs Ray ({error}).\n"
                "Install conda-forge's ray-core, or this package with its extra `ray`."
            ) from None
        connect.join(address or "auto")
        self._tasks = tasks
        self._state = (
            [] if state is None else [f"--state={os.path.abspath(os.path.expanduser(state))}"]
        )
        self._wait, self._autoscaling = wait or math.inf, autoscaling

    def plan(self, flags: Sequence[str], folder: str) -> Plan:
        # The source of a mount has to be on the nodes, not here.
        mounts = [flag for flag in flags if flag.startswith("--mount=")]
        given = resolve([flag for flag in flags if flag not in mounts], "/").flags
        limits = resolve(DEFAULTS + given, "/").limits
        cpus, memory = limits["cpus"], limits["memory"]
        if not cpus or not memory:
            raise StartError("a cluster reserves --cpus and --memory, so both need a limit")
        names = [entry for entry in values_of("env", given) if "=" not in entry]
        passed = {name: os.environ[name] for name in names if name in os.environ}
        # The node would pass its own value for one that is not set here.
        unset = {f"--env={name}" for name in names if name not in passed}
        flags = [flag for flag in given if flag not in unset] + mounts
        needs_folder = not _is_without_files(flags) or _has_relative_paths(flags)
        options = LaunchOptions(
            [*flags, f"--cpus={cpus}", f"--memory={memory}"],
            folder if needs_folder else "/",
            passed,
        )
        # Ray has fractions of one CPU only.
        plan = Plan(options, cpus if cpus < 1 else math.ceil(cpus), memory)
        self._require_node(plan)
        return plan

    def _require_node(self, plan: Plan) -> None:
        if not self._autoscaling and not self.count_room(plan):
            raise StartError(
                f"no node has {_describe(plan)}.\nAsk for less, or if the cluster can grow, say so."
            )

    def count_room(self, plan: Plan) -> int:
        return sum(
            int(min(round(cpus / plan.cpus, 6), memory / plan.memory))
            for cpus, memory in self._tasks.list_sizes()
        )

    async def start_kernel(
        self, plan: Plan, name: str, keys: Connection, previous: Kernel | None
    ) -> Kernel:
        if not previous:
            return await self._place(plan, name, keys, plan.near)
        flags = [flag for flag in plan.options.flags if not flag.startswith("--session=")]
        nameless = dataclasses.replace(plan, options=dataclasses.replace(plan.options, flags=flags))
        plan = plan if previous.journal == name else nameless
        kernel = await self._take_over(plan, previous.journal, keys, previous.node)
        # Under the user's name for it, another node may have the journal of an older session.
        is_found = kernel.started.executions and plan == nameless
        if self._state or kernel.node == previous.node or is_found:
            return kernel
        # The journal has stayed behind. Under its old names, a later move back would revive it.
        client = Client(kernel)
        await client.shut_down()
        client.close()
        return await self._place(nameless, uuid.uuid4().hex, keys, kernel.node)

    async def run_notebook(self, plan: Plan, path: Path) -> NotebookResult:
        # Relative paths apart, `redoubt run` needs no folder but the notebook's.
        folder = plan.options.folder if _has_relative_paths(plan.options.flags) else "/"
        options = dataclasses.replace(plan.options, folder=folder)
        request = {"options": dataclasses.asdict(options), "notebook": str(path)}
        contents = path.read_bytes() if _is_without_files(options.flags) else b""
        _, node, answer, output = await self._submit(plan, None, request, contents)
        return judge_notebook(path, Ending(answer["status"], output, answer["log"]), node)

    async def run_once(self, plan: Plan, code: bytes) -> CommandResult:
        request = {"options": dataclasses.asdict(plan.options), "once": True}
        _, node, answer, output = await self._submit(plan, None, request, code)
        return judge_once(Ending(answer["status"], output, answer["log"]), node)

    async def _take_over(
        self, plan: Plan, journal: str, keys: Connection, near: Node | None
    ) -> Kernel:
        """Waits while the last kernel, or the file server in its name, holds the journal."""
        deadline = time.monotonic() + TAKEOVER_SECONDS
        while True:
            try:
                return await self._place(plan, journal, keys, near)
            except StartError as error:
                if not IN_USE.search(str(error)) or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(RETRY_SECONDS)

    async def _place(self, plan: Plan, journal: str, keys: Connection, near: Node | None) -> Kernel:
        own = [*self._state, f"--resumable={journal}"]
        options = dataclasses.replace(
            plan.options, flags=plan.options.flags + plan.kernel_flags + own
        )
        request = {
            "options": dataclasses.asdict(options),
            "name": uuid.uuid4().hex,
            "connection": keys,
        }
        attempts = ATTEMPTS
        while True:
            try:
                task, node, answer, _ = await self._submit(plan, near, request)
                return Kernel(Started(**answer), task.ended, task.stop, node, journal)
            except self._tasks.Lost:
                if not (attempts := attempts - 1):
                    raise

    async def _submit(
        self, plan: Plan, near: Node | None, request: dict[str, Any], contents: bytes = b""
    ) -> tuple[Task, Node, dict[str, Any], bytes]:
        task = self._tasks.Task(plan, await asyncio.to_thread(self._tasks.wish_for, near))
        try:
            control = await self._await_room(plan, task)
            return task, control.node, *await task.submit(control, request, contents)
        except BaseException:
            task.stop()
            raise

    async def _await_room(self, plan: Plan, task: Task) -> ControlSocket:
        opening = asyncio.create_task(task.await_control())
        deadline = time.monotonic() + (math.inf if plan.patient else self._wait)
        try:
            while (left := deadline - time.monotonic()) > 0:
                await asyncio.wait([opening], timeout=min(left, LOOK_SECONDS))
                if opening.done():
                    return opening.result()
                if plan.patient:
                    await asyncio.to_thread(self._require_node, plan)
        finally:
            opening.cancel()
        raise StartError(
            f"no node had {_describe(plan)} free within {self._wait:g} s.\n"
            "Close other sessions, add nodes, or wait longer."
        )


def _is_without_files(flags: Sequence[str]) -> bool:
    return values_of("files", flags)[-1:] == ["none"]


def _has_relative_paths(flags: Sequence[str]) -> bool:
    pythons = [python for python in values_of("python", flags) if "/" in python]
    return not all(path.startswith(("/", "~/")) for path in values_of("mount", flags) + pythons)


def _describe(plan: Plan) -> str:
    return f"{plan.cpus:g} CPU and {plan.memory / 2**30:.3g} GiB"
