"""The requests that run beside a cell, from that cell's start until the last of them has ended.

The tracker watches one execution at a time. So one that ends while others go on reports just the
names that it may have changed, and the cell itself, or the last to end, reports all that happened.
"""

import asyncio
import contextlib
import contextvars
import ctypes
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from redoubt_protocol import Frame

from ..analysis.read_set import ReadSet
from ..ipython import introspection
from ..ipython.cells import transform
from ..output import comms, errors, parents
from ..protocol import channel
from ..protocol.encoding import Json, mend_text
from ..protocol.request import Request
from ..runtime.background import SubshellThread
from ..tracking import audit, readiness
from ..tracking.beside import CellBeside
from ..tracking.outcome import Company, Ending
from ..tracking.tracker import Tracker
from . import cells

# A cell that has ended gives the others so long, since one report for all is the most exact.
_PATIENCE_SECONDS = 0.2


@dataclass(eq=False, repr=False)
class _Member:
    request: Request
    cell: CellBeside | None = None
    may_write: bool = False
    thread: threading.Thread | None = None
    is_armed: bool = False


class Overlap:
    def __init__(
        self,
        shell: Any,
        tracker: Tracker,
        loop: asyncio.AbstractEventLoop,
        send_done: Callable[[Request, Json, bytes], None],
    ) -> None:
        self._shell, self._tracker, self._loop, self._send_done = shell, tracker, loop, send_done
        self._lock = threading.Condition()
        self.has_cell = False  # the one that came first still runs
        self._members: list[_Member] = []
        self._unreported: list[_Member] = []  # those that may have written since the last report
        self._reported: set[str] = set()  # the keys that they have told of meanwhile
        self._serial = 0  # of the next report

    @property
    def is_open(self) -> bool:
        return self.has_cell or bool(self._members)

    def admit(self, request: Request, context: contextvars.Context) -> None:
        """Or passes over it, and the kernel sends it again when it can run alone."""
        member = _Member(request)
        with self._lock:
            try:
                if not self.is_open or not self._prepare(member):
                    return
                if not request.options["on_loop"]:
                    work = (self._serve, member)
                    member.thread = SubshellThread(target=context.run, args=work, daemon=True)
                    member.thread.start()
            except Exception:
                return
            self._members.append(member)
            self._unreported += [member] if member.may_write else []
            channel.send(Frame.STARTED, request.id)
        if not member.thread:
            context.run(self._serve, member)

    def _prepare(self, member: _Member) -> bool:
        """Returns false if names have to be restored first, which nothing may run beside."""
        request, tracker = member.request, self._tracker
        if request.options["do"].startswith("comm_"):
            member.may_write = True
            return request.options["on_loop"] or not tracker.waiting
        if request.options["do"] != "execute_request":
            return not introspection.awaited(request, tracker.waiting)
        content = request.message()["content"]
        expressions = content.get("user_expressions") or {}
        source = transform(self._shell, mend_text(content["code"]))
        cell = member.cell = CellBeside(tracker, "\n".join([source, *expressions.values()]))
        member.may_write = cell.may_write
        return not (
            readiness.list_awaited(tracker, cell.found)
            or readiness.find_refusal(tracker, cell.found)
        )

    def _run(self, request: Request) -> Json:
        verb, message = request.options["do"], request.message()
        parents.enter_aside(request.id, message)
        if verb == "execute_request":
            return cells.run(self._shell, message["content"], request.options)
        if not verb.startswith("comm_"):
            return introspection.serve(request, self._shell.kernel, self._tracker)
        comms.manager.dispatch(verb, message)
        return {}

    def _serve(self, member: _Member) -> None:
        request = member.request
        with self._lock:  # until it has been announced
            pass
        try:
            try:
                member.is_armed = True
                reply = self._run(request)
            finally:
                member.is_armed = False
        except BaseException as error:
            reply = {"status": "error", **errors.describe(error)}
            with contextlib.suppress(Exception):
                reply = cells.show_error(self._shell, error) if member.cell else reply
        reply |= {"execution_count": request.options["count"]} if member.cell else {}
        with self._lock:
            if self.has_cell:
                self._end(member, reply)
            else:
                self._loop.call_soon_threadsafe(self._end_after_cell, member, reply)

    def _end(self, member: _Member, reply: Json) -> None:
        facts = b""
        if member.cell and member.may_write:
            facts, keys = member.cell.report()
            self._reported |= keys
        self._members.remove(member)
        self._send_done(member.request, reply, facts)
        self._lock.notify_all()

    def _end_after_cell(self, member: _Member, reply: Json) -> None:
        if member.thread:
            member.thread.join()
        if not member.may_write or sum(each.may_write for each in self._members) > 1:
            with self._lock:
                self._end(member, reply)
        else:
            self._members.remove(member)
            options = member.request.options | {"serial": self._serial}
            found = ReadSet(self._tracker.analyse())
            audit.end_statement(0, False, 0)
            ending = Ending(options, time.monotonic() - member.request.began, 0)
            self._send_done(member.request, reply, self.finish(found, ending))
        if not self._members:
            audit.end_statement(0, False, 0)

    @contextlib.contextmanager
    def ending_cell(self, needs_all_ended: bool) -> Iterator[None]:
        with self._lock:
            if needs_all_ended:
                self._lock.wait_for(lambda: not self._members)
            elif self._members:
                self._lock.wait_for(lambda: not self._members, _PATIENCE_SECONDS)
            self.has_cell = False
            yield

    def finish(self, found: ReadSet, ending: Ending) -> bytes:
        """The tracker's, with all that has run since its last."""
        tracker, going_on = self._tracker, [each for each in self._members if each.may_write]
        for member in self._unreported:
            # As for a thread that has ended. A widget's callback may have changed anything.
            held = member.cell.at_risk if member.cell else set(tracker.values.of)
            tracker.background.groups.append((set(), held))
            if member.cell:
                member.cell.merge_into(found)
        changing = (each.cell.at_risk for each in going_on if each.cell)
        ending.company = Company(
            bool(self._unreported), bool(self._members), self._reported, set().union(*changing)
        )
        facts = tracker.finish(found, ending)
        self._unreported, self._reported = going_on, set()
        self._serial = ending.options["serial"] + 1
        if self._members:
            tracker.begin(tracker.analyse())
            audit.begin_statement()
        return facts

    def interrupt(self) -> None:
        """The oldest, which has become the kernel's own. A system call is not cut short."""
        if (oldest := next(iter(self._members), None)) and oldest.is_armed:
            if not oldest.thread:
                raise KeyboardInterrupt
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(oldest.thread.ident or 0), ctypes.py_object(KeyboardInterrupt)
            )
