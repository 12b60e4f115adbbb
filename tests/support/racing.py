"""For benchmarks: kernels of any kind behind one thin client, and rounds that take turns."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import zmq
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

from harness import BLAS_FLAGS, PATIENCE, REDOUBT, descendants

FLAGS = [f"--python={sys.executable}", *BLAS_FLAGS]
REDOUBT_KERNEL = [REDOUBT, "kernel", *FLAGS]
IPYKERNEL = [sys.executable, "-m", "ipykernel_launcher"]
XEUS = [str(Path(sys.executable).with_name("xpython"))]


def time_of(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def take_turns(contestants, measure, rounds):
    """The median for each. The order rotates, so that none always follows the same other."""
    names = list(contestants)
    results = {name: [] for name in names}
    for number in range(rounds):
        for name in names[number % len(names) :] + names[: number % len(names)]:
            results[name].append(measure(contestants[name]))
    return {name: statistics.median(values) for name, values in results.items()}


def sum_of(pid, file, label):
    """Of a line in /proc, over a process and its descendants."""
    paths = [path for each in (pid, *descendants(pid)) for path in Path(f"/proc/{each}").glob(file)]
    lines = [line for path in paths for line in path.read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith(label))


class Racer:
    """A kernel as jupyter_client starts it, over TCP, in the current folder."""

    def __init__(self, base, argv):
        spec = Path(base, "kernels/racer/kernel.json")
        spec.parent.mkdir(parents=True, exist_ok=True)
        argv = [*argv, "-f", "{connection_file}"]
        spec.write_text(json.dumps({"argv": argv, "language": "python", "display_name": "racer"}))
        specs = KernelSpecManager(kernel_dirs=[str(spec.parents[1])])
        self.manager = KernelManager(kernel_name="racer", kernel_spec_manager=specs)
        # Or a launch would be measured in steps of libzmq's 100 ms between tries to connect.
        self.context = zmq.Context()
        self.context.setsockopt(zmq.RECONNECT_IVL, 2)
        began = time.perf_counter()
        self.manager.start_kernel(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.client = self.manager.client(context=self.context)
        self.client.start_channels(hb=False)
        self._await_subscription()
        self.run("1 + 1")
        self.launch_time = time.perf_counter() - began

    def _await_subscription(self):
        """Each of these kernels welcomes a subscriber, or else answers on IOPub."""
        self.client.kernel_info()
        self.client.shell_channel.socket.poll(PATIENCE * 1000)
        while not self.client.iopub_channel.socket.poll(5):
            self.client.kernel_info()

    @property
    def pid(self):
        return self.manager.provisioner.process.pid

    def _receive(self, channel):
        assert channel.socket.poll(PATIENCE * 1000), "the kernel does not answer"
        session = self.client.session
        return session.deserialize(session.feed_identities(channel.socket.recv_multipart())[1])

    def collect(self, request):
        """Waits for its reply and its idle, and returns the text that has come until then."""
        text = []
        while True:
            message = self._receive(self.client.iopub_channel)
            text.append(message["content"].get("text", ""))
            is_idle = message["content"].get("execution_state") == "idle"
            if is_idle and message["parent_header"].get("msg_id") == request:
                break
        while (reply := self._receive(self.client.shell_channel))["parent_header"][
            "msg_id"
        ] != request:
            continue
        assert reply["content"]["status"] == "ok", reply["content"]
        return "".join(text)

    def run(self, *cells):
        return "".join(map(self.collect, [self.client.execute(code) for code in cells]))

    def stop(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel()
        self.context.destroy(0)


@contextlib.contextmanager
def scratch_folder(base):
    """Makes it the working folder, with state and settings of its own beside it."""
    for name in (
        "XDG_STATE_HOME",
        "XDG_CONFIG_HOME",
        "XDG_CACHE_HOME",
        "IPYTHONDIR",
        "JUPYTER_RUNTIME_DIR",
    ):
        os.environ[name] = str(Path(base, name.lower()))
    Path(base, "work").mkdir()
    with contextlib.chdir(Path(base, "work")):
        yield
