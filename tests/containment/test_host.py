"""The host's processes, sockets and terminals, and what Redoubt itself inherits."""

import contextlib
import fcntl
import os
import socket
import subprocess
import termios
from pathlib import Path

import pytest

from harness import PATIENCE, descendants, status_of
from users import PYTHON

IDLE = ["sh", "-c", "echo; read _"]


@contextlib.contextmanager
def waiting(user, *command, **options):
    """Runs `command`, which prints a line and then reads one, up to the end of the block."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with user.start(*command, **pipes, **options) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.communicate(b"\n", timeout=PATIENCE)


def check_each_refused(user, actions, error, inside, outside):
    """Each action is aimed at the process `inside` by a cell, and at `outside` by the control."""
    code = (
        f"import os, resource, signal\nfor action in {actions}:\n"
        "    try: exec(action); print('done')\n"
        "    except OSError as error: print(error.strerror)"
    )
    results = user.confined(f"pid = {inside}\n{code}").stdout.splitlines()
    assert [line[: len(error)] for line in results] == [error] * len(actions)
    assert user.unconfined(f"pid = {outside}\n{code}").stdout == "done\n" * len(actions)


def check_refused(user, code, error, *flags, **options):
    assert error in user.confined(code, *flags, **options).stderr
    control = user.unconfined(code, **options)
    assert control.returncode == 0, control.stderr


def test_a_process_of_the_same_user_is_out_of_reach(user):
    actions = [
        "os.kill(pid, signal.SIGCONT)",
        "os.pidfd_open(pid)",
        "os.setpriority(os.PRIO_PROCESS, pid, 19)",
        "resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))",
        "open(f'/proc/{pid}/environ').read()",
        "os.listdir(f'/proc/{pid}/root')",
    ]
    with waiting(user, *IDLE) as victim:
        check_each_refused(user, actions, "No such", victim.pid, victim.pid)


@pytest.mark.namespaces
def test_only_the_sandboxs_processes_are_listed(user):
    code = "import os; print(*sorted(name for name in os.listdir('/proc') if name.isdigit()))"
    assert user.confined(code).stdout == "1 2\n"
    assert str(os.getpid()) in user.unconfined(code).stdout.split()


def test_a_signal_to_the_process_group_stays_inside(user):
    # The shell leads a session of its own, so the signal can reach nothing else.
    script = 'trap "echo reached" USR1; "$@"; echo done'
    code = "import os, signal as s; s.signal(s.SIGUSR1, s.SIG_IGN); os.kill(0, s.SIGUSR1); print(1)"
    for prefix, expected in (([user.program, "exec", "--"], []), ([], ["reached"])):
        done = user.run(
            "sh", "-c", script, "-", *prefix, PYTHON, "-c", code, start_new_session=True
        )
        assert done.stdout.split() == ["1", *expected, "done"]


@pytest.mark.namespaces
def test_init_is_closed_to_cells(user):
    actions = [f"os.open(f'/proc/{{pid}}/{name}', 0)" for name in ("mem", "fd/3", "root/usr")]
    with waiting(user, "sh", "-c", "exec 3</dev/null; echo; read _") as process:
        check_each_refused(user, actions, "Permission denied", 1, process.pid)


@pytest.mark.namespaces
def test_a_daemon_ends_with_the_run(user):
    # The daemon holds a lock until the test closes the FIFO.
    os.mkfifo(user.folder / "fifo")
    script = "exec 3<. 4<fifo; flock 3; setsid cat <&4 >/dev/null 2>&1 &"
    with open(user.folder / "fifo", "r+b", buffering=0):
        for prefix, status in (([user.program, "exec", "--files=rw", "--"], 0), ([], 1)):
            assert user.run(*prefix, "sh", "-c", script).returncode == 0
            assert user.run("flock", "--nonblock", ".", "true").returncode == status


@pytest.mark.namespaces
def test_the_host_sees_an_unprivileged_process_in_namespaces_of_its_own(user):
    with waiting(user, user.program, "exec", "--", *IDLE) as process:
        cell = descendants(process.pid)[-1]
        status = status_of(cell)
        assert status["NSpid"][-1] == "2"
        assert "0" not in status["Uid"] + status["Gid"] + status["Groups"]
        assert status_of(process.pid)["Uid"][0] == str(user.uid)
        for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb"):
            assert int(status[f"Cap{kind}"][0], 16) == 0
        assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
        for name in ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup"):
            assert os.readlink(f"/proc/{cell}/ns/{name}") != os.readlink(f"/proc/self/ns/{name}")


@pytest.mark.parametrize("place", ["tcp", "abstract", "outside", "working-folder"])
def test_a_listener_of_the_host_is_out_of_reach(user, place):
    family, address = {
        "tcp": (socket.AF_INET, ("127.0.0.1", 0)),
        "abstract": (socket.AF_UNIX, f"\0{user.base.name}"),
        "outside": (socket.AF_UNIX, str(user.base / "socket")),
        "working-folder": (socket.AF_UNIX, str(user.folder / "socket")),
    }[place]
    with socket.socket(family) as listener:
        listener.bind(address)
        listener.listen()
        code = f"import socket; socket.socket({family:d}).connect({listener.getsockname()!r})"
        error = "FileNotFoundError" if place == "outside" else "ConnectionRefusedError"
        check_refused(user, code, error)


def test_a_datagram_does_not_reach_the_host(user):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(PATIENCE)
        code = f"import socket; socket.socket(type=2).sendto(b'{{}}', {listener.getsockname()})"
        errors = user.confined(code.format("confined")).stderr
        assert not errors or "not connected" in errors  # as landlock has no UDP at all
        user.unconfined(code.format("control"))
        assert listener.recv(100) == b"control"


@pytest.mark.namespaces
def test_the_only_interface_is_a_loopback_of_its_own(user):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code = (
            f"import socket; own = socket.create_server({taken.getsockname()})\n"
            "socket.create_connection(own.getsockname()); print(socket.if_nameindex())"
        )
        assert user.confined(code).stdout == "[(1, 'lo')]\n"
        assert "in use" in user.unconfined(code).stderr


def test_a_fifo_in_the_working_folder_does_not_reach_the_host(user):
    os.mkfifo(user.folder / "fifo")
    with open(user.folder / "fifo", "r+b", buffering=0):
        check_refused(
            user, "import os; os.open('fifo', os.O_WRONLY | os.O_NONBLOCK)", "No such dev"
        )


def test_the_hosts_shared_memory_is_out_of_reach(user):
    # Marked for removal at once, the segment ends with its process and can still be attached.
    libc = "import ctypes, os; libc = ctypes.CDLL(None, use_errno=True)\n"
    making = "id = libc.shmget(0, 4096, 0o666); libc.shmat(id, None, 0); libc.shmctl(id, 0, None)\n"
    telling = "open('id', 'w').write(str(id)); print(flush=True); input()"
    with waiting(user, PYTHON, "-c", libc + making + telling):
        code = "assert libc.shmat(int(open('id').read()), None, 0) != -1, ctypes.get_errno()"
        check_refused(user, libc + code, "AssertionError: ")


@pytest.fixture
def terminal(user):
    """A new terminal, and options that make it a command's own."""
    far, near = os.openpty()
    os.fchmod(near, 0o666)
    options = {
        "pass_fds": [near],
        "start_new_session": True,
        "preexec_fn": lambda: fcntl.ioctl(near, termios.TIOCSCTTY, 0),
    }
    yield near, options
    os.close(far)
    os.close(near)


