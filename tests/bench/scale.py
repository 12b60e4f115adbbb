"""Whether anything grows faster than the work: many kernels, runs, cells and bytes."""

import resource
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import zmq

from harness import REDOUBT
from racing import FLAGS, REDOUBT_KERNEL, Racer, scratch_folder, sum_of, time_of

IDLE_SECONDS = 10


def many_kernels(base):
    racers = [Racer(base, REDOUBT_KERNEL) for _ in range(100)]
    first, last = (sum(r.launch_time for r in some) for some in (racers[1:11], racers[-10:]))
    time.sleep(3)
    memory = sum(sum_of(racer.pid, "smaps_rollup", "Pss:") for racer in racers) / 1024

    def count_wakings():
        return sum(sum_of(racer.pid, "task/*/status", "voluntary_ctxt") for racer in racers)

    before = count_wakings()
    time.sleep(IDLE_SECONDS)
    print(
        f"100 kernels: {memory / 100:.1f} MiB each, {count_wakings() - before} wake-ups in "
        f"{IDLE_SECONDS} s; the last ten launches take {last / first:.2f} of the first ten's time",
        flush=True,
    )
    for racer in racers:
        racer.stop()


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
        many_kernels(scratch)
        many_runs()
        long_notebook()
        stalled_client(scratch)
