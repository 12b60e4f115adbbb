"""One request of the kernel: its options, and the client's message if it passes one on."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from redoubt_protocol import Frame

from . import channel
from .encoding import Json, decode_json


@dataclass(eq=False, repr=False)
class Request:
    id: int
    options: Json
    code: memoryview
    effects: memoryview
    parts: list[memoryview]  # of the client's message
    on_debug_setup: Callable[[memoryview], None]
    began: float = field(default_factory=time.monotonic)

    def await_files(self) -> None:
        """Waits until the sandbox's view of the files, refreshed meanwhile, is up to date."""
        if self.options.pop("waits", False):
            with contextlib.suppress(EOFError):
                while (frame := channel.receive())[0] != Frame.PROCEED:
                    self.on_debug_setup(frame[2])
            self.began = time.monotonic()

    def message(self) -> Json:
        header, parent, metadata, content = map(decode_json, self.parts[:4])
        return {
            "header": header,
            "msg_id": header.get("msg_id"),
            "msg_type": header["msg_type"],
            "parent_header": parent,
            "metadata": metadata,
            "content": content,
            "buffers": self.parts[4:],
        }
