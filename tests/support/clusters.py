"""A Ray cluster on one machine: a head that takes no work, and nodes on a bridge beside it.

Each node has network and process namespaces and state folders of its own, and Redoubt from the
wheel. The head is in the caller's namespaces, which tests/cluster/isolated has to have made.
"""

import itertools
import os
import socket
import subprocess
import sys
from pathlib import Path

import ray

import redoubt
from harness import REDOUBT, await_end, descendants, name_of, wait_until
from installs import install_in_venv, without_checkout

NETWORK = "10.213.0"
HEAD = f"{NETWORK}.1"
ADDRESS = f"{HEAD}:6379"
NODE_CPUS = 2
NODE_MEMORY = 5 << 30
SMALL_STORE = "--object-store-memory=80000000"


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


class Node:
    def __init__(self, rig, number):
        self.address, self.cable = f"{NETWORK}.{number}", f"cable{number}"
        setup = (
            f"echo; read _; ip link set lo up; ip address add {self.address}/24 dev eth0;"
            'ip link set eth0 up; mount -t tmpfs own "$RAY_TMPDIR/ray"; "$@" >&2; exit $?'
        )
        start = rig.spell_start(
            self.address,
            f"--address={ADDRESS}",
            f"--num-cpus={NODE_CPUS}",
            f"--memory={NODE_MEMORY}",
        )
        namespaces = ["--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
        self.process = subprocess.Popen(
            ["unshare", *namespaces, "sh", "-c", setup, "sh", *start, "--block"],
            env=rig.env | {"XDG_STATE_HOME": str(rig.base / f"state{number}")},
            cwd=rig.base,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.process.stdout.readline()
        ip(f"link add {self.cable} type veth peer name eth0 netns {self.process.pid}")
        ip(f"link set {self.cable} master hub up")
        self.process.stdin.close()
        self.process.stdout.close()

    def kill(self):
        """SIGKILL for all of its processes."""
        processes = descendants(self.process.pid)
        self.process.kill()
        self.process.wait()
        await_end(processes)


class Rig:
    def __init__(self, base):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "use `make test-cluster`"
        self.base, self.shared = base, base / "shared"
        self.shared.mkdir()
        (wheel,) = Path(REDOUBT).parent.glob("dist/*.whl")
        self.python = install_in_venv(base / "env", wheel)
        os.environ.update(
            REDOUBT=REDOUBT,
            RAY_USAGE_STATS_ENABLED="0",
            RAY_TMPDIR=str(base),
            JUPYTER_RUNTIME_DIR=str(base / "runtime"),
        )
        self.env = without_checkout()
        ip("link add name hub type bridge")
        ip(f"address add {HEAD}/24 dev hub")
        ip("link set dev hub up")
        head = self.spell_start(HEAD, "--head", "--num-cpus=0", "--include-dashboard=false")
        subprocess.run(head, env=self.env, cwd=base, stdout=sys.stderr, check=True)
        self.cluster = redoubt.Cluster(ADDRESS, state=self.shared)
        self.nodes = {}
        self._numbers = itertools.count(2)

    def spell_start(self, address, *flags):
        program = [self.python, "-m", "ray.scripts.scripts", "start", "--disable-usage-stats"]
        return [*program, f"--node-ip-address={address}", SMALL_STORE, *flags]

    def mend(self):
        """Brings it to two nodes, and waits until Ray knows of those and no others."""

        def list_alive():
            return {node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]}

        while len(self.nodes) < 2:  # one at a time, since Ray gives each only so long to start
            node = Node(self, next(self._numbers))
            self.nodes[node.address] = node
            wait_until(lambda: self.nodes.keys() <= list_alive(), "a node to join")
        wait_until(lambda: list_alive() == {HEAD, *self.nodes}, "Ray to know its nodes")

    def list_hosts(self):
        """The nodes that have a kernel."""
        nodes = self.nodes.values()
        return [n.address for n in nodes if "redoubt" in map(name_of, descendants(n.process.pid))]

    def kill(self, address):
        self.nodes.pop(address).kill()

    def cut_power(self, address):
        """Unlike a kill, this closes none of its peers' connections."""
        ip(f"link set {self.nodes[address].cable} down")
        self.kill(address)

    def close(self):
        ray.shutdown()
        for address in list(self.nodes):
            self.kill(address)
