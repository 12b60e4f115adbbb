"""Serves debug requests on a thread of its own. kernel/jupyter/debugger.c is the other side."""

import contextlib
import json
import linecache
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from IPython.core.inputtransformer2 import leading_empty_lines

from redoubt_protocol import Child, Frame

from ..ipython.compiler import cell_file_name
from ..protocol import channel
from ..protocol.encoding import Json, encode_json
from ..tracking.tracker import Tracker
from ..values.kinds import WORKER_FOLDER
from .adapter import Adapter, end_steps
from .explorer import FIRST_REFERENCE, Explorer

_EDITS = ("evaluate", "setVariable", "setExpression", "copyToGlobals", "goto")
# These run the user's code, which may never end, so other threads serve them.
_SLOW = (*_EDITS, "variables", "inspectVariables", "richInspectVariables", "completions")
_SLOW_THREADS = 3
_ECHO_SECONDS = 0.1  # more than worker/runtime/interrupts.py takes for one
_MAX_SOURCE_SIZE = 16 << 20

_caught: list[Any] = []  # by an expression in a stopped frame


def _send(message: Json) -> None:
    channel.send(Frame.DEBUGGED, 0, encode_json(message))


def _start_hidden(work: Callable[[], None]) -> None:
    """debugpy neither traces it, nor lets `threading` list it."""
    thread: Any = threading.Thread(target=work, name="debugger", daemon=True)
    thread.is_pydev_daemon_thread = thread.pydev_do_not_trace = True
    thread.start()


def _check_names(*names: str) -> None:
    for name in names:
        if not name.isidentifier():
            raise ValueError(f"{name!r} is no name of a variable")


