"""A running `redoubt pool`."""

import contextlib
import subprocess
import sys

from harness import BLAS_FLAGS, PATIENCE, REDOUBT, descendants, name_of, state_of, wait_until

KINDS, TEMPLATES = 4, 3


class Pool:
    def __init__(self, *flags, size=1, **options):
        self.flags = [f"--python={sys.executable}", *BLAS_FLAGS, *flags]
        command = [REDOUBT, "pool", f"--size={size}", *self.flags]
        self.size = size
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)
        assert "ready" in self.process.stdout.readline()

    def list_waiting(self):
        """The pids of the Pythons that wait for their request, which they do by reading fd 3."""
        found = []
        for pid in descendants(self.process.pid):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/syscall") as call:
                waits = call.read().split()[1:4:2] == ["0x3", "0xc"]
                found += [pid] if waits and name_of(pid).startswith("python") else []
        return found

    def await_full(self):
        wait_until(lambda: len(self.list_waiting()) == KINDS * self.size, "the pool to fill")
        # That news goes by way of init to the pool.
        inits = [pid for pid in descendants(self.process.pid) if name_of(pid) == "init"]
        for pid in (*inits, self.process.pid):
            wait_until(lambda pid=pid: state_of(pid) not in "RD", "the pool to hear of it")

    def close(self):
        self.process.terminate()
        self.process.communicate(timeout=PATIENCE)
