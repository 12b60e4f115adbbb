"""input() and getpass(), answered by the client that sent the cell."""

import builtins
import getpass
import os
import select
import threading

from IPython.core.error import StdinNotImplementedError

from ..protocol import channel, passwords
from ..protocol.encoding import decode_json, encode_json
from . import parents, streams

_READ_SIZE = 1 << 16
_MAX_QUESTION_SIZE = 16 << 10  # as in kernel/session/session.c
_END_OF_INPUT = "\x04"


def _drop_stale_answers() -> None:
    while select.select([channel.ANSWERS_FD], [], [], 0)[0]:
        if not os.read(channel.ANSWERS_FD, _READ_SIZE):
            return


def _read_answer() -> str | None:
    line = bytearray()
    while b"\n" not in line[-_READ_SIZE:]:
        piece = os.read(channel.ANSWERS_FD, _READ_SIZE)
        if not piece:
            return None
        line += piece
    answer: str | None = decode_json(bytes(line.partition(b"\n")[0]))
    return answer


def consult(question: str, values: object = None) -> str:
    """Asks the kernel itself, about this session."""
    if channel.in_forked_child():
        return ""
    if len(encode_json(question)) > _MAX_QUESTION_SIZE:
        return f"!that line is longer than {_MAX_QUESTION_SIZE} bytes"
    _drop_stale_answers()
    channel.send(channel.PROMPT, 0, encode_json({"redoubt": question, "values": values}))
    return _read_answer() or ""


class Prompts:
    def __init__(self) -> None:
        self.allowed = False
        self.got_password = False
        self._one_at_a_time = threading.RLock()

    def install(self) -> None:
        def ask_for_line(prompt: object = "") -> str:
            """Read a line from the Jupyter client."""
            return self.ask(prompt, password=False)

        def ask_for_password(prompt: str = "Password: ", *args: object, **kwargs: object) -> str:
            """Read a line from the Jupyter client, which hides it."""
            return self.ask(prompt, password=True)

        builtins.input = ask_for_line
        getpass.getpass = ask_for_password

    def ask(self, prompt: object, password: bool) -> str:
        if channel.in_forked_child():
            raise EOFError("a forked process cannot ask for input")
        if not self.allowed:
            what = "getpass" if password else "raw_input"
            raise StdinNotImplementedError(
                f"{what} was called, but this frontend does not support input requests."
            )
        self.got_password |= password
        streams.flush()
        content = encode_json({"prompt": str(prompt), "password": password})
        try:
            with self._one_at_a_time:
                _drop_stale_answers()
                channel.send(channel.PROMPT, parents.pinned.get()[0], content)
                answer = _read_answer()
        except KeyboardInterrupt:
            raise KeyboardInterrupt("Interrupted by user") from None
        if answer is None or answer == _END_OF_INPUT:
            raise EOFError
        if password:
            passwords.add(answer)
        return answer