class Debugger:
    """Make it on the main thread, which stops only while it `runs_users_code`."""

    def __init__(self, shell: Any, tracker: Tracker, runs_users_code: Callable[[], bool]) -> None:
        self._explorer = Explorer(shell, tracker)
        self.has_edited = False  # the user has run code or set a value; the owner clears it
        self.is_muted = False
        self._shell, self._runs_users_code = shell, runs_users_code
        self._adapter: Adapter | None = None
        self._failure = ""
        self._epoch, self._set_up = 0, threading.Condition()
        self._is_attached = self._is_stopped = False
        self._cells: dict[str, str] = {}  # by their files
        self._scopes: set[int] = set()
        self._handlers: dict[str, Callable[[Json], Json]] = {
            "attach": self._attach,
            "configurationDone": lambda arguments: {},
            "disconnect": self._disconnect,
            "dumpCell": self._dump_cell,
            "source": self._read_source,
            "setBreakpoints": self._set_breakpoints,
            "stackTrace": self._trace_stack,
            "scopes": self._list_scopes,
            "variables": self._list_variables,
            "inspectVariables": lambda arguments: {"variables": self._explorer.list_all()},
            "richInspectVariables": self._show_variable,
            "copyToGlobals": self._copy_to_globals,
            "modules": self._list_modules,
        }
        try:
            self._adapter = Adapter(self._on_event, self._may_not_stop, self._note_edit)
        except Exception as error:
            self._failure = f"debugpy cannot start: {error!r}"
        self._slow: queue.SimpleQueue[tuple[int, Json]] = queue.SimpleQueue()
        for work in (self._read_requests, *[self._answer_slow] * _SLOW_THREADS):
            _start_hidden(work)

    def _note_edit(self) -> None:
        self.has_edited = True

    def _may_not_stop(self) -> bool:
        if self.is_muted or not self._is_attached or channel.in_forked_child():
            return True
        return threading.current_thread() is threading.main_thread() and not self._runs_users_code()

    def begin_cell(self) -> None:
        self._explorer.forget()
        if self._adapter and self._is_attached:
            self._adapter.trace_again()
            if not self._is_stopped:
                end_steps()  # one may have gone past the end of the last cell

    def set_up(self, setup: Json) -> None:
        """A restored worker has the breakpoints of its checkpoint, and a new one has none."""
        self._epoch = 0
        for request in [{"command": "disconnect"}, *setup["requests"].values()]:
            with contextlib.suppress(Exception):  # a file has gone since
                self._serve(request)
        with self._set_up:
            self._epoch = setup["epoch"]
            self._set_up.notify()

    def _read_requests(self) -> None:
        with open(Child.DEBUG, "rb", closefd=False) as lines:
            for line in lines:
                with contextlib.suppress(ValueError, TypeError):  # it is empty, or cut off
                    self._take(*json.loads(line))

    def _take(self, epoch: int, number: int, request: Json) -> None:
        with self._set_up:
            self._set_up.wait_for(lambda: self._epoch >= epoch)
        if epoch != self._epoch:
            return
        if request["command"] in _SLOW:
            self._slow.put((number, request))
        else:
            self._answer(number, request)

    def _answer_slow(self) -> None:
        while True:
            self._answer(*self._slow.get())

    def _answer(self, number: int, request: Json) -> None:
        progress = self._shell.progress
        was_undisturbed = progress.undisturbed is None
        try:
            _send({"id": number, "body": self._serve(request)})
        except BaseException as error:
            text = f"the request lacks {error}" if type(error) is KeyError else str(error)
            _send({"id": number, "failure": text or type(error).__name__})
        # debugpy takes an interrupt for the failure of an expression, and stays stopped.
        if request["command"] in _SLOW and was_undisturbed and progress.undisturbed is not None:
            time.sleep(_ECHO_SECONDS)
            if self._is_stopped:
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    def _serve(self, request: Json) -> Json:
        command, arguments = request["command"], request.get("arguments") or {}
        looks = command == "evaluate" and arguments["expression"].strip().isidentifier()
        self.has_edited |= command in _EDITS and not looks
        if command in ("terminate", "launch", "restart"):
            raise ValueError(f"a kernel has no {command}")
        handler = self._handlers.get(command)
        return handler(arguments) if handler else self._ask(command, arguments)

    def _ask(self, command: str, arguments: Json) -> Json:
        if not self._adapter:
            raise RuntimeError(self._failure)
        return self._adapter.ask(command, arguments)

    def _on_event(self, event: Json) -> None:
        if event["event"] in ("stopped", "continued"):
            self._is_stopped = event["event"] == "stopped"
            self._scopes.clear()
        if self._epoch:
            _send({"event": event["event"], "body": event.get("body")})

    def _attach(self, arguments: Json) -> Json:
        rules = [{"path": f"{WORKER_FOLDER.rstrip('/')}/**", "include": False}]
        rules += [{"module": name, "include": False} for name in ("IPython", "asyncio")]
        own = {"rules": rules, "justMyCode": arguments.get("justMyCode", True)}
        body = self._ask("attach", own)
        self._ask("configurationDone", {})
        self._note_attached(True)
        return body

    def _disconnect(self, arguments: Json) -> Json:
        self._note_attached(False)
        self._cells.clear()
        self._explorer.forget()
        return self._ask("disconnect", {"terminateDebuggee": False})

    def _note_attached(self, is_attached: bool) -> None:
        self._is_attached, self._is_stopped = is_attached, False
        if self._adapter:
            self._adapter.serve_breakpoint(is_attached)

    def _count_blank_lines(self, path: object) -> int:
        """IPython drops those at the top of a cell, and the client counts them."""
        lines = self._cells.get(str(path), "").splitlines(keepends=True)
        return len(lines) - len(leading_empty_lines(lines))  # type: ignore[no-untyped-call, unused-ignore]

    def _dump_cell(self, arguments: Json) -> Json:
        code = arguments["code"]
        self._cells[path := cell_file_name(code)] = code
        self._write_cell(path)
        return {"sourcePath": path}

    def _write_cell(self, path: str) -> None:
        lines = self._cells[path].splitlines(keepends=True)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w", encoding="utf-8") as file:
            file.writelines(lines[self._count_blank_lines(path) :])

    def _read_source(self, arguments: Json) -> Json:
        if (path := arguments["source"]["path"]) in self._cells:
            return {"content": self._cells[path]}
        if os.path.isfile(path) and os.path.getsize(path) > _MAX_SOURCE_SIZE:
            raise ValueError(f"{path} is over {_MAX_SOURCE_SIZE >> 20} MiB")
        # It has the cells that have run, and knows a file's encoding.
        if not (lines := linecache.getlines(path)):
            raise FileNotFoundError("source unavailable")
        return {"content": "".join(lines)}

    def _set_breakpoints(self, arguments: Json) -> Json:
        if (path := arguments["source"]["path"]) in self._cells:
            self._write_cell(path)  # a rollback may have taken it
        blank = self._count_blank_lines(path)
        moved = [
            each | {"line": max(each["line"] - blank, 1)}
            for each in arguments.get("breakpoints", [])
        ]
        body = self._ask("setBreakpoints", {"source": arguments["source"], "breakpoints": moved})
        for each in body["breakpoints"]:
            each["line"] += blank
        return body

    def _trace_stack(self, arguments: Json) -> Json:
        body = self._ask("stackTrace", arguments)
        for frame in body["stackFrames"]:
            source = frame.get("source", {})
            frame["line"] += self._count_blank_lines(source.get("path"))
        return body

    def _list_scopes(self, arguments: Json) -> Json:
        body = self._ask("scopes", arguments)
        self._scopes.update(each["variablesReference"] for each in body["scopes"])
        return body

    def _list_variables(self, arguments: Json) -> Json:
        if (reference := arguments["variablesReference"]) >= FIRST_REFERENCE:
            return {"variables": self._explorer.list_children(reference)}
        found = self._ask("variables", arguments)["variables"]
        is_scope = reference in self._scopes
        return {
            "variables": [v for v in found if not is_scope or self._explorer.is_users(v["name"])]
        }

    def _show_variable(self, arguments: Json) -> Json:
        if not (name := arguments["variableName"]).isidentifier():
            return {"data": {}, "metadata": {}}  # one of debugpy's groups
        if self._is_stopped and arguments.get("frameId"):
            catch = f"__import__('sys').modules[{__name__!r}]._caught.append({name})"
            self._ask("evaluate", {"expression": catch, "frameId": arguments["frameId"]})
            value = _caught.pop()
        elif name in self._shell.user_ns:
            value = self._shell.user_ns[name]
        else:
            raise NameError(f"name {name!r} is not defined")
        data, metadata = self._shell.display_formatter.format(value)
        return {"data": data, "metadata": metadata}

    def _copy_to_globals(self, arguments: Json) -> Json:
        _check_names(target := arguments["dstVariableName"], source := arguments["srcVariableName"])
        request = {"expression": f"globals()[{target!r}]", "value": source}
        return self._ask("setExpression", request | {"frameId": arguments["srcFrameId"]})

    def _list_modules(self, arguments: Json) -> Json:
        paths = {
            n: getattr(m, "__dict__", {}).get("__file__") for n, m in sys.modules.copy().items()
        }
        modules = [
            {"id": number, "name": name, "path": path}
            for number, (name, path) in enumerate(paths.items())
            if str(path).endswith(".py")
        ]
        start = arguments.get("startModule", 0)
        end = start + (arguments.get("moduleCount") or len(modules))
        return {"modules": modules[start:end], "totalModules": len(modules)}
