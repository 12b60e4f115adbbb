"""Joins a Ray cluster, or says quickly why not. Ray itself would go on trying for many minutes."""

import contextlib
import ipaddress
import logging
import os
import socket
import threading
import warnings
from pathlib import Path

import ray

from redoubt.errors import StartError

KNOCK_SECONDS = 3
GREETING_SECONDS = 10
# A gRPC server opens with an HTTP/2 frame of this type, which is that frame's fourth byte.
SETTINGS = b"\4"
HOW_TO_START = "Start one with `ray start --head`, and run this on one of its nodes."
HOW_TO_AUTHENTICATE = (
    "Run this on one of its nodes. If it demands a token, set RAY_AUTH_MODE=token, and give the "
    "head's token in ~/.ray/auth_token or as RAY_AUTH_TOKEN."
)

_joining = threading.Lock()


def _split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if "/" in address or not host or not port.isdecimal():
        raise StartError(f"the cluster's address has to be HOST:PORT or auto, not {address!r}")
    return host.strip("[]"), int(port)


def _knock(address: str) -> None:
    try:
        with socket.create_connection(_split(address), KNOCK_SECONDS) as line:
            if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
                return
            line.settimeout(GREETING_SECONDS)
            with line.makefile("rb") as reader:
                if reader.read(4)[3:] != SETTINGS:
                    raise OSError("another kind of server is there")
    except (OSError, OverflowError) as error:
        raise StartError(f"no Ray cluster answers at {address}: {error}\n{HOW_TO_START}") from None


def _find_remembered() -> str:
    """What Ray takes "auto" for, as `ray start` has noted it."""
    folder = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp"
    with contextlib.suppress(OSError):
        return Path(folder, "ray/ray_current_cluster").read_text().strip()
    return ""


def _is_joined(address: str) -> bool:
    def list_endpoints(text: str) -> set[tuple[str, int]]:
        host, port = _split(text)
        found: set[str] = set()
        with contextlib.suppress(OSError):
            found = {str(each[4][0]) for each in socket.getaddrinfo(host, None)}
        if any(ipaddress.ip_address(each).is_loopback for each in found):
            found.add(ray.util.get_node_ip_address())
        return {(each, port) for each in found}

    return bool(list_endpoints(address) & list_endpoints(ray.get_runtime_context().gcs_address))


def join(address: str) -> None:
    """`address` is HOST:PORT or "auto"."""
    with _joining:
        if ray.is_initialized():
            if address != "auto" and not _is_joined(address):
                current = ray.get_runtime_context().gcs_address
                raise StartError(f"this process already uses the Ray cluster at {current}")
            return
        if address == "auto":
            address = os.environ.get("RAY_ADDRESS") or "auto"
        if address == "auto":
            address = _find_remembered() or "auto"
        if address != "auto":
            _knock(address)
        warnings.filterwarnings("ignore", "Tip: .* accelerator", FutureWarning)
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            # Ray gives no cause when it refuses a token. But a cluster has answered the knock.
            advice = HOW_TO_START if address == "auto" else HOW_TO_AUTHENTICATE
            cause = str(error) or f"the one at {address} has refused"
            raise StartError(f"cannot join a Ray cluster: {cause}\n{advice}") from None


def require_joined() -> None:
    """Or Ray would start a cluster of its own."""
    if not ray.is_initialized():
        raise StartError("this process has left its Ray cluster, by ray.shutdown()")
