"""Runs `redoubt serve` on a free port of loopback."""

import http.client
import json
import os
import subprocess
import sys

from harness import BLAS_FLAGS, PATIENCE, REDOUBT


class Server:
    def __init__(self, base, *flags, key=None):
        self.base = base
        for name in ("work", "runtime"):
            (base / name).mkdir(exist_ok=True)
        env = os.environ | {
            "XDG_STATE_HOME": str(base / "state"),
            "JUPYTER_RUNTIME_DIR": str(base / "runtime"),
        }
        with (base / "serve.log").open("w") as log:
            self.process = subprocess.Popen(
                [REDOUBT, "serve", "--port=0", f"--python={sys.executable}", *BLAS_FLAGS, *flags],
                cwd=base / "work",
                env=env | {"REDOUBT_API_KEY": key or ""},
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        lines = [self.process.stdout.readline().strip() for _ in range(2 if key else 3)]
        assert all(lines), self.log
        self.env = {"E2B_API_KEY": key} | dict(line.split("=") for line in lines)
        self.host, port = self.env["E2B_API_URL"].removeprefix("http://").split(":")
        self.port, self.key = int(port), {"x-api-key": self.env["E2B_API_KEY"]}

    @property
    def log(self):
        return (self.base / "serve.log").read_text()

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.process.terminate()
        self.process.communicate(timeout=PATIENCE)

    def send(self, method, path, body=None, headers=None):
        """Returns the connection, whose answer has not been read."""
        connection = http.client.HTTPConnection(self.host, self.port, timeout=4 * PATIENCE)
        connection.request(
            method, path, json.dumps(body) if isinstance(body, dict) else body, headers or {}
        )
        return connection

    def ask(self, *request):
        connection = self.send(*request)
        try:
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def create(self, **body):
        """Returns the headers for requests into it."""
        status, reply = self.ask("POST", "/v2/sandboxes", body, self.key)
        assert status == 201, reply
        made = json.loads(reply)
        return {"e2b-sandbox-id": made["sandboxID"], "x-access-token": made["envdAccessToken"]}

    def evaluate(self, sandbox, code):
        lines = self.ask("POST", "/execute", {"code": code}, sandbox)[1].splitlines()
        (result,) = (each for each in map(json.loads, lines) if each["type"] in ("result", "error"))
        return result.get("text", result)
