"""input() and getpass(), answered by the client that sent the cell."""

import builtins
import getpass

from IPython.core.error import StdinNotImplementedError

from redoubt_protocol import Call

from ..protocol import calls, channel, passwords
from ..protocol.encoding import encode_json
from ..runtime.background import is_beside_cell
from . import parents, streams

_END_OF_INPUT = "\x04"


class Prompts:
    def __init__(self) -> None:
        self.allowed = False
        self.got_password = False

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
        if is_beside_cell():
            raise StdinNotImplementedError("input cannot be asked for while another cell runs.")
        if not self.allowed:
            what = "getpass" if password else "raw_input"
            raise StdinNotImplementedError(
                f"{what} was called, but this frontend does not support input requests."
            )
        self.got_password |= password
        streams.flush()
        content = encode_json({"prompt": str(prompt), "password": password})
        try:
            result = calls.call(Call.INPUT, parents.pinned.get()[0], content)
        except KeyboardInterrupt:
            raise KeyboardInterrupt("Interrupted by user") from None
        answer: str | None = result.get("text")
        if answer is None or answer == _END_OF_INPUT:
            raise EOFError
        if password:
            passwords.add(answer)
        return answer
