"""Keeps what a cell prints in IPython 9's history, for %notebook, without a wrapper on `write`."""

import sys
from typing import Any

from IPython.core import history

from ..output.streams import OutStream


class OutputHistory:
    """In place of the shell's `_tee`."""

    def __init__(self, shell: Any, name: str) -> None:
        self._shell, self._count = shell, shell.execution_count
        self._stream = getattr(sys, name)
        self._type = "out_stream" if name == "stdout" else "err_stream"
        self._outer: list[str] | None = None

    def __enter__(self) -> None:
        if type(self._stream) is OutStream:
            self._outer, self._stream.transcript = self._stream.transcript, []

    def __exit__(self, *exception: object) -> None:
        if type(self._stream) is not OutStream:
            return
        texts, self._stream.transcript = self._stream.transcript, self._outer
        if texts and self._outer is not None:
            self._outer += texts
        if texts and (manager := self._shell.history_manager):
            output = vars(history)["HistoryOutput"](self._type, {"stream": texts})
            manager.outputs[self._count].insert(0, output)
