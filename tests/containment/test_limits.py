"""Each limit, by whatever keeps it for this user. `make test-guest` runs this file on cgroup v2.

Every case is bounded, so it is harmless if its limit fails, and first runs unconfined. Rates are
checked only by a least duration, which no slowness of the machine can break.
"""

import os
import subprocess
from pathlib import Path

import pytest

from harness import descendants
from users import PYTHON

IN_GUEST = "REDOUBT_GUEST" in os.environ
# There a fallback would hide the very failure that is looked for.
FLAGS = ["--timeout=0", "--limits=cgroup" if IN_GUEST else "--limits=auto"]

PRELUDE = """
import mmap, os, resource, tempfile, threading, time
MIB = 1 << 20
def hoard(count):
    kept = []
    for _ in range(count // 4):
        kept.append(b'x' * 4 * MIB); time.sleep(0.004)
    return kept
def fill(file, count):
    for _ in range(count):
        file.write(bytes(MIB)); file.flush(); time.sleep(0.004)
    return file
def in_children(count, work):
    for _ in range(count):
        if not os.fork():
            work(); os._exit(0)
    assert not any([os.wait()[1] for _ in range(count)])
"""

CASES = {
    "one process": ("--memory=64M", "hoard(200)"),
    "the sum of processes": ("--memory=64M", "in_children(4, lambda: (hoard(40), time.sleep(1)))"),
    "shared memory": ("--memory=64M", "fill(mmap.mmap(-1, 200 * MIB), 200)"),
    "/dev/shm": ("--memory=64M", "fill(tempfile.TemporaryFile(dir='/dev/shm'), 200)"),
    "a memfd": ("--memory=64M", "f = fill(open(os.memfd_create('m'), 'wb'), 200); time.sleep(0.5)"),
    "processes": (
        "--pids=10",
        "in_children(30, lambda: time.sleep(0.5))",
    ),
    "threads": (
        "--pids=10",
        "for _ in range(30): threading.Thread(target=time.sleep, args=(0.5,)).start()",
    ),
    "a large file": ("--file-size=1M", "fill(open('large', 'wb'), 3)"),
    "a sparse file": ("--file-size=1M", "open('sparse', 'wb').truncate(3 * MIB)"),
    "a child's file": ("--file-size=1M", "assert not os.system('head -c 3000000 /dev/zero > a')"),
    "many files": ("--disk=8M", "for n in range(100): fill(open(f'{n}', 'wb'), 1)"),
    "an unnamed file": ("--disk=8M", "fill(tempfile.TemporaryFile(), 100)"),
    "reserved space": (
        "--disk=8M",
        "f = open('a', 'wb')\n"
        "for n in range(100): os.posix_fallocate(f.fileno(), n * MIB, MIB); time.sleep(0.004)",
    ),
    "empty files": (
        "--disk=1M",
        "for n in range(1000): open(f'{n}', 'w').close()\n"
        "time.sleep(0.3); fill(open('a', 'wb'), 1)",
    ),
    "a closed folder": (
        "--disk=8M",
        "os.mkdir('d', 0o300); fill(open('d/a', 'wb'), 100); os.chmod('d', 0o700)",
    ),
    "the real folder": ("--files=rw --disk=8M", "fill(open('a', 'wb'), 100)"),
}


def run_both(user, code, *flags):
    (user.base / "control").mkdir()
    control = user.unconfined(PRELUDE + code, cwd=user.base / "control")
    assert control.returncode == 0, control.stderr
    return control, user.confined(PRELUDE + code, *FLAGS, *flags)


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        pytest.param(
            *v, id=f"{v[0].split()[-1]} {k}", marks=[pytest.mark.namespaces] * (k == "/dev/shm")
        )
        for k, v in CASES.items()
    ],
)
def test_a_limit_stops_the_code_and_is_named(user, flags, code):
    _, result = run_both(user, code, *flags.split())
    flag = flags.split()[-1].partition("=")[0]
    assert result.limit == flag[2:], result
    assert f"({flag})" in result.notices
    assert result.exit_code == (137 if flag == "--memory" else 1), result


