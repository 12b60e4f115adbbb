"""Starts a kernel on the machine that this runs on, and waits until it has run an empty cell."""

import contextlib
import json
import os
import secrets
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import zmq
from jupyter_client.connect import ConnectionFileMixin, port_names
from jupyter_core.paths import jupyter_runtime_dir

from redoubt.errors import StartError
from redoubt.policy import values_of
from redoubt.program import Child, Input

Connection = dict[str, Any]
"""The members of a connection file."""

# libzmq's default of 100 ms would be a third of a launch.
RECONNECT_MS = 2
POLL_MS = 20


@dataclass(frozen=True)
class LaunchOptions:
    """What to run, in a form that can be sent to another machine."""

    flags: list[str]
    folder: str
    env: dict[str, str] = field(default_factory=dict)

    def start(self, command: str, *arguments: str, given: Input = b"") -> Child:
        """Unless the policy names a Python, it is the one that runs this."""
        named = values_of("python", self.flags) or values_of("image", self.flags)
        python = [] if named else [f"--python={sys.executable}"]
        return Child([command, *python, *self.flags, *arguments], self.folder, self.env, given)


@dataclass(frozen=True)
class Started:
    connection: Connection
    executions: int
    """How many it has taken over from its journal."""
    log: str


def make_keys(key: bytes = b"") -> Connection:
    """For signing and, if this jupyter_client can use them, for CurveZMQ."""
    keys = {"key": key.decode() or secrets.token_hex(32), "signature_scheme": "hmac-sha256"}
    if hasattr(ConnectionFileMixin, "curve_secretkey") and zmq.has("curve"):
        public, secret = zmq.curve_keypair()
        keys |= {"curve_publickey": public.decode(), "curve_secretkey": secret.decode()}
    return keys


def ports_of(connection: Connection) -> list[int]:
    return [connection[name] for name in port_names]


def with_ports(connection: Connection, ports: list[int]) -> Connection:
    return connection | dict(zip(port_names, ports, strict=True))


@contextlib.contextmanager
def _connection_file(name: str, connection: Connection) -> Iterator[str]:
    """In the folder that no sandbox sees, and only while the kernel needs it."""
    path = os.path.join(jupyter_runtime_dir(), f"redoubt-{name}.json")
    try:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            json.dump(connection, file)
    except OSError as error:
        raise StartError(
            f"cannot write a connection file: {error}\n"
            "Set JUPYTER_RUNTIME_DIR to a folder of your own."
        ) from None
    try:
        yield path
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


def open_client(connection: Connection, context: "zmq.Context[Any]") -> Any:
    """It has the `session` that signs, and a `connect_*` for each channel."""
    client = ConnectionFileMixin()
    client.context = context
    client.load_connection_info(cast(Any, connection))
    return client


def _count_executions(child: Child, connection: Connection) -> int:
    context: zmq.Context[Any] = zmq.Context()
    context.setsockopt(zmq.RECONNECT_IVL, RECONNECT_MS)
    client = open_client(connection, context)
    with context, client.connect_shell() as shell:
        shell.linger = 0
        client.session.send(shell, "execute_request", {"code": "", "silent": True})
        while not shell.poll(POLL_MS):
            if child.ended.done():
                raise StartError(child.ended.result().cause)
        reply = client.session.recv(shell)[1]["content"]
    if reply["status"] != "ok":
        child.stop()
        raise StartError(child.ended.result().log or reply.get("evalue", reply["status"]))
    return int(reply["execution_count"])


def launch(options: LaunchOptions, name: str, connection: Connection) -> tuple[Child, Started]:
    """A kernel that is launched again under the same `name` goes on from its journal."""
    with _connection_file(name, connection) as path:
        child = options.start("kernel", "-f", path)
        try:
            return child, Started(
                connection, _count_executions(child, connection), child.read_log()
            )
        except BaseException:
            child.stop()
            raise
