"""Starts the server, with the settings that kernel/cli/commands/serve.c has checked."""

import contextlib
import json
import os
import resource
import secrets
import socket
import sys

import uvicorn

from redoubt.cluster import Cluster
from redoubt.errors import RedoubtError
from redoubt.executors import Executor, ThisMachine
from redoubt.serve.app import make_app
from redoubt.serve.sandboxes import Sandboxes

MAX_CONNECTIONS = 2000
# Longer than clients keep one that is idle, so that none is closed under a request.
IDLE_SECONDS = 650
# For requests in flight at the end.
GRACE_SECONDS = 1


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except OSError as error:
        sys.exit(f"redoubt: cannot listen on {host}, port {port}: {error.strerror}")
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def main() -> None:
    settings = json.loads(os.environ.pop("REDOUBT_SERVE"))
    given = os.environ.pop("REDOUBT_API_KEY", "")
    key = given or f"e2b_{secrets.token_hex(20)}"
    # A sandbox takes about twenty.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 18), most))
    try:
        place: Executor = Cluster(settings["cluster"]) if settings["cluster"] else ThisMachine()
        flags = ["--profile=agent", *(f"--{flag}" for flag in settings["flags"]), "--files=none"]
        plan = place.plan([*flags, "--project=none"], os.getcwd())
    except RedoubtError as error:
        sys.exit(f"redoubt: {error}")
    listener = _listen(settings["host"], settings["port"])
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    lines = [f"E2B_API_URL={url}", f"E2B_SANDBOX_URL={url}"] + (
        [] if given else [f"E2B_API_KEY={key}"]
    )
    print("\n".join(lines), flush=True)
    config = uvicorn.Config(
        make_app(Sandboxes(place, plan, settings["max_sandboxes"]), key),
        loop="asyncio",
        ws="none",
        log_level="warning",
        limit_concurrency=MAX_CONNECTIONS,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
