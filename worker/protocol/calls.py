"""The worker's calls to the kernel; see enum call_type in common/protocol.h."""

import os
import select
import threading

from redoubt_protocol import Call, Child, Frame

from . import channel
from .encoding import Json, decode_json

_READ_SIZE = 1 << 16
_one_at_a_time = threading.RLock()


def _encode(call: int, *parts: bytes) -> bytes:
    return call.to_bytes(4, "little") + channel.join_parts(parts)


def _drop_answers() -> None:
    """Those of calls that were interrupted."""
    while select.select([Child.ANSWERS], [], [], 0)[0] and os.read(Child.ANSWERS, _READ_SIZE):
        continue


def send(call: int, request: int, *parts: bytes) -> None:
    channel.send(Frame.CALL, request, _encode(call, *parts))


def prepare_hold() -> bytes:
    """The record of a call that C code makes."""
    _drop_answers()
    return channel.make_record(Frame.CALL, 0, _encode(Call.HOLD, b"{}"))


def call(kind: int, request: int, *parts: bytes) -> Json:
    """Blocks until it returns. A forked child gets no answer."""
    if channel.in_forked_child():
        return {}
    with _one_at_a_time:
        _drop_answers()
        send(kind, request, *parts)
        line = bytearray()
        while b"\n" not in line[-_READ_SIZE:]:
            if not (piece := os.read(Child.ANSWERS, _READ_SIZE)):
                return {}
            line += piece
    return dict(decode_json(bytes(line.partition(b"\n")[0])))
