"""The descriptors to init: frames in, records out."""

import contextlib
import itertools
import os
import select
import struct
from collections.abc import Callable, Iterable, Iterator

from redoubt_protocol import Child, Record

MAX_FRAME_SIZE = 256 << 20

_RECORD = struct.Struct("<6I")
_FRAME = struct.Struct("<3I")
_SIZE = struct.Struct("<I")
_RECORD_SIZE = select.PIPE_BUF - _RECORD.size
_READ_SIZE = 1 << 16

Bytes = bytes | bytearray | memoryview
Part = Bytes | list[bytes]

copying = False  # a fork that is made now is the worker's own, not a cell's
close_shm: Callable[[], None] | None = None  # while that is open

_worker_pid = os.getpid()
_pending = select.epoll.fromfd(Child.PENDING).poll
_serials = itertools.count()
_write = os.write  # cells may patch the module


def keep_from_programs() -> None:
    for fd in range(Child.REQUESTS, Child.DRAINED + 1):
        os.set_inheritable(fd, False)


def in_forked_child() -> bool:
    return os.getpid() != _worker_pid


def tell_init(kind: int, request: int = 0, pid: int = 0) -> None:
    _write(Child.RECORDS, _RECORD.pack(Record.MAGIC, kind, 0, request, pid, 0))


def end_burst() -> None:
    """Before whatever may write past sys.stdout."""
    if close := close_shm:
        close()


def announce_fork(pid: int) -> None:
    """So that init lets it outlive the worker."""
    tell_init(Record.FORK, pid=pid)


def take_over() -> None:
    """Make this process the worker, without what the dead one had not read."""
    global _worker_pid
    _worker_pid = os.getpid()
    while has_frame() and os.read(Child.REQUESTS, _READ_SIZE):
        continue
    end_burst()


def _await_drain() -> None:
    """Let what C code and children wrote to fds 1 and 2 go out first."""
    # Twice at most: a child that never stops writing would never let the pipes be seen empty.
    for _ in range(2):
        tell_init(Record.DRAIN)
        os.eventfd_read(Child.DRAINED)
        if not _pending(0, 1):
            return


def _send_run(kind: int, request: int, payload: memoryview) -> None:
    sender = (os.getpid() << 10 | next(_serials) & 0x3FF) & 0xFFFFFFFF
    try:
        for start in range(0, len(payload), _RECORD_SIZE):
            piece = payload[start : start + _RECORD_SIZE]
            last = start + _RECORD_SIZE >= len(payload)
            place = Record.LAST if last else Record.MIDDLE if start else Record.FIRST
            _write(
                Child.RECORDS,
                _RECORD.pack(Record.MAGIC, place, kind, request, sender, len(piece)) + piece,
            )
    except BaseException:
        with contextlib.suppress(OSError):
            _write(
                Child.RECORDS, _RECORD.pack(Record.MAGIC, Record.ABANDON, kind, request, sender, 0)
            )
        raise


def make_record(kind: int, request: int, payload: bytes) -> bytes:
    """For a frame that fits into one."""
    return _RECORD.pack(Record.MAGIC, Record.WHOLE, kind, request, 0, len(payload)) + payload


def send(kind: int, request: int, payload: bytes = b"") -> None:
    """Send one frame. Safe in any thread, signal handler or forked child, and to interrupt."""
    end_burst()
    if _pending(0, 1):
        _await_drain()
    size = len(payload)
    if size <= _RECORD_SIZE:
        _write(Child.RECORDS, make_record(kind, request, payload))
    elif size <= MAX_FRAME_SIZE:
        _send_run(kind, request, memoryview(payload))
    else:
        raise ValueError(
            f"this output is {size >> 20} MiB, and one message holds at most "
            f"{MAX_FRAME_SIZE >> 20} MiB"
        )
    end_burst()  # of another thread: this one's next text must not overtake the frame


def join_parts(parts: Iterable[Part]) -> bytes:
    pieces: list[Bytes] = []
    for part in parts:
        if isinstance(part, list):
            pieces += (_SIZE.pack(sum(map(len, part))), *part)
        else:
            pieces += (_SIZE.pack(part.nbytes if isinstance(part, memoryview) else len(part)), part)
    return b"".join(pieces)


def split_parts(payload: memoryview) -> Iterator[memoryview]:
    while payload:
        end = _SIZE.size + _SIZE.unpack_from(payload)[0]
        yield payload[_SIZE.size : end]
        payload = payload[end:]


def _read_exactly(size: int) -> bytes:
    pieces = []
    while size:
        piece = os.read(Child.REQUESTS, min(size, _READ_SIZE))
        if not piece:
            raise EOFError
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def has_frame() -> bool:
    return bool(select.select([Child.REQUESTS], [], [], 0)[0])


def receive() -> tuple[int, int, memoryview]:
    """One frame: its type, id and payload. Raises EOFError when the kernel asks for the end."""
    size, kind, request = _FRAME.unpack(_read_exactly(_FRAME.size))
    return kind, request, memoryview(_read_exactly(size))
