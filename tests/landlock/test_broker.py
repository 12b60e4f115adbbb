"""What a broker has to get right. These run in_container, since some signal every process."""

import os
import random
import socket
import subprocess
import sys

import pytest

from harness import await_end, descendants, name_of, redoubt, status_of
from users import PYTHON, successes

TRY_EACH = """
import ctypes, fcntl, os, resource, signal, socket
for name, code in {}.items():
    try: exec(code); print(name)
    except OSError: pass
"""


@pytest.fixture(autouse=True)
def has_own_processes():
    assert name_of(1) == "in_container"


def test_without_namespaces_each_command_names_the_one_that_selects_it(base):
    env = os.environ | {"XDG_CONFIG_HOME": str(base), "JUPYTER_DATA_DIR": str(base / "jupyter")}
    python = f"--python={PYTHON}"
    for words in (("exec", python, "-c", "1"), ("install", python), ("doctor", python)):
        done = redoubt(*words, cwd=base, env=env)
        assert done.returncode
        assert "redoubt install --backend landlock" in " ".join((done.stdout + done.stderr).split())
    assert redoubt("install", python, "--backend=landlock", cwd=base, env=env).returncode == 0
    done = redoubt("doctor", python, "--backend=landlock", cwd=base, env=env)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("flag", ["--files=rw", "--mount=.:/data:rw"])
def test_real_writes_are_refused_by_name(base, flag):
    done = redoubt("exec", flag, "-c", "1", cwd=base)
    assert f"{flag.split('=')[0]} " in done.stderr
    assert "landlock lets cells write no real file" in done.stderr


def test_the_users_files_keep_their_contents_modes_and_dates(user):
    (user.base / "shown").mkdir()
    paths = [user.folder / "a.txt", user.base / "shown/a.txt"]
    ways = [
        "os.chmod(p, 0o600)", "os.fchmod(os.open(p, 0), 0o600)", "os.utime(p, (1, 1))",
        "os.utime(os.open(p, 0), (1, 1))", "os.setxattr(os.open(p, 0), 'user.a', b'1')",
        "os.chmod(f'/proc/self/fd/{os.open(p, 0)}', 0o600)", "os.open(p, os.O_TRUNC)",
        "open(f'/proc/self/fd/{os.open(p, 0)}', 'w').write('x')", "os.truncate(p, 0)",
        "os.link(p, 'b'); open('b', 'a').write('x')", "os.rename(p, p + '2')", "os.remove(p)",
    ]  # fmt: skip
    for path in paths:
        path.write_text("mine")
    before = [path.stat().st_ctime_ns for path in paths]
    for way in ways:
        code = TRY_EACH.format({str(path): f"p = '{path}'; {way}" for path in paths})
        assert successes(user.confined(code, "--mount=../shown")) == [str(paths[0])], way
    assert [path.stat().st_ctime_ns for path in paths] == before


def test_a_path_that_is_swapped_during_a_call_leads_nowhere(user):
    (user.folder / ".env").write_text("secret")
    (user.base / "outside").write_text("secret")
    code = f"""
import ctypes, os, threading
libc, names = ctypes.CDLL(None), [b'/etc/hosts', b'{user.folder}/.env', b'{user.base}/outside']
path, status, seen = ctypes.create_string_buffer(300), ctypes.create_string_buffer(200), set()
def swap():
    while True:
        for name in names: path.value = name
threading.Thread(target=swap, daemon=True).start()
for _ in range(300):
    if (fd := libc.open(path, 0)) >= 0: seen.add(os.read(fd, 6)); os.close(fd)
print(seen)"""
    assert user.confined(code).stdout == "{b'127.0.'}\n"


def test_only_its_own_processes_are_seen_and_signalled(user):
    with user.start("sleep", "60") as victim:
        ways = {
            "signal": f"os.kill({victim.pid}, 0)",
            "group": f"os.killpg({os.getpgid(victim.pid) or 1}, 0)",
            "owner": f"fcntl.fcntl(0, fcntl.F_SETOWN, {victim.pid})",
            "user": "os.setpriority(os.PRIO_USER, 0, 1)",
            "init": "open(f'/proc/{os.getppid()}/environ')",
            "sockets": "open('/proc/self/net/tcp')",
            "own": "os.kill(os.getpid(), 0); open('/proc/self/status')",
        }
        code = TRY_EACH.format(ways) + (
            "child = os.fork() or signal.pause(); os.kill(-1, 9); print(os.wait()[1])\n"
            "print([n for n in os.listdir('/proc') if n.isdigit()] == [str(os.getpid())])"
        )
        assert successes(user.confined(code)) == ["own", "9", "True"]
        assert victim.poll() is None
        victim.kill()


