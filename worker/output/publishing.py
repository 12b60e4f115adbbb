"""Sends IOPub messages, through the hooks that libraries may set."""

import threading
from collections.abc import Callable, Iterable

from redoubt_protocol import Frame

from ..protocol import channel
from ..protocol.encoding import Json, encode_json, encode_output
from . import parents

Hook = Callable[[Json], Json | None]


def _as_bytes(buffer: channel.Bytes) -> channel.Bytes:
    view = memoryview(buffer)
    return view if view.c_contiguous else view.tobytes()


def publish(
    kind: str,
    content: Json,
    metadata: Json | None = None,
    buffers: Iterable[channel.Bytes] | None = None,
) -> None:
    parts: list[channel.Part] = [kind.encode(), encode_json(metadata or {}), encode_output(content)]
    payload = channel.join_parts([*parts, *map(_as_bytes, buffers or ())])
    channel.send(Frame.PUBLISH, parents.pinned.get()[0], payload)


class Hooks(threading.local):
    """One thread's hooks. Each returns the message, changed or not, or None to swallow it."""

    def __init__(self) -> None:
        self.items: list[Hook] = []

    def publish(self, kind: str, content: Json) -> None:
        message: Json = {
            "header": {"msg_type": kind},
            "msg_type": kind,
            "parent_header": parents.current_header(),
            "metadata": {},
            "content": content,
        }
        for hook in self.items:
            changed = hook(message)
            if changed is None:
                return
            message = changed
        publish(message["header"]["msg_type"], message["content"], message["metadata"])


class Publisher:
    """What ipykernel's streams, display publisher and display hook all offer."""

    _hooks: Hooks

    def register_hook(self, hook: Hook) -> None:
        self._hooks.items.append(hook)

    def unregister_hook(self, hook: Hook) -> bool:
        if hook not in self._hooks.items:
            return False
        self._hooks.items.remove(hook)
        return True

    @property
    def parent_header(self) -> Json:
        return parents.current_header()

    @parent_header.setter
    def parent_header(self, parent: Json) -> None:
        parents.pin(parent)

    def set_parent(self, parent: Json) -> None:
        parents.pin(parent)
