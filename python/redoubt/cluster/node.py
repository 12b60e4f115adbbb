"""The Ray task that a node runs for each kernel, notebook or one-shot run, while that lasts.

Ray's own traffic may be readable, so it carries only the address of a control socket, and its
public key. The request, with its code and keys, comes through that socket under CurveZMQ.
"""

import contextlib
import dataclasses
import json
import os
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray
import zmq
from jupyter_client.connect import port_names

from redoubt.errors import RedoubtError, StartError
from redoubt.executors import Node, start_notebook, start_once
from redoubt.launching import Connection, LaunchOptions, launch, with_ports
from redoubt.program import Child

CONTROL_MS = 60_000


@dataclasses.dataclass(frozen=True)
class ControlSocket:
    node: Node
    endpoint: str
    key: bytes


def _hold_port(held: contextlib.ExitStack, address: str) -> int:
    """Linux gives a bound port to nobody else, but lets the kernel listen on it."""
    holder = held.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((address, 0))
    return int(holder.getsockname()[1])


def _start_kernel(
    options: LaunchOptions, name: str, connection: Connection, address: str
) -> tuple[Child, dict[str, Any]]:
    with contextlib.ExitStack() as held:
        ports = [_hold_port(held, address) for _ in port_names]
        connection = with_ports(connection | {"transport": "tcp", "ip": address}, ports)
        child, started = launch(options, name, connection)
    return child, dataclasses.asdict(started)


def _run_notebook(
    options: LaunchOptions, path: Path, contents: bytes
) -> tuple[dict[str, Any], bytes]:
    with contextlib.ExitStack() as stack:
        if contents:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), path.name)
            path.write_bytes(contents)
        _require(path)
        ending = start_notebook(options, path).ended.result()
    return {"status": ending.status, "log": ending.log}, ending.output


def _require(path: Path | str) -> None:
    if not os.path.exists(path):
        raise StartError(
            f"there is no {path}.\nWork in a folder that all nodes have at the same path, or "
            "without one: files='none', or --files none."
        )


def _obey(control: Any, address: str) -> Child | None:
    """Returns the kernel, if the request was for one and it has started."""
    text, contents = control.recv_multipart()
    request = json.loads(text)
    options = LaunchOptions(**request["options"])
    child, output = None, b""
    try:
        if "notebook" in request:
            answer, output = _run_notebook(options, Path(request["notebook"]), contents)
        elif "once" in request:
            _require(options.folder)
            ending = start_once(options, contents).ended.result()
            answer, output = {"status": ending.status, "log": ending.log}, ending.output
        else:
            _require(options.folder)
            child, answer = _start_kernel(options, request["name"], request["connection"], address)
    except StartError as error:
        answer = {"refusal": f"on the node {address}: {error}"}
    control.send_multipart([json.dumps(answer).encode(), output])
    return child


def serve() -> Iterator[ControlSocket]:
    """If this process is killed, so is the kernel, which can then be resumed."""
    node = Node(ray.get_runtime_context().get_node_id(), ray.util.get_node_ip_address())
    public, secret = zmq.curve_keypair()
    context: zmq.Context[Any]
    with zmq.Context() as context, context.socket(zmq.REP) as control:
        control.curve_secretkey, control.curve_server = secret, True
        control.rcvtimeo = control.linger = CONTROL_MS
        control.bind(f"tcp://{node.address}:*")
        yield ControlSocket(node, control.getsockopt_string(zmq.LAST_ENDPOINT), public)
        child = _obey(control, node.address)
    if child and (ending := child.ended.result()).status:
        raise RedoubtError(ending.cause)
