"""The caller's side of `node.serve`: all that is asked of Ray."""

import asyncio
import contextlib
import json
import logging
import socket
import threading
import warnings
from concurrent.futures import Future, InvalidStateError
from typing import Any

import ray
import zmq
import zmq.asyncio
from ray.exceptions import RayError, RaySystemError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from redoubt.cluster import node
from redoubt.cluster.lookout import end_with_node
from redoubt.errors import StartError
from redoubt.places import Node, Plan
from redoubt.program import Ending

KNOCK_SECONDS = 3
# An answer may still be on its way when its task has ended.
GRACE_SECONDS = 60
HOW_TO_START = "Start one with `ray start --head`, and run this on one of its nodes."

_serve: Any = ray.remote(max_retries=0)(node.serve)
_connecting = threading.Lock()


class Lost(StartError):
    """The task has ended without an answer, so another node may do better."""


def _knock(address: str) -> None:
    """Ray would go on trying for many minutes."""
    host, _, port = address.rpartition(":")
    if "://" in address or not port.isdigit():
        raise StartError(f"the cluster's address has to be HOST:PORT or auto, not {address!r}")
    try:
        socket.create_connection((host, int(port)), KNOCK_SECONDS).close()
    except (OSError, OverflowError) as error:
        raise StartError(f"no Ray cluster answers at {address}: {error}\n{HOW_TO_START}") from None


def connect(address: str | None) -> None:
    with _connecting:
        if ray.is_initialized():
            current = ray.get_runtime_context().gcs_address
            if address and address.rpartition(":")[2] != current.rpartition(":")[2]:
                raise StartError(f"this process already uses the Ray cluster at {current}")
            return
        if address:
            _knock(address)
        warnings.filterwarnings("ignore", "Tip: .* accelerator", FutureWarning)
        try:
            ray.init(address or "auto", log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise StartError(f"cannot join a Ray cluster: {error}\n{HOW_TO_START}") from None


def list_sizes() -> list[tuple[float, float]]:
    """The CPUs and the memory of each live node."""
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
    if not last:
        return {}
    if _answers(last):
        return {"scheduling_strategy": NodeAffinitySchedulingStrategy(last.identity, soft=True)}
    return {"label_selector": {"ray.io/node-id": f"!{last.identity}"}}


def _last_line(error: BaseException) -> str:
    cause = error.cause if isinstance(error, RayTaskError) else error
    return (str(cause).strip() or type(cause).__name__).splitlines()[-1]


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
            ending = Ending(0, b"", "")
        elif isinstance(error, RayTaskError):
            ending = Ending(1, b"", _last_line(error))
        else:
            cause = f"its node, or Ray's worker there, is gone ({type(error).__name__})"
            ending = Ending(1, b"", cause)
        with contextlib.suppress(InvalidStateError):  # the lookout was first
            self.ended.set_result(ending)

    def stop(self) -> None:
        if ray.is_initialized():
            ray.cancel(self._yields, force=True)

    async def await_door(self) -> node.Door:
        try:
            door: node.Door = await (await anext(self._yields))
        except (RayTaskError, RaySystemError) as error:
            raise StartError(
                f"a node cannot run Redoubt: {_last_line(error)}\n"
                "Install this version of it in the Python that runs Ray, on each node."
            ) from None
        except (RayError, StopAsyncIteration):
            raise Lost((await asyncio.wrap_future(self.ended)).cause) from None
        end_with_node(self.ended, door.node)
        return door

    async def order(
        self, door: node.Door, request: dict[str, Any], contents: bytes = b""
    ) -> tuple[dict[str, Any], bytes]:
        ended = asyncio.wrap_future(self.ended)
        with zmq.asyncio.Context() as context, context.socket(zmq.REQ) as line:
            line.linger = 0
            line.curve_publickey, line.curve_secretkey = zmq.curve_keypair()
            line.curve_serverkey = door.key
            line.connect(door.endpoint)
            await line.send_multipart([json.dumps(request).encode(), contents])
            answering: Any = line.recv_multipart()
            await asyncio.wait([answering, ended], return_when=asyncio.FIRST_COMPLETED)
            if not answering.done() and not ended.result().status:
                await asyncio.wait([answering], timeout=GRACE_SECONDS)
            if not answering.done():
                raise Lost(f"on the node {door.node.address}: {ended.result().cause}")
            text, output = answering.result()
        answer = json.loads(text)
        if "refusal" in answer:
            raise StartError(answer["refusal"])
        return answer, output
