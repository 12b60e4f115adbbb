"""Whether anything grows faster than the work: many kernels, runs, snippets, cells and bytes."""

import os
import resource
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import zmq

from harness import REDOUBT, descendants
from racing import FLAGS, REDOUBT_KERNEL, Racer, scratch_folder, sum_of, time_of
from redoubt import Session

IDLE_SECONDS = 10


def list_held(base):
    """Processes, sandboxes' folders and cgroups."""
    sessions = Path(base, "xdg_state_home").glob("redoubt/sessions/*")
    return {*descendants(os.getpid()), *sessions, *Path("/sys/fs/cgroup").rglob("redoubt-*-*")}


def add_up_time(racers):
    """On a processor, in seconds."""
    pids = [pid for racer in racers for pid in (racer.pid, *descendants(racer.pid))]
    paths = [path for pid in pids for path in Path(f"/proc/{pid}").glob("task/*/schedstat")]
    return sum(int(path.read_text().split()[0]) for path in paths) / 1e9


def many_kernels(base):
    racers = []

    def add_up(file, label):
        return sum(sum_of(racer.pid, file, label) for racer in racers) / len(racers)

    for count in (10, 100):
        racers += [Racer(base, REDOUBT_KERNEL) for _ in range(count - len(racers))]
        time.sleep(3)
        before = add_up("task/*/status", "voluntary_ctxt"), add_up_time(racers)
        time.sleep(IDLE_SECONDS)
        wakings = (add_up("task/*/status", "voluntary_ctxt") - before[0]) / IDLE_SECONDS
        share = (add_up_time(racers) - before[1]) / IDLE_SECONDS / count
        launch = statistics.median(racer.launch_time for racer in racers[-9:])
        print(
            f"{count} idle kernels, each: {add_up('smaps_rollup', 'Pss:') / 1024:.1f} MiB, "
            f"{wakings:.1f} wake-ups a second, {share:.3%} of a core; "
            f"the last took {launch * 1000:.0f} ms to launch",
            flush=True,
        )
    for racer in racers:
        racer.stop()


def many_snippets():
    for count in (1000, 10_000):
        began = time.perf_counter()
        results = Session.map(["print(1)"] * count, progress=False)
        each = (time.perf_counter() - began) / count
        assert all(result.stdout == "1\n" for result in results)
        print(f"a map of {count} snippets: {each * 1000:.1f} ms each", flush=True)


def many_runs():
    command = [REDOUBT, "exec", *FLAGS, "-c", "print(1)"]
    for count in (200, 1000):
        with ThreadPoolExecutor(4) as threads:
            seconds = time_of(
                lambda n=count: list(threads.map(subprocess.check_output, [command] * n))
            )
        print(f"{count} of exec, four at a time: {count / seconds:.0f} a second", flush=True)


def long_notebook():
    def time_each(count):
        cells = [nbformat.v4.new_code_cell(f"v{n + 1} = v{n} + 1; v{n + 1}") for n in range(count)]
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("v0 = 0"), *cells])
        nbformat.write(notebook, "long.ipynb")
        return (
            time_of(subprocess.check_output, [REDOUBT, "run", "long.ipynb", "-o", "-", *FLAGS])
            / count
        )

    short, long = time_each(1000), time_each(10_000)
    print(
        f"a notebook of 10,000 chained cells: {long * 1000:.2f} ms each, "
        f"{long / short:.2f} of those in one of 1,000",
        flush=True,
    )


def stalled_client(base):
    racer = Racer(base, [*REDOUBT_KERNEL, "--output=0"])
    stalled = racer.context.socket(zmq.SUB)
    stalled.rcvhwm = 1
    stalled.subscribe(b"")
    stalled.connect(f"tcp://127.0.0.1:{racer.manager.iopub_port}")
    stalled.recv_multipart()  # the welcome
    for size in (80, 400):
        text = racer.run(f"for _ in range({size}_000): print('x' * 999)")
        status = Path(f"/proc/{racer.pid}/status").read_text()
        peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
        print(
            f"{size} MB more beside a client that stalls: idle arrives, the other client gets "
            f"{text.count('x') / 999_000:.0f} MB, and the kernel's peak is {peak:.0f} MiB",
            flush=True,
        )
    stalled.close(0)
    racer.stop()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with tempfile.TemporaryDirectory() as scratch, scratch_folder(scratch):
        earlier = list_held(scratch)
        many_kernels(scratch)
        many_runs()
        many_snippets()
        long_notebook()
        stalled_client(scratch)
        print(f"left behind: {list_held(scratch) - earlier or 'nothing'}")
