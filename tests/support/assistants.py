"""Talks to `redoubt mcp` line by line, with the environment that MCP clients give a server."""

import itertools
import json
import os
import queue
import re
import subprocess
import sys
import threading

from harness import BLAS_FLAGS, PATIENCE, REDOUBT, assert_no_sanitizer_report, children

STATELESS = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
POLICY = [f"--python={sys.executable}"]
POLICY += [f"{flag}={os.environ[flag.removeprefix('--env=')]}" for flag in BLAS_FLAGS]
# A cell for `Assistant.start`, which runs until it is stopped.
SLEEP = "print('go', flush=True); __import__('time').sleep(100)"


def prepare(base):
    """The working folder and the environment for a server."""
    for name in ("home", "work"):
        (base / name).mkdir(exist_ok=True)
    return base / "work", {"HOME": str(base / "home"), "PATH": os.environ["PATH"]}


def request(number, method, **params):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


class Outcome:
    """The result of a tool."""

    def __init__(self, result):
        self.blocks = result["content"]
        assert self.blocks[0]["type"] == "text"
        self.text = self.blocks[0]["text"]
        self.failed = result["isError"]
        self.images = [block for block in self.blocks if block["type"] == "image"]


class Assistant:
    def __init__(self, base, *flags, policy=POLICY, reading=True):
        self.folder, env = prepare(base)
        self.state = base / "home/.local/state/redoubt"
        self._log = base / "mcp.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [REDOUBT, "mcp", *policy, *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self.folder,
                env=env,
            )
        self.unclaimed = []
        self._lines = queue.Queue()
        self._numbers = itertools.count(1)
        self.reader = threading.Thread(target=self._read, daemon=True)
        if reading:
            self.reader.start()

    def _read(self):
        for line in self.process.stdout:
            self._lines.put(line)
        self._lines.put(b"")

    def stop(self):
        self.process.stdin.close()
        status = self.process.wait(PATIENCE)
        assert_no_sanitizer_report(self._log.read_text())
        return status

    def kernels(self):
        return children(self.process.pid)

    def write(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n"
        self.process.stdin.write(line)
        self.process.stdin.flush()

    def await_message(self, wanted=lambda message: True):
        while not (found := next(filter(wanted, self.unclaimed), None)):
            line = self._lines.get(timeout=PATIENCE)
            assert line, self._log.read_text()
            self.unclaimed.append(json.loads(line.decode()))
        self.unclaimed.remove(found)
        return found

    def send(self, method, **params):
        number = next(self._numbers)
        self.write(request(number, method, **params))
        return number

    def await_reply(self, number):
        return self.await_message(lambda message: message.get("id") == number)

    def ask(self, method, **params):
        return self.await_reply(self.send(method, **params))

    def submit(self, tool, **arguments):
        return self.send("tools/call", name=tool, arguments=arguments)

    def collect(self, number):
        return Outcome(self.await_reply(number)["result"])

    def call(self, tool, **arguments):
        return self.collect(self.submit(tool, **arguments))

    def run(self, code, **arguments):
        return self.call("execute", code=code, **arguments)

    def output(self, code, **arguments):
        """The lines that a cell puts out, without Redoubt's own."""
        outcome = self.run(code, **arguments)
        assert not outcome.failed, outcome.text
        return "\n".join(re.findall(r"(?m)^(?!\[redoubt\]).+", outcome.text))

    def await_progress(self, token, message):
        def wanted(found):
            params = found.get("params", {})
            return (params.get("progressToken"), params.get("message")) == (token, message)

        return self.await_message(wanted)["params"]

    def start(self, code, until="go", **arguments):
        """Submits a cell, and returns once its progress reads `until`."""
        token, arguments = f"token-{next(self._numbers)}", {"code": code, **arguments}
        meta = {"progressToken": token}
        number = self.send("tools/call", name="execute", arguments=arguments, _meta=meta)
        self.await_progress(token, until)
        return number

    def cancel(self, number):
        params = {"requestId": number}
        self.write({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})
