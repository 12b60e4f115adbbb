"""The worker's calls to the kernel; see enum call_type in common/protocol.h."""

import os
import select

from redoubt_protocol import Child, Frame

from . import channel
from .encoding import Json, decode_json

_READ_SIZE = 1 << 16


def send(call: int, request: int, *parts: bytes) -> None:
    channel.send(Frame.CALL, request, call.to_bytes(4, "little") + channel.join_parts(parts))


def call(kind: int, request: int, *parts: bytes) -> Json:
    """Blocks until it returns. A forked child gets no answer."""
    if channel.in_forked_child():
        return {}
    while select.select([Child.ANSWERS], [], [], 0)[0] and os.read(Child.ANSWERS, _READ_SIZE):
        continue  # the return of a call that was interrupted
    send(kind, request, *parts)
    line = bytearray()
    while b"\n" not in line[-_READ_SIZE:]:
        if not (piece := os.read(Child.ANSWERS, _READ_SIZE)):
            return {}
        line += piece
    return dict(decode_json(bytes(line.partition(b"\n")[0])))
