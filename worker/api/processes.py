"""Programs that a client runs beside the cells. It asks for their output until they have ended."""

import base64
import contextlib
import fcntl
import os
import select
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass

from ..protocol.encoding import Json

# A process waits once it has written this much that the client has not taken.
_PIPE_SIZE = 1 << 20
_LOOK_SECONDS = 0.002


@dataclass(eq=False, repr=False)
class _Process:
    popen: subprocess.Popen[bytes]
    outputs: dict[str, int]  # those that have not ended


_processes: dict[str, _Process] = {}


def without_colours(environment: Mapping[str, str]) -> dict[str, str]:
    """The shell forces them on, for what a notebook shows."""
    return {k: v for k, v in environment.items() if k not in ("CLICOLOR_FORCE", "FORCE_COLOR")}


def _start(request: Json) -> Json:
    popen = subprocess.Popen(
        request["arguments"],
        bufsize=0,
        stdin=subprocess.PIPE if request["stdin"] else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=request["folder"],
        env=without_colours(os.environ) | request["env"],
        start_new_session=True,  # so that a cell's interrupt passes it by
    )
    pipes = {name: getattr(popen, name) for name in ("stdin", "stdout", "stderr")}
    for pipe in filter(None, pipes.values()):
        os.set_blocking(pipe.fileno(), False)
        with contextlib.suppress(OSError):  # the user's quota of pipe memory is used up
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
    outputs = {name: pipes[name].fileno() for name in ("stdout", "stderr")}
    _processes[request["id"]] = _Process(popen, outputs)
    return {"pid": popen.pid}


def _find_status(process: _Process) -> int | None:
    """Popen would take one that is no child, as in a restored worker or a fork, for a success."""
    if process.popen.returncode is None:
        os.waitid(os.P_PID, process.popen.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    return process.popen.poll()


def _forget(identity: str) -> None:
    popen = _processes.pop(identity).popen
    popen.returncode = 0  # its pid may be another's by now
    for pipe in filter(None, (popen.stdin, popen.stdout, popen.stderr)):
        pipe.close()


def _take_news(identity: str) -> Json:
    try:
        process = _processes[identity]
        status = _find_status(process)
    except (KeyError, ChildProcessError):
        if identity in _processes:
            _forget(identity)
        return {"lost": True}
    news: Json = {}
    for name, fd in list(process.outputs.items()):
        with contextlib.suppress(BlockingIOError):
            if data := os.read(fd, _PIPE_SIZE):
                news[name] = base64.b64encode(data).decode()
            else:
                del process.outputs[name]
    # What it has left running may write on, and would die of a pipe that is closed.
    if status is not None and not process.outputs:
        _forget(identity)
        news["closed"] = True
    return news if status is None else news | {"status": status}


def _poll(request: Json) -> Json:
    """Waits up to `seconds` for news. `ended` are those whose status the client has."""
    deadline = time.monotonic() + request["seconds"]
    while True:
        news = {each: _take_news(each) for each in request["ids"]}
        known = {each: {"status"} for each in request["ended"]}
        left = deadline - time.monotonic()
        if left <= 0 or any(found.keys() - known.get(each, ()) for each, found in news.items()):
            return {"news": news}
        poller = select.poll()
        for each in request["ids"]:
            for fd in _processes[each].outputs.values():
                poller.register(fd, select.POLLIN)
        is_ending = any(not _processes[each].outputs for each in request["ids"])
        poller.poll(1000 * min(left, _LOOK_SECONDS if is_ending else left))


def _find_running(request: Json) -> subprocess.Popen[bytes]:
    with contextlib.suppress(KeyError, ChildProcessError):
        if _find_status(process := _processes[request["id"]]) is None:
            return process.popen
    raise ProcessLookupError("that process has ended")


def _signal(request: Json) -> Json:
    os.killpg(_find_running(request).pid, request["signal"])
    return {}


def _feed(request: Json) -> Json:
    """Without `content`, it closes the input."""
    pipe = _find_running(request).stdin
    if not pipe or pipe.closed:
        raise ValueError("that process's standard input is closed")
    if "content" not in request:
        pipe.close()
        return {}
    return {"size": pipe.write(base64.b64decode(request["content"])) or 0}


def serve(request: Json) -> Json:
    actions = {"start": _start, "poll": _poll, "signal": _signal, "feed": _feed}
    return {"status": "ok"} | actions[request["action"]](request)
