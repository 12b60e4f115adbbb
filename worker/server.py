"""Takes the kernel's requests from one asyncio loop, which keeps running between cells."""

import asyncio
import contextlib
import contextvars
import errno
import functools
import os
import signal
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from redoubt_protocol import Call, Effect, Frame

from .analysis.analysis import Analysis
from .analysis.known_names import IDENTIFIER
from .analysis.read_set import ReadSet
from .api import values
from .checkpoints.checkpoint_manager import CheckpointManager
from .ipython import cells, forks, introspection, magics
from .ipython.compiler import cell_file_name
from .output import comms, errors, parents, streams
from .output.prompts import Prompts
from .output.publishing import publish
from .protocol import calls, channel, effects
from .protocol.effects import Effects
from .protocol.encoding import Json, decode_json, encode_json, encode_text
from .protocol.request import Request
from .restore.passes import VERBS, Passes
from .runtime import background, open_files
from .runtime.interrupts import Interrupts
from .subshells.listener import Listener, Received
from .subshells.overlap import Overlap
from .tracking import readiness, variables
from .tracking.outcome import Ending
from .tracking.tracker import Tracker
from .values.namespace import is_name

if TYPE_CHECKING:
    from .debugging.debugger import Debugger

_CELLS = ("execute_request", "replay", "rerun")
_COMM_MESSAGES = ("comm_open", "comm_msg", "comm_close")


