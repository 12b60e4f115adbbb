"""debugpy, spoken to in memory: a socket or a process of its own would not outlast a crash."""

import ctypes
import importlib
import itertools
import json
import os
import queue
import sys
from collections.abc import Callable
from typing import Any
from unittest import mock

from ..protocol.encoding import Json
from ..runtime import preload

_ENVIRONMENT = {
    "PYDEVD_DISABLE_FILE_VALIDATION": "1",
    "PYDEVD_WARN_EVALUATION_TIMEOUT": "1e9",
    # IPython runs each statement by itself. These are the frames above one.
    "PYDEVD_IPYTHON_COMPATIBLE_DEBUGGING": "1",
    "PYDEVD_IPYTHON_CONTEXT": "interactiveshell.py, run_code, run_code",
}


class _Socket:
    """As much of one as pydevd uses."""

    def __init__(self, on_message: Callable[[Json], None]) -> None:
        self.incoming: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._on_message, self._written = on_message, b""

    def recv(self, size: int) -> bytes:
        return self.incoming.get()

    def sendall(self, data: bytes) -> None:
        self._written += data
        head, _, body = self._written.partition(b"\r\n\r\n")
        if body and len(body) == int(head.partition(b":")[2]):
            self._written = b""
            self._on_message(json.loads(body))


def end_steps() -> None:
    """Lets all threads run."""
    sys.modules["_pydevd_bundle.pydevd_thread_lifecycle"].resume_threads("*")


def _guard(
    method: Callable[..., Any], is_muted: Callable[[], bool], before: Callable[[], object] = int
) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if is_muted():
            return None
        try:
            before()
            return method(*args, **kwargs)
        except KeyboardInterrupt:  # pydevd would stop again in the next line
            end_steps()
            raise

    return call


class Adapter:
    """Make it on the main thread. No thread stops while it `is_muted`."""

    def __init__(
        self,
        on_event: Callable[[Json], None],
        is_muted: Callable[[], bool],
        on_expression: Callable[[], None],
    ) -> None:
        """`on_expression` is called before a breakpoint's condition or message is evaluated."""
        self._on_event, self._serials = on_event, itertools.count(1)
        self._waiting: dict[int, Callable[[Json], None]] = {}
        self._socket = _Socket(self._receive)
        self._plain_hook = sys.breakpointhook
        with mock.patch.dict(os.environ, _ENVIRONMENT):
            importlib.import_module("debugpy._vendored.force_pydevd")
        self._debugpys_hook, sys.breakpointhook = sys.breakpointhook, self._plain_hook
        pydevd: Any = sys.modules["pydevd"]
        with (
            mock.patch.object(pydevd, "start_client", lambda host, port: self._socket),
            mock.patch.object(pydevd, "INTERACTIVE_MODE_AVAILABLE", False),
        ):
            pydevd.settrace(
                "memory",
                suspend=False,
                wait_for_ready_to_run=False,
                notify_stdin=False,
                dont_trace_start_patterns=tuple(sys.modules["debugpy"].__path__),
            )
        self._debugger = pydevd.get_global_debugger()
        # They keep reading the clock, and no cell would count as repeatable.
        for thread in list(self._debugger.created_pydb_daemon_threads) if preload.library else ():
            preload.library.redoubt_ignore_clock(ctypes.c_ulong(thread.ident))
        for name in ("set_suspend", "do_wait_suspend"):
            setattr(self._debugger, name, _guard(getattr(self._debugger, name), is_muted))
        for name in ("handle_breakpoint_condition", "handle_breakpoint_expression"):
            guarded = _guard(getattr(self._debugger, name), is_muted, on_expression)
            setattr(self._debugger, name, guarded)

    def trace_again(self) -> None:
        """Before Python 3.12, an interrupt at a breakpoint ends the tracing, and so does pdb."""
        if sys.version_info < (3, 12) and not sys.gettrace():
            self._debugger.enable_tracing()

    def serve_breakpoint(self, serves: bool) -> None:
        """The builtin, which else starts pdb."""
        sys.breakpointhook = self._debugpys_hook if serves else self._plain_hook

    def _receive(self, message: Json) -> None:
        if message["type"] == "event":
            self._on_event(message)
        elif callback := self._waiting.pop(message.get("request_seq", 0), None):
            callback(message)

    def ask(self, command: str, arguments: Json) -> Json:
        """Returns the response's body, or raises RuntimeError."""
        module = sys.modules["_pydevd_bundle.pydevd_process_net_command_json"]
        if not hasattr(module.PyDevJsonCommandProcessor, f"on_{command.lower()}_request"):
            raise RuntimeError(f"debugpy has no {command}")  # and would not answer
        responses: queue.SimpleQueue[Json] = queue.SimpleQueue()
        self._waiting[serial := next(self._serials)] = responses.put
        request = {"type": "request", "seq": serial, "command": command, "arguments": arguments}
        data = json.dumps(request).encode()
        self._socket.incoming.put(b"Content-Length: %d\r\n\r\n%s" % (len(data), data))
        if not (response := responses.get())["success"]:
            raise RuntimeError(response.get("message") or f"debugpy has refused this {command}")
        return dict(response.get("body") or {})