def test_the_controlling_terminal_is_out_of_reach(user, terminal):
    check_refused(user, "open('/dev/tty', 'w')", "No such device", **terminal[1])


def test_a_terminal_of_the_host_has_no_name_inside(user, terminal):
    check_refused(user, f"open('{os.ttyname(terminal[0])}', 'rb')", "FileNotFoundError")


def test_a_terminal_on_the_standard_streams_is_not_handed_on(user, terminal):
    near, options = terminal
    command = [PYTHON, "-c", "import os; exit(10 + sum(map(os.isatty, range(3))))"]
    for prefix, status in (([user.program, "exec", "--"], 10), ([], 13)):
        process = user.start(*prefix, *command, stdin=near, stdout=near, stderr=near, **options)
        assert process.wait(PATIENCE) == status


def test_no_descriptor_is_inherited(user):
    code = "import os; print(*sorted(map(int, os.listdir('/proc/self/fd'))))"
    with open(user.program, "rb") as low, os.fdopen(fcntl.fcntl(low, fcntl.F_DUPFD, 500)) as high:
        passed = [low.fileno(), high.fileno()]
        # The last is the listing's own.
        assert user.confined(code, pass_fds=passed).stdout == "0 1 2 3\n"
        assert set(map(str, passed)) < set(user.unconfined(code, pass_fds=passed).stdout.split())


def test_a_file_on_standard_input_cannot_be_opened_again_for_writing(user):
    path = user.base / "input"
    path.write_text("original")
    path.chmod(0o666)
    command = [PYTHON, "-c", "open('/dev/stdin', 'w').write('mine')"]
    for prefix, text in (([user.program, "exec", "--"], "original"), ([], "mine")):
        with path.open() as file:
            assert user.start(*prefix, *command, stdin=file).wait(PATIENCE) in (0, 1)
        assert path.read_text() == text


def test_the_environment_is_cleared_but_for_what_is_passed(user):
    user.env |= {"PASSED": "1", "TOKEN": "2"}
    code = "import os; print(*map(os.getenv, ['PASSED', 'SET', 'TOKEN', 'ABSENT']))"
    flags = ["--env=PASSED", "--env", "SET=a=b", "--env=ABSENT"]
    assert user.confined(code, *flags).stdout == "1 a=b None None\n"
    assert user.unconfined(code).stdout == "1 None 2 None\n"


@pytest.mark.namespaces
def test_no_process_inside_has_the_hosts_environment(user):
    user.env["TOKEN"] = "not-for-cells"
    with waiting(user, user.program, "exec", "--", *IDLE) as process:
        _, *inside = descendants(process.pid)
        assert len(inside) == 2
        for pid in (process.pid, *inside):
            # Init is closed to all but root.
            if pid != inside[0] or os.geteuid() == 0:
                has_it = b"not-for-cells" in Path(f"/proc/{pid}/environ").read_bytes()
                assert has_it == (pid == process.pid)