def test_memory_that_forks_share_counts_once(user):
    code = "kept = hoard(40); in_children(6, lambda: time.sleep(0.3))"
    result = user.confined(PRELUDE + code, *FLAGS, "--memory=128M")
    assert (result.exit_code, result.limit) == (0, None), result


@pytest.mark.slow
def test_code_that_undoes_the_stop_of_writes_is_killed(user):
    code = """
file = open('a', 'wb', 0)
for _ in range(2000):
    resource.setrlimit(resource.RLIMIT_FSIZE, resource.getrlimit(resource.RLIMIT_FSIZE)[1:] * 2)
    try: file.write(bytes(MIB))
    except OSError: pass
    if file.tell() >= 600 * MIB: break
"""
    result = user.confined(PRELUDE + code, *FLAGS, "--disk=8M", "--file-size=0", "--io=0")
    assert (result.exit_code, result.limit) == (137, "disk"), result


def test_the_time_limit_stops_code_that_ignores_signals(user):
    code = "import signal; signal.pthread_sigmask(0, range(1, 32)); time.sleep(0.6)"
    _, result = run_both(user, code, "--timeout=300ms")
    assert (result.exit_code, result.limit) == (124, "timeout")
    assert "300 ms (--timeout)" in result.notices


def test_output_is_cut_at_its_limit(user):
    control, result = run_both(user, "print('x' * 5000)", "--output=1K")
    assert (len(control.stdout), len(result.stdout)) == (5001, 1024)
    assert (result.exit_code, result.limit) == (0, "output")


def test_processes_share_the_cpu_limit(user):
    code = """
def burn():
    while time.process_time() < 0.2: pass
start = time.monotonic(); in_children(2, burn); print(time.monotonic() - start)
"""
    _, result = run_both(user, code, "--cpus=0.25")
    assert float(result.stdout) > 1.0
    assert result.usage["cpu_s"] >= 0.35


@pytest.mark.parametrize("flags", ["0", "os.O_DIRECT"], ids=["buffered", "direct"])
@pytest.mark.slow
def test_writes_keep_to_the_rate(user, flags):
    code = f"""
fd = os.open('a', os.O_WRONLY | os.O_CREAT | {flags}); block = mmap.mmap(-1, MIB)
start = time.monotonic()
for _ in range(16): os.write(fd, block); time.sleep(0.01)
print(time.monotonic() - start)
"""
    _, result = run_both(user, code, "--io=12M")
    assert float(result.stdout) > 0.7


def cgroups_of(pid):
    lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    return {names: Path(path) for _, names, path in (line.split(":", 2) for line in lines)}


def test_cgroups_are_beneath_the_callers_and_go_with_the_sandbox_or_their_lack_is_told(user):
    own = cgroups_of(os.getpid())
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    arguments = ["exec", f"--python={PYTHON}", *FLAGS, "--", "sh", "-c", "echo; cat"]
    with user.start(user.program, *arguments, **pipes) as process:
        process.stdout.readline()
        inside = cgroups_of(descendants(process.pid)[-1])
        log = process.communicate()[1].decode()
    made = {names: path for names, path in inside.items() if path != own[names]}
    strict = user.confined("", *FLAGS, "--limits=cgroup")
    if "weaker" in log:
        assert all(flag in log for flag in ("--memory", "--pids", "--cpus"))
        assert (strict.exit_code, "--limits cgroup" in strict.stderr) == (125, True)
        return
    assert (bool(made), strict.exit_code) == (True, 0)
    for names, path in made.items():
        above = own[names].parent if own[names].name == "redoubt-callers" else own[names]
        if path.parent.suffix == ".scope" and path.parent != above:
            assert "user@" in str(path) or user.uid == 0  # a scope that systemd has delegated
        else:
            assert path.parent == above
        assert not Path(f"/sys/fs/cgroup/{names}{path}").exists()