class Server:
    def __init__(self, shell: Any, loop: asyncio.AbstractEventLoop, prompts: Prompts) -> None:
        self._shell = shell
        self._loop = loop
        self._prompts = prompts
        self._tracker = Tracker(shell, loop)
        self._overlap = Overlap(shell, self._tracker, loop, self._end_beside)
        self._listener = Listener(loop, self._receive, self._take_beside)
        self._interrupts = Interrupts(loop, shell.progress.note_interrupt, self._overlap.interrupt)
        self._checkpoints = CheckpointManager(self._tracker, loop)
        self._passes = Passes(shell, self._tracker, self._checkpoints)
        shell.list_variables = functools.partial(variables.take, self._tracker)
        self._read_set = ReadSet(self._tracker.analyse())
        shell.kernel.list_waiting = lambda: list(self._tracker.waiting)
        shell.compile.on_renamed = self._announce_file_name
        shell.before_import = self._tracker.note_coming_import
        shell.after_import = self._tracker.note_import
        shell.find_cause = lambda error: self._tracker.lost.find_cause_of(
            error, self._read_set.keys | self._read_set.usage.texts
        )
        self._kept: dict[str, Any] = {}  # the names that a refreshed cell has to leave as they are
        self._suspended: list[memoryview] = []  # the message of the request that has made a call
        self._was_healed = False  # beneath the replay overlay, which has come down since
        # One context for all cells: numpy and decimal keep their settings in it.
        self._context = contextvars.copy_context()
        self._cell_running = self._is_introspection = False
        self._task: asyncio.Task[None] | None = None
        self._finished = False
        self._fork_request: Request | None = None
        self._debugger: Debugger | None = None
        self._is_in_callback = False

    def run(self) -> None:
        self._interrupts.install()
        self._listener.listen_on_loop()
        signal.signal(signal.SIGURG, self._on_nudge)
        channel.send(Frame.READY, 0, encode_json(self._shell.kernel.info()))
        while not self._finished:
            # asyncio lets these two out of a task, which ends only that task.
            with contextlib.suppress(KeyboardInterrupt, SystemExit):
                self._loop.run_forever()
            if channel.in_forked_child():
                forks.end_child()
            if self._fork_request:
                self._fork(self._fork_request)
        self._tracker.saver.catch_up()

    def _fork(self, request: Request) -> None:
        self._fork_request = None
        self._leave_overlay()
        reply = self._checkpoints.fork(request.options, request.effects)
        if reply is None:
            info = self._shell.kernel.info() if request.options["dump"] else {}
            channel.send(Frame.READY, 0, encode_json(info | {"comms": list(comms.manager.comms)}))
        else:
            self._send_done(request, reply, b"")

    def _leave_overlay(self) -> None:
        if self._was_healed:
            self._was_healed = False
            self._passes.leave_overlay()

    def _on_nudge(self, number: int, frame: object) -> None:
        if self._overlap.has_cell and not channel.in_forked_child() and channel.has_frame():
            self._listener.start_thread()

    def _read_request(self, number: int, payload: memoryview) -> Request:
        options, code, facts, *parts = channel.split_parts(payload)
        return Request(number, decode_json(options), code, facts, parts, self._set_up_debugger)

    def _take_beside(self, frame: Received) -> bool:
        if frame[0] != Frame.REQUEST:
            return False
        request = self._read_request(*frame[1:])
        if request.options["beside"] and not request.options["on_loop"]:
            self._overlap.admit(request, self._context.copy())
            return True
        return False

    def _end_beside(self, request: Request, reply: Json, facts: bytes) -> None:
        self._done(request, reply, facts)
        if not self._overlap.has_cell:
            self._save_rest(request)

    def _receive(self, frame: Received | None) -> None:
        if frame is None:
            self._finished = True
            self._loop.stop()
            return
        kind, number, payload = frame
        if kind == Frame.DEBUG_SETUP:
            self._set_up_debugger(payload)
            return
        request = self._read_request(number, payload)
        if kind == Frame.RETURN:
            request.parts, self._suspended = self._suspended, []
        if request.options["beside"]:
            self._overlap.admit(request, self._context.copy())
            return
        if request.options["do"] == "fork":
            # A running loop belongs to its process.
            self._fork_request = request
            self._loop.stop()
            return
        context = self._context.copy() if self._cell_running else self._context
        context.run(self._serve, request)

    def _set_up_debugger(self, setup: memoryview) -> None:
        from .debugging.debugger import Debugger

        self._debugger = self._debugger or Debugger(
            self._shell,
            self._tracker,
            lambda: self._cell_running or self._is_in_callback or self._overlap.is_open,
        )
        self._debugger.set_up(decode_json(setup))

    def _serve(self, request: Request) -> None:
        verb = request.options["do"]
        if self._debugger and not self._cell_running:
            self._debugger.is_muted = verb in (*VERBS, "replay", "rerun")
            if verb in _CELLS:
                self._debugger.begin_cell()
        if not self._cell_running:
            self._interrupts.install()
            self._interrupts.forget_echo()
            self._leave_overlay()
            self._tracker.saver.catch_up()
        try:
            if verb not in _CELLS:
                request.await_files()
            if verb in _CELLS:
                self._start_cell(request)
            elif verb in _COMM_MESSAGES:
                self._serve_comm(request)
            elif verb == "redoubt_analyse_request":
                self._done(request, self._analyse(request.message()["content"]["code"]))
            elif verb == "variables":
                self._done(request, {"values": variables.take(self._tracker)})
            elif verb in VERBS:
                self._done(
                    request, *self._passes.serve(request.options, request.code, request.effects)
                )
            else:
                self._serve_lookup(request)
        except BaseException as error:
            request.await_files()
            self._cell_running = self._cell_running and verb == "variables"
            if not self._cell_running:
                self._overlap.has_cell = False
                self._listener.stop_thread()
            if verb == "execute_request":
                publish("error", errors.describe(error))
            self._done(request, _failure(request, error))

    def _interruptibly(
        self, request: Request, work: Callable[[], Json], file_name: str = ""
    ) -> Json:
        def begin() -> Json:
            channel.send(Frame.STARTED, request.id, encode_text(file_name))
            return work()

        return self._interrupts.call(begin)

    def _announce_file_name(self, name: str) -> None:
        request, _ = parents.pinned.get()
        if self._cell_running and request and not self._shell.progress.depth:
            channel.send(Frame.STARTED, request, encode_text(name))

    def _done(
        self, request: Request, reply: Json, facts: bytes = b"", call: int | None = None
    ) -> None:
        """With a `call`, the request is only suspended."""
        if channel.in_forked_child():
            forks.end_child()
        streams.flush()
        try:
            self._send_done(request, reply, facts, call)
        except Exception as error:  # a reply that is too large, or no JSON
            self._send_done(request, _failure(request, error), facts)

    def _send_done(
        self, request: Request, reply: Json, facts: bytes, call: int | None = None
    ) -> None:
        summary = {
            "failed": reply.get("status") == "error",
            "exit": bool(self._shell.exit_now),
            "undisturbed": self._shell.progress.undisturbed or 0,
            "background": background.count(self._loop)
            if request.options["do"] in ("replay", "open")
            else int(self._tracker.background.is_running),
            "unsaved": self._tracker.saver.is_behind and self._may_save_later(request),
            "unhashed": bool(self._tracker.saver.unhashed and request.options["forks"]),
            "memory": self._checkpoints.measure_memory(),
            "system_time": int(os.times().system * 1e6),
            "count": min(max(self._shell.execution_count, 1), 1 << 30),
        }
        parts = encode_json(summary), encode_json(reply), facts
        if call is None:
            channel.send(Frame.DONE, request.id, channel.join_parts(parts))
        else:
            self._suspended = request.parts
            calls.send(call, request.id, *parts)

    def _may_save_later(self, request: Request) -> bool:
        """Tasks would change the values before the request to fork comes."""
        tasks = asyncio.all_tasks(self._loop) - {self._task}
        return bool(request.options["forks"]) and not (
            tasks or request.options["saves_first"] or self._overlap.is_open
        )

    def _save_rest(self, request: Request) -> None:
        if self._tracker.saver.is_behind and not self._may_save_later(request):
            self._tracker.saver.catch_up()

    def _analyse(self, code: str) -> Json:
        """What would keep a rewound session from being as good as a new one."""
        analysis = Analysis(self._shell.input_transformer_manager.transform_cell)
        analysis.read(cells.transform(self._shell, code))
        is_busy = self._tracker.background.is_running or background.has_more_to_do(self._loop)
        return {"status": "ok", "uses_history": analysis.uses_history(), "background": is_busy}

    def _serve_lookup(self, request: Request) -> None:
        if awaited := introspection.awaited(request, self._tracker.waiting):
            self._call_restore(request, awaited)
            return
        work = functools.partial(introspection.serve, request, self._shell.kernel, self._tracker)
        self._done(request, self._interruptibly(request, work))

    def _serve_comm(self, request: Request) -> None:
        def dispatch() -> Json:
            comms.manager.dispatch(request.options["do"], message)
            return {}

        message, newest = request.message(), parents.newest()
        # There is no telling what a callback reads.
        if request.options["do"] == "comm_msg" and self._tracker.waiting:
            self._call_restore(request, self._tracker.waiting)
            return
        token = parents.enter(request.id, message)
        try:
            self._is_in_callback = True
            self._interruptibly(request, dispatch)
        finally:
            self._is_in_callback = False
            parents.pinned.reset(token)
            parents.set_newest(newest)
        seconds = time.monotonic() - request.began
        self._done(request, {}, self._tracker.finish_callback(request.options, seconds))
        self._save_rest(request)

    def _read_cell(self, request: Request) -> cells.Cell:
        if request.options["do"] == "replay":
            # An Output widget that is entered with no parent loses count of its nesting.
            parents.enter(0, {"header": {"msg_id": "replay", "msg_type": "execute_request"}})
            return cells.Cell(decode_json(request.code), request.options)
        message = request.message()
        parents.enter(request.id, message)
        if request.options["do"] == "rerun":
            return cells.Cell(decode_json(request.code), request.options)
        content = message["content"]
        expressions = content.get("user_expressions")
        expressions = expressions if isinstance(expressions, dict) else {}
        return cells.Cell(content["code"], request.options, message["metadata"], expressions)

    def _call_restore(self, request: Request, keys: set[str], more: Effects | None = None) -> None:
        needs = more or Effects()
        for key in keys:
            needs.add(Effect.READ, key)
        self._done(request, {}, needs.encode(), Call.RESTORE)

    def _is_ready_for(self, request: Request, cell: cells.Cell, found: ReadSet) -> bool:
        tracker, options, more = self._tracker, request.options, Effects()
        missing = readiness.list_missing(tracker, found) if options["heal"] else []
        for name in missing:
            more.add(Effect.LACKED, name)
        # IPython takes a first word for a magic unless it is a variable.
        first = tracker.waiting.intersection(IDENTIFIER.findall(cell.code[:100])[:1])
        awaited = readiness.list_awaited(tracker, found) | (
            first & self._shell.magics_manager.magics["line"].keys()
        )
        awaited |= tracker.waiting & self._kept.keys()
        if self._is_introspection:
            awaited = set(filter(is_name, tracker.waiting & found.analysis.loads.keys()))
        flags = []
        if (
            options["hashes"]
            and self._may_save_later(request)
            and readiness.lacks_hashes(tracker, found)
        ):
            tracker.saver.is_urgent = True
            flags.append("hashes")
        if options["overlaid"] and tracker.uses_resources(found):
            flags.append("tied")
        for flag in flags:
            more.add(Effect.FLAG, flag)
        if awaited or missing or flags:
            self._call_restore(request, awaited, more)
        return not (awaited or missing or flags)

    def _prepare_cell(self, request: Request) -> None:
        """For one that is not replayed."""
        tracker, found = self._tracker, self._read_set
        if refusal := readiness.find_refusal(tracker, found):
            self._read_set = ReadSet(tracker.analyse())
        words = request.options.get("command", "").split()

        def prelude() -> None:
            if "result" in request.options:
                magics.show(request.options["result"])
            if error := refusal or tracker.lost.find_among(words[1:]):
                raise error

        self._shell.prelude = prelude
        if not refusal:
            tracker.lost.offer_deletion(filter(found.analysis.only_deletes, found.analysis.deletes))
        if request.options["overlaid"]:
            self._passes.enter_overlay()

    def _start_cell(self, request: Request) -> None:
        cell, options = self._read_cell(request), request.options
        replayed, shows_result = options["do"] == "replay", options["shows_result"]
        values.room = options["save"] if options["do"] == "execute_request" else None
        if replayed:
            self._passes.prepare_step(options, request.effects)
        kept = effects.decode(request.effects) if options["do"] == "rerun" else ()
        self._kept = {key: self._tracker.namespace.get(key) for _, key, _ in kept}
        source = cells.transform(self._shell, cell.code)
        expressions = [text for text in cell.user_expressions.values() if isinstance(text, str)]
        analysis = self._tracker.analyse(source, *expressions, from_line=options["from_line"])
        self._read_set = self._tracker.begin(analysis)
        self._is_introspection = options["introspects"] and readiness.is_introspection(
            self._tracker, self._read_set
        )
        request.await_files()
        self._shell.prelude = None
        if not replayed:
            if not self._is_ready_for(request, cell, self._read_set):
                return
            self._prepare_cell(request)
        cells.prepare(self._shell, cell)
        self._shell.displayhook.keeps_results = not (self._is_introspection or shows_result)
        self._shell.displayhook.replayed_source = source if replayed or shows_result else None
        self._prompts.allowed, self._prompts.got_password = request.options["allow_stdin"], False
        self._cell_running = True
        self._overlap.has_cell = options["do"] == "execute_request" and not self._is_introspection
        if self._overlap.has_cell and options["listens"]:
            self._listener.start_thread()
        if cells.is_async(self._shell, cell, source):
            self._task = self._loop.create_task(self._run_async_cell(request, cell, source))
            return
        try:
            work = functools.partial(cells.run, self._shell, cell, source)
            reply = self._interruptibly(request, work, cell_file_name(cell.code))
        except BaseException:
            reply = cells.reply_to_escaped_error(self._shell, cell)
        self._end_cell(request, reply)

    async def _run_async_cell(self, request: Request, cell: cells.Cell, source: str) -> None:
        async def begin() -> Json:
            channel.send(Frame.STARTED, request.id, encode_text(cell_file_name(cell.code)))
            return await cells.run_async(self._shell, cell, source)

        announce_once = functools.cache(lambda: channel.send(Frame.AWAITING, request.id))
        try:
            reply = await self._interrupts.drive(begin(), announce_once)
        except BaseException:
            reply = cells.reply_to_escaped_error(self._shell, cell)
        self._context = contextvars.copy_context()  # a task works on a copy
        self._end_cell(request, reply)

    def _end_cell(self, request: Request, reply: Json) -> None:
        self._cell_running = self._prompts.allowed = False
        if channel.in_forked_child():
            forks.end_child()
        shell, found, tracker = self._shell, self._read_set, self._tracker
        open_files.flush_appends(map(shell.user_ns.get, found.keys | found.analysis.stores))
        tracker.note_library_objects(found)
        if request.options["do"] == "replay" and not request.options["resumes"]:
            self._done(
                request, reply, self._passes.restorer.end_step(found.keys, request.options["forks"])
            )
            return
        if self._is_introspection:
            tracker.pass_over()
            self._done(request, reply)
            return
        for key, value in self._kept.items():
            tracker.namespace.put(key, value)
            found.analysis.forget(key)
        self._kept = {}
        if request.options["overlaid"] and request.options["do"] == "rerun":
            self._passes.detach_files()
            self._was_healed = True
        if self._debugger and self._debugger.has_edited:
            self._debugger.has_edited, found.sees_all = False, True
            found.analysis.give_up()
        line, words = shell.progress.command or (0, "")
        lacked = shell.lacked if reply.get("ename") == "NameError" else None
        ending = Ending(
            request.options,
            time.monotonic() - request.began,
            shell.progress.completed,
            failed=reply.get("status") == "error",
            interrupted=shell.progress.undisturbed is not None,
            lacked=tracker.lost.met if tracker.lost.met in tracker.waiting else lacked,
            results=shell.displayhook.stored,
            got_password=self._prompts.got_password,
            stopped_at=line,
        )
        with self._overlap.ending_cell(needs_all_ended=bool(line)):
            facts = self._overlap.finish(found, ending)
        self._listener.stop_thread()
        if request.options["saves_first"]:
            tracker.saver.catch_up()
        if line and request.options["do"] != "replay":
            self._done(request, {"line": line, "words": words}, facts, Call.COMMAND)
        else:
            self._done(request, reply, facts)
        self._save_rest(request)


def _failure(request: Request, error: BaseException) -> Json:
    count = {"execution_count": request.options["count"]} if "count" in request.options else {}
    # By name, since WebAssembly has other numbers.
    name = errno.errorcode.get(error.errno or 0) if isinstance(error, OSError) else None
    number = {"errno": name} if name else {}
    return {"status": "error", **errors.describe(error), **count, **number}
