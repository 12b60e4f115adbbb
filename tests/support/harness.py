"""Starts Redoubt as Jupyter does, and talks to it through jupyter_client."""

import contextlib
import copy
import json
import os
import queue
import re
import subprocess
import sys
import time
from pathlib import Path
from types import MappingProxyType

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

ROOT = Path(__file__).resolve().parents[2]
REDOUBT = str(Path(os.environ.get("REDOUBT", ROOT / "build/redoubt")).resolve())
# An emulated guest is many times slower.
PATIENCE = 300 if {"REDOUBT_GUEST", "REDOUBT_SLOW"} & os.environ.keys() else 60
# Some processors need these for OpenBLAS to work at all.
BLAS_FLAGS = [f"--env={name}" for name in os.environ if name.startswith("OPENBLAS_")]
SEGFAULT = "import ctypes\nctypes.string_at(0)"
# As a Kernel's `spec`, it starts ipykernel in Redoubt's place.
IPYKERNEL_SPEC = {"argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]}


def plain(text):
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


def assert_no_sanitizer_report(log):
    assert not re.search("Sanitizer|runtime error:", log), log


def wait_until(condition, what):
    """For what has no event to wait on, like another process's end."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


def children(pid):
    """A thread that ends meanwhile leaves its children to another, so the search begins anew."""
    while True:
        tasks = []
        try:
            tasks = list(Path(f"/proc/{pid}/task").iterdir())
            return [int(word) for task in tasks for word in (task / "children").read_text().split()]
        except (FileNotFoundError, ProcessLookupError):
            if not tasks:
                return []


def descendants(pid):
    return [found for child in children(pid) for found in (child, *descendants(child))]


def state_of(pid):
    """Its letter in /proc. One that is gone counts as a zombie."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def is_running(pid):
    return state_of(pid) != "Z"


def await_end(pids):
    wait_until(lambda: not any(map(is_running, pids)), f"the end of the processes {pids}")


def status_of(pid):
    """The words of each line of its status in /proc."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def name_of(pid):
    try:
        return Path(f"/proc/{pid}/comm").read_text().strip() if is_running(pid) else ""
    except (FileNotFoundError, ProcessLookupError):
        return ""


def redoubt(*arguments, **options):
    command = [REDOUBT, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


def doubts(result):
    kinds = ("lost", "changed", "unverified")
    return {kind: sorted(result.details[kind]) for kind in kinds if result.details[kind]}


class Result:
    """A request's reply, and the IOPub messages that have it as their parent."""

    def __init__(self, reply, messages):
        self.reply = reply
        self.messages = messages
        self.content = reply["content"] if reply else {}
        self.status = self.content.get("status")
        self.ename = self.content.get("ename")
        self.evalue = self.content.get("evalue")
        self.types = [message["msg_type"] for message in messages]
        self.streams = [(content["name"], content["text"]) for content in self.of_type("stream")]
        self.text = "".join(text for _, text in self.streams)
        self.stdout = "".join(text for name, text in self.streams if name == "stdout")
        self.stderr = "".join(text for name, text in self.streams if name == "stderr")

    def of_type(self, kind):
        return [message["content"] for message in self.messages if message["msg_type"] == kind]

    @property
    def details(self):
        return self.reply["metadata"]["redoubt"]

    @property
    def traceback(self):
        return plain("\n".join(self.content["traceback"]))

    @property
    def value(self):
        assert self.status == "ok", self.traceback
        (result,) = self.of_type("execute_result")
        return result["data"]["text/plain"]


class Kernel:
    _header = MappingProxyType({})

    def __init__(
        self,
        base,
        python,
        *flags,
        cwd=None,
        env=None,
        launch=None,
        spec=None,
        program=(REDOUBT,),
        **manager,
    ):
        self.folder = Path(cwd or base / "work")
        self.state = base / "state" / "redoubt"
        self.log_path = base / "kernel.log"
        self.folder.mkdir(parents=True, exist_ok=True)
        (base / "kernels/tested").mkdir(parents=True)
        choice = [f"--python={python}"] if python else []
        argv = [*program, "kernel", *choice, *BLAS_FLAGS, *flags, "-f", "{connection_file}"]
        template = json.loads((ROOT / "kernelspec/kernel.json").read_text())
        kernel_json = template | {"argv": argv} | (spec or {})
        (base / "kernels/tested/kernel.json").write_text(json.dumps(kernel_json))
        specs = KernelSpecManager(kernel_dirs=[str(base / "kernels")])
        if manager.get("transport") != "tcp":
            # Ports that are picked and only then bound can be taken by a test that runs alongside.
            manager = {"transport": "ipc", "ip": str(base / "ipc"), **manager}
        manager.setdefault("connection_file", str(base / "connection.json"))
        self.manager = KernelManager(kernel_name="tested", kernel_spec_manager=specs, **manager)
        self._log_file = self.log_path.open("a")
        self.manager.start_kernel(
            cwd=str(self.folder),
            env=os.environ | {"XDG_STATE_HOME": str(base / "state")} | (env or {}),
            stderr=self._log_file,
            **(launch or {}),
        )
        self._published = {}
        self._replies = {}
        self.client = self.manager.client()
        self.client.start_channels(hb=False)  # its thread spins if it is stopped as it starts

    def __enter__(self):
        """It is stopped at the end of the block, and also if it never gets ready."""
        try:
            return self.wait_for_ready()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *_):
        self.stop()

    def wait_for_ready(self):
        try:
            self.client.wait_for_ready(PATIENCE)
        except RuntimeError as error:
            raise AssertionError(self.log) from error
        return self

    @property
    def process(self):
        return self.manager.provisioner.process

    @property
    def log(self):
        return self.log_path.read_text()

    def stop(self):
        self.client.stop_channels()
        if self.manager.has_kernel:
            self.manager.shutdown_kernel()
        # The collector could take a context before its sockets, and wait for them for ever.
        self.client.context.destroy(linger=0)
        self.manager.context.destroy(linger=0)
        self._log_file.close()
        assert_no_sanitizer_report(self.log)

    def send(self, kind, content=None, metadata=None, buffers=None, channel="shell"):
        message = self.client.session.msg(kind, content or {}, metadata=metadata)
        message["header"] |= self._header
        socket = getattr(self.client, f"{channel}_channel").socket
        self.client.session.send(socket, message, buffers=buffers)
        return message["header"]["msg_id"]

    def subshell(self):
        """A new one, as a kernel whose requests go to it."""
        other = copy.copy(self)
        made = self.ask("create_subshell_request", "control")
        other.id = made.content["subshell_id"]
        other._header = {"subshell_id": other.id}
        return other

    def submit(self, code, metadata=None, **content):
        """Unlike a client's default, an error aborts nothing unless the test asks for that."""
        return self.send(
            "execute_request", {"code": code, "stop_on_error": False, **content}, metadata
        )

    def await_message(self, request, wanted):
        """The first IOPub message of `request` that is `wanted`, whether or not it came already."""
        found = next(filter(wanted, self.published(request)), None)
        while not found:
            try:
                message = self.client.get_iopub_msg(timeout=PATIENCE)
            except queue.Empty:
                raise AssertionError(
                    f"no such message in {self.published(request)[-5:]}\n{self.log}"
                ) from None
            parent = message["parent_header"].get("msg_id")
            self.published(parent).append(message)
            found = message if parent == request and wanted(message) else None
        return found

    def published(self, request):
        return self._published.setdefault(request, [])

    def await_text(self, request, text):
        return self.await_message(
            request, lambda message: text in message["content"].get("text", "")
        )

    def await_idle(self, request):
        self.await_message(request, lambda m: m["content"].get("execution_state") == "idle")
        return Result(None, self.published(request))

    def await_reply(self, request, channel="shell"):
        while request not in self._replies:
            reply = getattr(self.client, f"get_{channel}_msg")(timeout=PATIENCE)
            self._replies[reply["parent_header"].get("msg_id")] = reply
        return self._replies.pop(request)

    def collect(self, request, channel="shell"):
        return Result(self.await_reply(request, channel), self.await_idle(request).messages)

    def ask(self, kind, channel="shell", **content):
        return self.collect(self.send(kind, content, channel=channel), channel)

    def run(self, code, metadata=None, **content):
        return self.collect(self.submit(code, metadata, **content))

    def ok(self, code, **content):
        result = self.run(code, **content)
        assert result.status == "ok", result.traceback
        return result

    def ok_all(self, cells):
        for code in cells:
            self.ok(code)
        return self

    def value(self, code):
        return self.run(code).value

    def start(self, code, **content):
        """Submit a cell that prints "go", and return once it has."""
        request = self.submit(code, **content)
        self.await_text(request, "go")
        return request

    def interrupt(self):
        self.collect(self.send("interrupt_request", channel="control"), "control")

    def prompt(self):
        return self.client.get_stdin_msg(timeout=PATIENCE)

    def answer(self, code, text):
        """Runs a cell that asks for input once."""
        request = self.submit(code, allow_stdin=True)
        self.prompt()
        self.client.input(text)
        return self.collect(request)

    def cell(self, cell_id, code, deleted=()):
        """As JupyterLab runs one."""
        return self.run(code, {"cellId": cell_id, "deletedCells": list(deleted)})

    def kill(self):
        """SIGKILL for the kernel itself."""
        self.process.kill()
        self.process.wait()

    def cover(self):
        """Runs a cell that cannot be repeated, so that a checkpoint is taken after it."""
        self.ok("__import__('os').listdir();")

    def copies(self):
        """The pids of its checkpoints and background savers."""
        self.ok("", silent=True)  # which waits for a fork that is under way
        return [pid for pid in descendants(self.process.pid) if name_of(pid) == "redoubt-copy"]

    def await_saves(self):
        """Savers yield to other work, so on a busy machine no pause is long enough for them."""

        def is_saving(pid):
            with contextlib.suppress(ProcessLookupError):
                return name_of(pid) == "redoubt-copy" and os.getpriority(os.PRIO_PROCESS, pid) > own
            return False

        own = os.getpriority(os.PRIO_PROCESS, 0)
        wait_until(lambda: not any(map(is_saving, descendants(self.process.pid))), "the savers")

    def crash(self):
        assert self.run(SEGFAULT).ename == "InterpreterCrashed"