def test_a_kernel_survives_the_memory_limit(user):
    kernel = user.kernel(*FLAGS, "--memory=200M")
    kernel.ok(PRELUDE + "kept = 1; print(1, file=open('log.txt', 'a'), flush=True)")
    result = kernel.run("hoard(600)")
    assert (result.ename, result.details["limit"]) == ("MemoryLimitExceeded", "memory")
    assert kernel.value("kept") == "1"
    assert (user.folder / "log.txt").read_text() == "1\n"


def test_others_writes_to_the_disk_are_not_held_against_a_writable_folder(user):
    kernel = user.kernel(*FLAGS, "--files=rw", "--disk=12M")
    kernel.ok(PRELUDE + "for _ in range(8): fill(open('t', 'wb'), 2).close(); os.remove('t')")
    (user.base / "other").write_bytes(bytes(30 << 20))
    assert kernel.ok("open('small', 'w').write('a')").details["limit"] is None


@pytest.mark.parametrize("flag", ["--disk=4M", "--file-size=4M"])
def test_others_deletions_do_not_hide_what_cells_write(user, flag):
    step, other = 256 << 10, user.base / "other"
    other.write_bytes(bytes(24 * step))
    kernel = user.kernel(*FLAGS, flag)
    kernel.ok("import os")
    for count in range(1, 25):
        os.truncate(other, (24 - count) * step)
        code = f"os.system('head -c {step} /dev/zero >> /tmp/a')"
        if limit := kernel.run(code).details["limit"]:
            break
    assert (limit, count <= 18) == (flag[2:-3], True)


def test_a_file_that_a_limit_has_cut_short_is_held(user):
    code = "open('a.csv', 'w').write('x' * (3 << 20))"
    result = user.confined(code, *FLAGS, "--files=guarded", "--file-size=1M")
    assert (result.held, list(user.folder.iterdir())) == (["a.csv"], [])


def test_a_file_that_was_cut_short_is_not_held_against_later_cells(user):
    kernel = user.kernel(*FLAGS, "--file-size=1M")
    cells = [
        "with open('a', 'wb') as file: file.write(bytes(2 << 20))",
        "import os; os.chmod('a', 0o600)",
        "open('/tmp/b', 'wb').write(bytes(900_000))",
    ]
    assert [kernel.run(cell).details["limit"] for cell in cells] == ["file-size", None, None]


def test_a_checkpoint_takes_none_of_the_memory_and_outlives_a_runaway(user):
    # Scaled down where the memory is emulated.
    size = 150 if IN_GUEST else 600
    kernel = user.kernel(*FLAGS, f"--memory={size * 1024 // 600 + 80 * IN_GUEST}M", "--save=off")
    runaway = f"kept = hoard({4 * size})"
    kernel.ok(f"{PRELUDE}import numpy as np; a = np.ones({size} * MIB // 8); os.listdir()")
    assert kernel.copies()
    assert kernel.ok("a += 1; os.listdir()").details["limit"] is None
    for code in (runaway, f"a += 1; {runaway}"):
        assert kernel.run(code).ename == "MemoryLimitExceeded"
        result = kernel.run("float(a[0]), float(a[-1])")
        assert (result.value, result.details["restored"][0]) == ("(2.0, 2.0)", "checkpoint")


POSING = """
reader, writer = os.pipe()
if not os.fork():
    if not os.fork():
        kept = hoard(150)
        open('/proc/self/comm', 'w').write('redoubt-copy')
        os.write(writer, b'.')
        time.sleep(60)
    os._exit(0)
os.close(writer); os.read(reader, 1)
kept = hoard(150)
os.read(reader, 1)
"""


def test_passing_for_a_checkpoint_buys_no_memory(user):
    kernel = user.kernel(*FLAGS, "--memory=256M")
    assert kernel.run(f"{PRELUDE}import time\n{POSING}").details["limit"] == "memory"
    code = "open('/proc/self/comm', 'w').write('redoubt-copy'); kept = hoard(300)"
    assert kernel.run(f"{code}; time.sleep(60)").ename == "MemoryLimitExceeded"
