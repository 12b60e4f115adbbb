"""sys.stdout and sys.stderr. Nothing is held back, so a crash loses no text."""

import codecs
import io
import os
import sys
from typing import Any

from redoubt_protocol import Child, Frame

from ..protocol import channel
from ..protocol.encoding import encode_text
from ..protocol.stdout_shm import StdoutShm
from . import parents
from .publishing import Hook, Hooks, Publisher

_CHUNK = 1 << 20
_get_pin = parents.pinned.get


class _BinaryStream(io.BufferedIOBase):
    def __init__(self, text: "OutStream") -> None:
        self._text = text
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def write(self, data: Any) -> int:
        view = memoryview(data)
        self._text.write(self._decoder.decode(view.tobytes()))
        return view.nbytes

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._text.fileno()

    def flush(self) -> None:
        self._text.flush()

    def close(self) -> None:
        """Stay open: a discarded TextIOWrapper closes its buffer, and the session goes on."""


class OutStream(Publisher, io.TextIOBase):
    encoding = "UTF-8"
    errors = "replace"
    line_buffering = False
    mode = "w"

    def __init__(self, name: str, fd: int, kind: int) -> None:
        self.name = name
        self.buffer = _BinaryStream(self)
        self._fd = fd
        self._kind = kind
        self._hooks = Hooks()
        self._line: list[str] | None = None
        self._shm = StdoutShm(self._transcribe) if kind == Frame.STDOUT else None
        self._put: Any = self._shm and self._shm.put
        self._burst: parents.Pin | None = None  # whose text the shared buffer may be open for
        self.transcript: list[str] | None = None  # while it is a list, it gets all the text
        os.register_at_fork(after_in_child=self._hold_lines)

    def _hold_lines(self) -> None:
        """Forked workers print at the same time, so each sends only whole lines."""
        self._line, self._burst = None if channel.copying else [], None

    def register_hook(self, hook: Hook) -> None:
        channel.end_burst()
        self._shm = self._burst = None
        super().register_hook(hook)

    def _transcribe(self, text: str) -> None:
        if self.transcript is not None:
            self.transcript.append(text)

    def _send(self, text: str) -> None:
        if self._hooks.items:
            self._hooks.publish("stream", {"name": self.name, "text": text})
        elif len(text) > _CHUNK:
            for start in range(0, len(text), _CHUNK):
                self._send(text[start : start + _CHUNK])
        elif text:
            pin, self._burst = _get_pin(), None
            channel.send(self._kind, pin[0], encode_text(text))
            self._transcribe(text)
            if self._shm and pin[0] and self._line is None and self._shm.note_write(pin[0]):
                self._burst = pin

    def write(self, text: str) -> int:
        if self._burst is _get_pin():
            try:
                if "\0" not in text:
                    self._put(text.encode())
                    return len(text)
            except (ValueError, TypeError, AttributeError):
                pass
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text)}")
        if self._line is None:
            self._send(text)
        else:
            self._line.append(text)
            if "\n" in text or "\r" in text:
                self.flush()
        return len(text)

    def flush(self) -> None:
        if self._line:
            held, self._line = self._line, []
            self._send("".join(held))

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._fd

    def reconfigure(self, **settings: object) -> None:
        """Scripts ask for UTF-8 or for line buffering, and both hold already."""

    def close(self) -> None:
        """Stay open, since later cells print here too."""


def install() -> None:
    sys.stdout = OutStream("stdout", Child.STDOUT, Frame.STDOUT)
    sys.stderr = OutStream("stderr", Child.STDERR, Frame.STDERR)


def flush() -> None:
    """Flush whatever a cell has put in their place, which may be anything."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except Exception:
            continue
