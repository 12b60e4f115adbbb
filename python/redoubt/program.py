"""Finds the program `redoubt`, and runs it as a child."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from redoubt.errors import StartError

LOG_TAIL = 16384

Input = bytes | socket.socket


def find_program() -> str:
    """$REDOUBT, else the one that was installed with this package, else the first on PATH."""
    site = Path(__file__).parents[1]
    # `pip install --target` puts it in the first. Else the package is in PREFIX/lib/pythonX/*.
    places = [site / "bin/redoubt", *(prefix / "bin/redoubt" for prefix in site.parents[2:3])]
    own = next((str(place) for place in places if place.is_file()), None)
    found = os.environ.get("REDOUBT") or own or shutil.which("redoubt")
    if not found:
        raise StartError("the program `redoubt` is neither beside this package nor on PATH")
    return os.path.abspath(found)


@dataclass(frozen=True)
class Ending:
    status: int
    output: bytes
    log: str

    @property
    def cause(self) -> str:
        if self.status < 0:
            return f"it was killed by signal {-self.status}"
        return self.log or f"it exited with status {self.status}"


def _read_log(file: IO[bytes]) -> str:
    """Without moving the offset, which the child shares."""
    start = max(os.fstat(file.fileno()).st_size - LOG_TAIL, 0)
    lines = os.pread(file.fileno(), LOG_TAIL, start).decode(errors="replace").splitlines()
    return "\n".join(
        line.removeprefix("redoubt: ") for line in lines if not line.startswith("See `redoubt ")
    )


def _hide_values(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Moves each --env into a variable, since every user can read a command line."""
    words, variables = list(arguments), {}
    for index, word in enumerate(itertools.takewhile(lambda word: word != "--", arguments)):
        if word.startswith("--env="):
            name = f"REDOUBT_ENV_{index}"
            words[index], variables[name] = f"--env-in={name}", word.removeprefix("--env=")
    return words, variables


class Child:
    """A run of the program, in a process group of its own so that Ctrl-C does not reach it."""

    def __init__(
        self, arguments: Sequence[str], folder: str, env: Mapping[str, str], given: Input = b""
    ) -> None:
        """`given` is its standard input."""
        if not os.path.isdir(folder):
            raise StartError(f"there is no folder {folder} to work in")
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - closed in _await_end
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._reading = threading.Lock()
        arguments, variables = _hide_values(arguments)
        try:
            with tempfile.TemporaryFile() as source:
                if isinstance(given, bytes):
                    os.pwrite(source.fileno(), given, 0)
                self._process = subprocess.Popen(
                    [find_program(), *arguments],
                    cwd=folder,
                    env={**os.environ, **env, **variables, "JPY_PARENT_PID": str(os.getpid())},
                    stdin=source if isinstance(given, bytes) else given.fileno(),
                    stdout=self._output,
                    stderr=self._log,
                    start_new_session=True,
                )
        except (OSError, ValueError) as error:
            raise StartError(f"cannot run redoubt: {error}") from None
        self.ended: Future[Ending] = Future()
        self.ended.set_running_or_notify_cancel()  # so that no waiter's cancelling ends it
        threading.Thread(target=self._await_end, name="redoubt-child", daemon=True).start()

    def _await_end(self) -> None:
        status = self._process.wait()
        with self._reading, self._output, self._log:
            self._output.seek(0)
            ending = Ending(status, self._output.read(), _read_log(self._log))
        self.ended.set_result(ending)

    def read_log(self) -> str:
        with self._reading:
            if not self._log.closed:
                return _read_log(self._log)
        return self.ended.result().log

    def stop(self) -> None:
        self._process.terminate()
