"""What a cell can reach. Each test aims only at files and listeners that it made itself."""

import errno
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from harness import descendants

SYSCALL = "import ctypes; libc = ctypes.CDLL(None, use_errno=True)\n{}, ctypes.get_errno()"


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def test_the_interpreter_is_confined_from_the_start(kernel):
    worker = descendants(kernel.process.pid)[2]
    status = status_of(worker)
    assert status["Uid"].split()[0] != "0"
    assert {int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    for name in ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup"):
        assert os.readlink(f"/proc/{worker}/ns/{name}") != os.readlink(f"/proc/self/ns/{name}")
    held = [os.readlink(link) for link in Path(f"/proc/{worker}/fd").iterdir()]
    assert {target for target in held if target.startswith("/")} == {"/dev/null"}


def test_the_system_and_the_python_environment_are_read_only(kernel):
    kernel.ok("import os, sys")
    for folder in ("'/'", "'/usr'", "'/etc'", "'/dev'", "'/.redoubt'", "sys.prefix"):
        assert kernel.value(f"bool(os.statvfs({folder}).f_flag & os.ST_RDONLY)") == "True"


def test_files_outside_the_working_folder_do_not_exist(kernel, base):
    (base / "outside").write_text("secret")
    base.chmod(0o755)
    assert kernel.run(f"open('{base}/outside')").ename == "FileNotFoundError"
    for path in ("/.redoubt/vault", "/proc/1/root", "/proc/1/fd/3"):
        assert kernel.run(f"import os; os.listdir('{path}')").ename == "PermissionError"


def test_the_working_folder_is_readable_and_writes_are_thrown_away(start, base):
    folder = base / "a, b:c\\ é"
    folder.mkdir(mode=0o700)
    for name in ("changed", "deleted"):
        (folder / name).write_text("original")
        (folder / name).chmod(0o600)
    kernel = start("--files=scratch", cwd=folder)
    kernel.ok(
        "import os; open('changed', 'a').write('!'); os.remove('deleted'); open('new', 'w').close()"
    )
    assert (
        kernel.value("open('changed').read(), sorted(os.listdir())")
        == "('original!', ['changed', 'new'])"
    )
    assert kernel.value("os.getcwd()") == repr(str(folder))
    kernel.stop()
    assert {path.name: path.read_text() for path in folder.iterdir()} == {
        "changed": "original",
        "deleted": "original",
    }


def test_secrets_are_hidden_where_the_working_folder_is_the_home(start, base):
    home = base / "home"
    for name in (".ssh/id", ".env", ".env.local", ".bashrc", "run/other.json", "data.csv"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("text")
    env = {
        "HOME": str(home),
        "JUPYTER_RUNTIME_DIR": str(home / "run"),
        "XDG_STATE_HOME": str(home / "state"),
    }
    kernel = start(cwd=home, env=env, connection_file=str(home / "connection.json"))
    listing = (
        "import pathlib; [str(p) for "
        "p in pathlib.Path().rglob('*') if p.is_file() and '.ipython' not in p.parts]"
    )
    assert kernel.value(listing) == "['data.csv']"
    (home / ".netrc").write_text("made later")
    kernel.crash()
    assert kernel.value(listing) == "['data.csv']"


def test_the_environment_is_cleared_but_for_what_is_passed(start):
    kernel = start(
        "--env=PASSED", "--env", "SET=a=b", "--env=ABSENT", env={"PASSED": "1", "TOKEN": "2"}
    )
    assert (
        kernel.value("import os; [os.environ.get(n) for n in 'PASSED SET TOKEN ABSENT'.split()]")
        == "['1', 'a=b', None, None]"
    )


def test_the_hosts_listeners_are_out_of_reach_and_the_sandboxs_own_are_not(kernel):
    addresses = [
        (socket.AF_INET, ("127.0.0.1", 0)),
        (socket.AF_UNIX, f"\0redoubt-test-{os.getpid()}"),
        (socket.AF_UNIX, str(kernel.folder / "socket")),
    ]
    for family, address in addresses:
        with socket.socket(family) as listener:
            listener.bind(address)
            listener.listen()
            connect = (
                f"import socket; socket.socket({int(family)}).connect({listener.getsockname()!r})"
            )
            subprocess.run([sys.executable, "-c", connect], check=True)
            assert kernel.run(connect).ename == "ConnectionRefusedError"
    assert kernel.value("socket.if_nameindex()") == "[(1, 'lo')]"
    kernel.ok(
        "own = socket.create_server(('localhost', 0)); socket.create_connection(own.getsockname())"
    )


def test_the_hosts_processes_are_out_of_sight(fresh):
    assert (
        fresh.value("import os; sorted(name for name in os.listdir('/proc') if name.isdigit())")
        == "['1', '2']"
    )


@pytest.mark.parametrize(
    "call",
    [
        "libc.unshare(0)",
        "libc.mount(None, None, None, 0, None)",
        "libc.ptrace(3, 0, None, None)",
        "libc.syscall(425, 0, None)",  # io_uring_setup
        "libc.syscall(435, None, 0)",  # clone3
        "libc.socket(40, 1, 0)",  # AF_VSOCK
        "libc.socket(16, 3, 12)",  # NETLINK_NETFILTER
        "libc.ioctl(-1, 0x5412, None)",  # TIOCSTI
        "libc.ioctl(-1, ctypes.c_ulong(0x5412 | 1 << 32), None)",
        # CLONE_NEWUSER with CLONE_FS, which Linux itself would refuse too, but with EINVAL.
        f"libc.syscall({56 if os.uname().machine == 'x86_64' else 220}, 0x10000200, 0, 0, 0, 0)",
    ],
)
def test_system_calls_outside_the_allowlist_do_not_exist(kernel, call):
    code = SYSCALL.format(call)
    outside = subprocess.run(
        [sys.executable, "-c", SYSCALL.format(f"{call}; raise SystemExit(ctypes.get_errno()); 0")]
    )
    assert (
        outside.returncode != errno.ENOSYS or "425" in call or "435" in call
    )  # containers refuse these
    assert kernel.value(code) == f"(-1, {errno.ENOSYS})"


def test_links_that_a_cell_plants_do_not_redirect_the_next_sandbox(start, base):
    (base / "victim").mkdir()
    kernel = start()
    top = Path(*kernel.folder.parts[:3])
    kernel.run(
        f"import os; os.rename('{top}', '{top}-moved'); os.symlink('{base}/victim', '{top}'); "
        "os.abort()"
    )
    assert kernel.value("import os; os.getcwd()") == repr(str(kernel.folder))
    assert list((base / "victim").iterdir()) == []


def test_mounts_are_read_only_unless_asked_and_keep_secrets_hidden(start, base):
    for name in ("data", "out", "work"):
        (base / name).mkdir(mode=0o700)
    (base / "data/table").write_text("rows")
    flags = [
        "--mount=../data",
        f"--mount={base}/out:/results:rw",
        f"--mount={base}/data/table:/one",
    ]
    kernel = start(*flags, cwd=base / "work", connection_file=str(base / "data/connection.json"))
    assert (
        kernel.value(
            "[open(p).read() for p in ('../data/table', '/one', '../data/connection.json')]"
        )
        == "['rows', 'rows', '']"
    )
    assert "Read-only" in kernel.run("open('../data/new', 'w')").evalue
    kernel.ok("print('once', file=open('/results/log', 'a'), flush=True)")
    kernel.crash()
    kernel.ok("1")
    assert (base / "out/log").read_text() == "once\n"
    assert (base / "out/log").stat().st_uid == os.getuid()
