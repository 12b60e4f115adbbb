"""Has Jupyter start a kernel on a Ray node. `redoubt install --cluster` writes its kernelspec."""

import asyncio
import dataclasses
import os
import signal
from typing import Any

from jupyter_client.connect import KernelConnectionInfo
from jupyter_client.provisioning.provisioner_base import KernelProvisionerBase
from traitlets import Bool, Float, Unicode

from redoubt import background
from redoubt.cluster.cluster import Cluster
from redoubt.cluster.relay import Relay
from redoubt.executors import Kernel, Plan
from redoubt.launching import make_keys


class RayProvisioner(KernelProvisionerBase):
    address = Unicode("auto", config=True, help="The head's HOST:PORT, or auto.")
    state = Unicode("", config=True, help="A folder of all nodes, for journals and saved values.")
    wait_seconds = Float(60, config=True, help="How long a kernel waits for room.")
    autoscaling = Bool(False, config=True, help="Whether to wait even if no node is large enough.")

    def __init__(self, **traits: Any) -> None:
        super().__init__(**traits)
        self._kernel: Kernel | None = None
        self._running = False
        self._relay = Relay()
        # Encrypted wherever the client can, even if it has not asked for that.
        self._keys = make_keys(self.parent.session.key if self.parent else b"")

    @property
    def has_process(self) -> bool:
        return self._running

    async def pre_launch(self, **kwargs: Any) -> dict[str, Any]:
        command = [*self.kernel_spec.argv, *kwargs.pop("extra_arguments", [])]
        return await super().pre_launch(cmd=command, **kwargs)

    async def launch_kernel(self, cmd: list[str], **kwargs: Any) -> KernelConnectionInfo:
        cluster, plan = await asyncio.to_thread(self._plan, cmd, kwargs)
        self._kernel = await cluster.start_kernel(
            plan, str(self.kernel_id), self._keys, self._kernel
        )
        self._running = True
        connection = self._kernel.started.connection
        self.log.info("Redoubt's kernel %s is on the node %s", self.kernel_id, connection["ip"])
        if self._kernel.started.log:
            self.log.warning("%s", self._kernel.started.log)
        near = background.wait(self._relay.lead_to(connection))
        info: Any = near | {"key": near["key"].encode()}
        self.connection_info = info
        return self.connection_info

    def _plan(self, command: list[str], launch: dict[str, Any]) -> tuple[Cluster, Plan]:
        """In a thread, where Ray leaves the server's signal handlers alone."""
        cluster = Cluster(
            self.address,
            state=self.state or None,
            wait=self.wait_seconds,
            autoscaling=self.autoscaling,
        )
        # The node has its own program and connection file.
        flags = [word for word in command[2:] if word not in ("-f", "{connection_file}")]
        for_ipython = [flag for flag in flags if flag[2:3].isupper()]
        policy = [flag for flag in flags if flag not in for_ipython]
        plan = cluster.plan(policy, os.path.abspath(launch.get("cwd") or "."))
        notebook = {"JPY_SESSION_NAME": launch["env"].get("JPY_SESSION_NAME", "")}
        options = dataclasses.replace(plan.options, env=plan.options.env | notebook)
        return cluster, dataclasses.replace(plan, options=options, kernel_flags=for_ipython)

    async def poll(self) -> int | None:
        if not self._kernel:
            return 0
        return self._kernel.ended.result().status if self._kernel.ended.done() else None

    async def wait(self) -> int | None:
        if self._kernel:
            await asyncio.wrap_future(self._kernel.ended)
        self._running = False
        return await self.poll()

    async def send_signal(self, signum: int) -> None:
        if signum not in (signal.SIGTERM, signal.SIGKILL):
            raise ValueError(
                "a kernel on a cluster is interrupted by message, and only ended by signal"
            )
        await self.kill()

    async def kill(self, restart: bool = False) -> None:
        if self._kernel:
            self._kernel.stop()

    async def terminate(self, restart: bool = False) -> None:
        await self.kill(restart)

    async def cleanup(self, restart: bool = False) -> None:
        await self.kill(restart)
        if not restart:
            background.wait(self._relay.close())