def test_no_way_of_sending_reaches_a_listener_of_the_host(user):
    path = str(user.folder / "socket")
    with (
        socket.create_server(("127.0.0.1", 0)) as stream,
        socket.socket(type=socket.SOCK_DGRAM) as datagrams,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as local,
    ):
        datagrams.bind(("127.0.0.1", 0))
        local.bind(path)
        ways = {
            "fast": f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, {stream.getsockname()})",
            "udp": f"socket.socket(type=2).sendmsg([b'x'], [], 0, {datagrams.getsockname()})",
            "unix": f"socket.socket(1, 2).sendto(b'x', {path!r})",
            "pair": f"socket.socketpair(1, 2)[0].sendto(b'x', {path!r})",
        }
        assert successes(user.confined(TRY_EACH.format(ways))) == []
        assert successes(user.unconfined(TRY_EACH.format(ways))) == list(ways)


def list_listening():
    with open("/proc/net/tcp") as table:
        return {int(row[1][-4:], 16) for row in map(str.split, table) if row[3] == "0A"}


def test_a_cells_server_takes_no_port_and_no_connection_of_the_host(user):
    kernel = user.kernel()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        before = list_listening()
        kernel.ok(f"import socket; own = socket.create_server(('', {taken.getsockname()[1]}))")
        kernel.ok("unbound = socket.socket(); unbound.listen()")
        kernel.ok("socket.create_connection(own.getsockname()).send(b'x')")
        assert kernel.value("own.accept()[0].recv(1)") == "b'x'"
        ports = list_listening() - before
        assert len(ports) == 2
    for port in ports:
        with pytest.raises(TimeoutError):
            socket.create_connection(("127.0.0.1", port), 0.2)


@pytest.mark.parametrize("victim", [0, 1, 2], ids=["launcher", "broker", "init"])
def test_no_daemon_outlasts_the_death_of_those_that_look_after_it(user, victim):
    kernel = user.kernel("--checkpoints=off")
    kernel.ok("x = 1; import os; os.system('setsid sleep 60 &')")
    pids = descendants(kernel.process.pid)
    for pid in pids[2:]:
        assert (status_of(pid)["CapPrm"], status_of(pid)["Seccomp"]) == (["0" * 16], ["2"])
    os.kill(pids[victim], 9)
    await_end(pids)
    assert kernel.run("x").value == "1"


def test_programs_run_from_wherever_cells_have_put_them(user):
    script = """set -e; cp /bin/echo /tmp/say; mkdir sub; cd sub
        printf '#!/tmp/say from\\n' > a; chmod +x a; ./a b; PATH=/tmp:$PATH env say c; pwd -P"""
    code = f"import subprocess; subprocess.run({script!r}, shell=True, cwd='.')"
    assert user.confined(code).stdout == f"from ./a b\nc\n{user.folder}/sub\n"


def test_a_reader_sees_what_is_written_to_a_real_file_after_it_was_opened(user):
    (user.folder / "log").write_text("ab")
    code = "f = open('log', 'rb', 0); f.read(1); open('log', 'a').write('c'); print(f.read())"
    assert user.confined(code).stdout == "b'bc'\n"


RANDOM_CHANGES = """
import os, random, shutil, sys
draw = random.Random({})
def pick(): return '/'.join(draw.choices('abc', k=draw.randint(1, 3)))
def write(path, mode):
    with open(path, mode) as file: file.write(str(draw.random()))
def link(path): os.symlink(draw.choice(['a', 'b/c', '../w/c', '.']), path)
def move(path):
    if not os.path.islink(path) and os.path.isdir(path) and os.path.lexists(to := pick()): return
    os.rename(path, pick() + 'x' if os.path.isdir(path) else pick())
works = [os.mkdir, os.mkdir, os.rmdir, os.remove, shutil.rmtree, link, move, os.listdir,
         os.readlink, lambda p: write(p, 'w'), lambda p: write(p, 'a'), lambda p: write(p, 'x'),
         lambda p: os.truncate(p, 2), lambda p: os.chmod(p, 0o750), lambda p: open(p).read()]
for _ in range(300):
    try: result = draw.choice(works)(pick())
    except OSError: result = 'fails'
    print(sorted(result) if type(result) is list else result)
for top, folders, files in sorted(os.walk('.')):
    print(top, sorted(folders), [(n, os.lstat(f'{{top}}/{{n}}').st_size) for n in sorted(files)])
"""


@pytest.mark.parametrize("seed", range(12))
def test_random_changes_go_as_in_a_plain_folder(base, seed):
    (folder := base / "top/w").mkdir(parents=True)
    draw = random.Random(seed)
    for first in "abc":
        (folder / first).mkdir()
        for second in draw.sample("abc", 2):
            path = folder / first / second / draw.choice(["a", "a", ""])
            path.parent.mkdir(exist_ok=True)
            path.write_text("old")
    code = RANDOM_CHANGES.format(seed)
    done = redoubt("exec", f"--python={sys.executable}", "-c", code, cwd=folder)
    plain = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert (done.stdout, plain.stderr) == (plain.stdout, "")
