"""The caller's side of `node.serve`: the work that is asked of Ray."""

import asyncio
import contextlib
import json
import re
import socket
from concurrent.futures import Future
from typing import Any

import ray
import zmq
import zmq.asyncio
from ray.exceptions import RayError, RaySystemError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from redoubt.cluster import node
from redoubt.cluster.connect import KNOCK_SECONDS, require_joined
from redoubt.cluster.node_monitor import end, end_with_node
from redoubt.errors import StartError
from redoubt.executors import Node, Plan
from redoubt.program import Ending

# An answer may still be on its way when its task has ended.
GRACE_SECONDS = 60

_serve: Any = ray.remote(max_retries=0)(node.serve)


class Lost(StartError):
    """The task has ended without an answer, so another node may do better."""


def list_sizes() -> list[tuple[float, float]]:
    """The CPUs and the memory of each live node."""
    require_joined()
    alive = [each["Resources"] for each in ray.nodes() if each["Alive"]]
    return [(each.get("CPU", 0), each.get("memory", 0)) for each in alive]


def _answers(node: Node) -> bool:
    """Ray takes up to a minute to give a node up, and sends work there meanwhile."""
    for each in ray.nodes():
        if each["NodeID"] == node.identity and each["Alive"]:
            with contextlib.suppress(OSError):
                socket.create_connection(
                    (node.address, each["NodeManagerPort"]), KNOCK_SECONDS
                ).close()
                return True
    return False


def wish_for(last: Node | None) -> dict[str, Any]:
    """A session goes back to its last node, which has its held changes, unless that is down."""
    require_joined()
    if not last:
        return {}
    if _answers(last):
        return {"scheduling_strategy": NodeAffinitySchedulingStrategy(last.identity, soft=True)}
    return {"label_selector": {"ray.io/node-id": f"!{last.identity}"}}


def _last_line(error: BaseException) -> str:
    cause = error.cause if isinstance(error, RayTaskError) else error
    return (str(cause).strip() or type(cause).__name__).splitlines()[-1]


def _name_node(error: BaseException) -> str:
    """Only the error's text has it."""
    found = re.search(r"\bip=([^,)]+)", str(error))
    return f"the node {found[1]}" if found else "a node"


class Task:
    def __init__(self, plan: Plan, wish: dict[str, Any]) -> None:
        options = {"name": "redoubt", "num_cpus": plan.cpus, "memory": plan.memory}
        self._yields = _serve.options(**options, **wish).remote()
        self.ended: Future[Ending] = Future()
        self.ended.set_running_or_notify_cancel()
        self._completed = self._yields.completed()
        self._completed.future().add_done_callback(self._on_end)

    def _on_end(self, completed: Future[Any]) -> None:
        error = completed.exception()
        if not error:
            end(self.ended, 0, "")
        elif isinstance(error, RayTaskError):
            end(self.ended, 1, _last_line(error))
        else:
            cause = f"its node, or Ray's worker there, is gone ({type(error).__name__})"
            end(self.ended, 1, cause)

    def stop(self) -> None:
        if ray.is_initialized() and not self.ended.done():
            ray.cancel(self._yields, force=True)

    async def await_control(self) -> node.ControlSocket:
        try:
            control: node.ControlSocket = await (await anext(self._yields))
        except (RayTaskError, RaySystemError) as error:
            raise StartError(
                f"{_name_node(error)} cannot run Redoubt: {_last_line(error)}\n"
                "Install this version of it in the Python that runs Ray, on each node."
            ) from None
        except (RayError, StopAsyncIteration):
            raise Lost((await asyncio.wrap_future(self.ended)).cause) from None
        end_with_node(self.ended, control.node)
        return control

    async def submit(
        self, control: node.ControlSocket, request: dict[str, Any], contents: bytes = b""
    ) -> tuple[dict[str, Any], bytes]:
        ended = asyncio.wrap_future(self.ended)
        with zmq.asyncio.Context() as context, context.socket(zmq.REQ) as line:
            line.linger = 0
            line.curve_publickey, line.curve_secretkey = zmq.curve_keypair()
            line.curve_serverkey = control.key
            line.connect(control.endpoint)
            await line.send_multipart([json.dumps(request).encode(), contents])
            answering: Any = line.recv_multipart()
            await asyncio.wait([answering, ended], return_when=asyncio.FIRST_COMPLETED)
            if not answering.done() and not ended.result().status:
                await asyncio.wait([answering], timeout=GRACE_SECONDS)
            if not answering.done():
                raise Lost(f"on the node {control.node.address}: {ended.result().cause}")
            text, output = answering.result()
        answer = json.loads(text)
        if "refusal" in answer:
            raise StartError(answer["refusal"])
        return answer, output
