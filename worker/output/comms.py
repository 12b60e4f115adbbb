"""Comms, with the interface of the `comm` package, which need not be installed."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterable
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets.utils.importstring import import_item

from ..protocol import channel
from ..protocol.encoding import Json
from ..runtime.background import is_beside_cell
from ..tracking import audit
from . import streams
from .publishing import publish

Buffers = Iterable[channel.Bytes] | None
Callback = Callable[[Json], object]
Target = Callable[["Comm", Json], object]

_log = logging.getLogger("Comm")


class Comm:
    def __init__(
        self,
        target_name: str = "comm",
        data: Json | None = None,
        metadata: Json | None = None,
        buffers: Buffers = None,
        comm_id: str | None = None,
        primary: bool = True,
        target_module: str | None = None,
        **ignored: object,
    ) -> None:
        with audit.unobserved():  # the id is the page's concern, and no part of a widget's value
            self.comm_id = comm_id or os.urandom(16).hex()
        self.target_name = target_name
        self.target_module = target_module
        self.primary = primary
        self.kernel = getattr(InteractiveShell.instance(), "kernel", None)
        self._msg_callback: Callback | None = None
        self._close_callback: Callback | None = None
        self._closed = primary
        if primary:
            self.open(data, metadata, buffers)

    def publish_msg(
        self,
        msg_type: str,
        data: Json | None = None,
        metadata: Json | None = None,
        buffers: Buffers = None,
        **fields: object,
    ) -> None:
        streams.flush()
        content = {"comm_id": self.comm_id, "data": {} if data is None else data, **fields}
        publish(msg_type, content, metadata, buffers)

    def open(
        self, data: Json | None = None, metadata: Json | None = None, buffers: Buffers = None
    ) -> None:
        names = {"target_name": self.target_name, "target_module": self.target_module}
        self.publish_msg("comm_open", data, metadata, buffers, **names)
        manager.register_comm(self)
        self._closed = False

    def send(
        self, data: Json | None = None, metadata: Json | None = None, buffers: Buffers = None
    ) -> None:
        self.publish_msg("comm_msg", data, metadata, buffers)

    def close(
        self,
        data: Json | None = None,
        metadata: Json | None = None,
        buffers: Buffers = None,
        deleting: bool = False,
    ) -> None:
        # A forked child only has copies, whose end says nothing about the worker's comms.
        if self._closed or channel.in_forked_child():
            return
        self._closed = True
        manager.unregister_comm(self)
        self.publish_msg("comm_close", data, metadata, buffers)

    def on_msg(self, callback: Callback | None) -> None:
        self._msg_callback = callback

    def on_close(self, callback: Callback | None) -> None:
        self._close_callback = callback

    def handle_msg(self, message: Json) -> None:
        if self._msg_callback and is_beside_cell():  # whose figures are not finished
            self._msg_callback(message)
        elif self._msg_callback:
            events = InteractiveShell.instance().events
            events.trigger("pre_execute")
            self._msg_callback(message)
            events.trigger("post_execute")  # which shows the figures that the callback drew

    def handle_close(self, message: Json) -> None:
        if self._close_callback:
            self._close_callback(message)


class CommManager:
    def __init__(self) -> None:
        self.comms: dict[str, Comm] = {}
        self.targets: dict[str, Target] = {}

    def register_target(self, target_name: str, f: Target | str) -> None:
        self.targets[target_name] = import_item(f) if isinstance(f, str) else f

    def unregister_target(self, target_name: str, f: object = None) -> Target:
        return self.targets.pop(target_name)

    def register_comm(self, comm: Comm) -> str:
        self.comms[comm.comm_id] = comm
        return comm.comm_id

    def unregister_comm(self, comm: Comm) -> None:
        self.comms.pop(comm.comm_id, None)

    def get_comm(self, comm_id: str) -> Comm | None:
        return self.comms.get(comm_id)

    def comm_open(self, stream: object, identity: object, message: Json) -> None:
        content = message["content"]
        comm = Comm(content["target_name"], comm_id=content["comm_id"], primary=False)
        self.register_comm(comm)
        with contextlib.ExitStack() as unless_accepted:
            unless_accepted.callback(comm.close)
            if comm.target_name in self.targets:
                self.targets[comm.target_name](comm, message)
                unless_accepted.pop_all()

    def comm_msg(self, stream: object, identity: object, message: Json) -> None:
        if comm := self.get_comm(message["content"]["comm_id"]):
            comm.handle_msg(message)

    def comm_close(self, stream: object, identity: object, message: Json) -> None:
        if comm := self.comms.pop(message["content"]["comm_id"], None):
            comm._closed = True
            comm.handle_close(message)

    def resend_widgets(self) -> None:
        """The page may show values that no widget has any more."""
        for comm in list(self.comms.values()):
            with contextlib.suppress(Exception):
                widget: Any = getattr(comm._msg_callback, "__self__", None)
                widget.send_state()

    def dispatch(self, kind: str, message: Json) -> None:
        try:
            getattr(self, kind)(None, None, message)
        except Exception:
            _log.exception("Exception in %s for %s", kind, message["content"].get("comm_id"))


manager = CommManager()


def take_over(package: Any) -> None:
    """Make the `comm` package hand out these, or widgets would be silently inert."""
    package.create_comm = Comm
    package.get_comm_manager = lambda: manager
