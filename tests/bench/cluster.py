"""What a session costs on two Ray nodes, beside one that the same caller starts by itself."""

import contextlib
import os
import signal
import statistics
import tempfile
import time
from pathlib import Path

import redoubt
from clusters import Rig
from harness import await_end, descendants, name_of, status_of
from racing import scratch_folder, sum_of, take_turns, time_of

SMALL = {"cpus": 0.1, "memory": "200M"}
FEW, MANY = 10, 40
IDLE_SECONDS = 20


def compare(what, seconds):
    ratio = seconds["cluster"] / seconds["local"]
    print(f"{what}: {seconds['cluster'] * 1000:.1f} ms, {ratio:.2f} of a local one's", flush=True)


def time_start(cluster):
    began = time.perf_counter()
    with redoubt.Session(cluster=cluster) as session:
        assert session.run("1 + 1").value == "2"
        return time.perf_counter() - began


def time_cold_start(cluster):
    time.sleep(1)  # for the last session's worker to become idle
    idle = [pid for pid in descendants(1) if name_of(pid) == "ray::IDLE"]
    for pid in idle:
        os.kill(pid, signal.SIGKILL)
    await_end(idle)
    time.sleep(1)  # for Ray to notice
    return time_start(cluster)


def time_cell(session):
    return statistics.median(time_of(session.run, "x = 1") for _ in range(30))


def time_snippet(cluster):
    began = time.perf_counter()
    results = redoubt.Session.map(["1 + 1"] * 100, cluster=cluster, progress=False)
    assert all(result.value == "2" for result in results)
    return (time.perf_counter() - began) / len(results)


def speed(rig):
    places = {"local": None, "cluster": rig.cluster}
    compare("start to first result", take_turns(places, time_start, 15))
    compare("the same if Ray has no worker waiting", take_turns(places, time_cold_start, 7))
    with redoubt.Session() as local, redoubt.Session(cluster=rig.cluster) as far:
        compare("round trip of x = 1", take_turns({"local": local, "cluster": far}, time_cell, 9))
    compare("a map of 100 snippets, each", take_turns(places, time_snippet, 3))


def read_cpu_seconds(pids):
    ticks = 0
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
            ticks += int(fields[11]) + int(fields[12])
    return ticks / os.sysconf("SC_CLK_TCK")


def weigh(rig):
    """The cluster at rest. Pid 1 is that of tests/cluster/isolated, so it has the head beneath."""
    time.sleep(5)  # for Ray to end its spare workers
    roots = [node.process.pid for node in rig.nodes.values()]
    on_nodes = [pid for root in roots for pid in descendants(root)]
    elsewhere = set(descendants(1)) - set(on_nodes)
    workers = [pid for pid in on_nodes if name_of(pid).startswith("ray::redoubt")]
    kernels = [child for pid in workers for child in descendants(pid)[:1]]

    def read_mib(pids):
        return sum(sum_of(pid, "smaps_rollup", "Pss:") for pid in pids) / 1024

    before = read_cpu_seconds(on_nodes), read_cpu_seconds(elsewhere)
    time.sleep(IDLE_SECONDS)
    after = read_cpu_seconds(on_nodes), read_cpu_seconds(elsewhere)
    node_load, other_load = ((b - a) / IDLE_SECONDS for a, b in zip(before, after, strict=True))
    return {
        "MiB on its node": read_mib(roots),
        "MiB of those in the kernel and its sandbox": read_mib(kernels),
        "threads on its node": sum(sum_of(root, "status", "Threads:") for root in roots),
        "% of a core on its node": 100 * node_load,
        "MiB in the head and the caller": read_mib([1]) - read_mib(roots),
        "% of a core in the head and the caller": 100 * other_load,
        "threads in the caller": int(status_of("self")["Threads"][0]),
        "descriptors in the caller": len(os.listdir("/proc/self/fd")),
        "KiB in the state folder": sum(p.stat().st_blocks for p in rig.shared.rglob("*")) / 2,
    }


def idle_cost(rig):
    """The slope between two counts, which leaves out what Ray needs without any session."""
    weights = []
    with contextlib.ExitStack() as sessions:
        for count in (FEW, MANY - FEW):
            for _ in range(count):
                session = sessions.enter_context(redoubt.Session(cluster=rig.cluster, **SMALL))
                assert session.run("x = 1").ok
            weights.append(weigh(rig))
    print(f"each idle session from the {FEW}th to the {MANY}th adds:")
    for name, few in weights[0].items():
        print(f"  {(weights[1][name] - few) / (MANY - FEW):7.2f} {name}", flush=True)


def time_move(rig, end):
    rig.mend()
    with redoubt.Session(cluster=rig.cluster) as session:
        token = session.run("import os; token = os.urandom(8); token")
        began = time.perf_counter()
        end(token.node)
        assert session.run("token").value == token.value
        return time.perf_counter() - began


def moves(rig):
    for what, end, rounds in (("is killed", rig.kill, 3), ("falls silent", rig.cut_power, 1)):
        seconds = statistics.median(time_move(rig, end) for _ in range(rounds))
        print(f"from when its node {what} to the next result: {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    scratch = tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)
    with scratch as base, scratch_folder(base), contextlib.closing(Rig(Path(base))) as rig:
        rig.mend()
        speed(rig)
        idle_cost(rig)
        moves(rig)
