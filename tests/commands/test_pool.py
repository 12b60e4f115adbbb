"""`redoubt pool`: what draws on it behaves as after a cold start."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys

import pytest

from assistants import request
from folders import mode_of
from harness import PATIENCE, REDOUBT, await_end, descendants, redoubt, wait_until
from pools import KINDS, TEMPLATES, Pool
from pythons import make_venv
from runs import Folder

# True in a Python that has been started before its code was known.
IS_WARM = "b'REDOUBT_WARM' in open('/proc/self/environ', 'rb').read()"
IS_COPY = "'/run/redoubt/dump' in open('/proc/self/maps').read()"


class Place:
    def __init__(self, base):
        self.path, self.state = base / "work", base / "state"
        self.path.mkdir(exist_ok=True)
        self.env = os.environ | {"XDG_STATE_HOME": str(self.state)}
        self.pools = []

    def start_pool(self, *flags):
        self.pools.append(Pool(*flags, cwd=self.path, env=self.env))
        return self.pools[-1]

    def exec(self, *arguments, prefix=(), **options):
        """With the flags of the pool, which is full if it runs."""
        pool = self.pools[-1]
        if pool.process.poll() is None:
            pool.await_full()
        command = [*prefix, REDOUBT, "exec", *pool.flags, *arguments]
        options = {"cwd": self.path, "env": self.env, "input": ""} | options
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)

    def is_warm(self, *flags, **options):
        result = self.exec(*flags, "-c", f"print({IS_WARM})", **options)
        assert result.returncode == 0, result.stderr
        return result.stdout == "True\n"


@pytest.fixture
def place(base):
    made = Place(base)
    yield made
    for pool in made.pools:
        pool.close()


@pytest.fixture
def start_here(start, place):
    return lambda *flags, env=None, **options: start(
        *flags, cwd=place.path, env={"XDG_STATE_HOME": str(place.state)} | (env or {}), **options
    )


RUNS = [
    ["-c", "import sys; print(sys.argv, sys.path, sorted(globals()), input())", "a", "-b"],
    ["-c", "import os; print(sorted(os.listdir('/proc/self/fd')), sorted(os.environ))"],
    ["-c", "def f(): 1 / 0\nf()"],
    ["-c", "not"],
    ["-c", "import atexit, sys; atexit.register(print, 'last'); sys.exit(3)"],
    ["-c", "raise KeyboardInterrupt"],
    ["-c", "import os; os.abort()"],
    ["--timeout=2s", "-c", "print('begun')\nwhile True: pass"],
    ["script.py", "x"],
    ["missing.py"],
    ["-"],
    ["--", "sh", "-c", "grep SigIgn /proc/self/status; env | grep -c REDOUBT; exit 4"],
    ["--", "no-such-program"],
    ["--", "./bare.sh"],
]


@pytest.mark.parametrize("flags", [[], ["--preload=json"]])
def test_each_kind_of_run_ends_as_a_cold_one_does(place, flags):
    script = "import sys, beside; print(__file__, sys.argv, sys.path[:2], sorted(globals()))"
    (place.path / "script.py").write_text(script)
    (place.path / "beside.py").touch()
    (place.path / "bare.sh").write_text("echo no first line")
    (place.path / "bare.sh").chmod(0o755)

    def run_all():
        ends = (place.exec(*run, input=script) for run in RUNS)
        return [(end.returncode, end.stdout, end.stderr) for end in ends]

    pool = place.start_pool(*flags)
    assert place.is_warm()
    warm = run_all()
    pool.close()
    assert not place.is_warm()
    assert warm == run_all()
    assert [status for status, _, _ in warm] == [0, 0, 1, 1, 3, 130, 134, 124, 0, 125, 0, 4, 127, 0]


def test_a_warm_sandbox_is_used_once_and_sees_the_folder_as_it_is_then(place):
    (place.path / "old.txt").touch()
    (place.path / "data.txt").write_text("first")
    place.start_pool()
    assert (
        place.exec("-c", f"open('/tmp/mark', 'w'); open('mark', 'w'); assert {IS_WARM}").returncode
        == 0
    )
    place.pools[0].await_full()
    (place.path / "old.txt").rename(place.path / "data.txt")
    (place.path / ".env").write_text("KEY=1")
    look = (
        f"import os; print({IS_WARM}, os.listdir(), repr(open('data.txt').read()), "
        "'mark' in os.listdir('/tmp'))"
    )
    assert place.exec("-c", look).stdout == "True ['data.txt'] '' False\n"


def test_only_the_same_policy_and_folder_draw_on_it(place, base):
    place.start_pool("--memory=300M", "--env=PASSED")
    assert place.is_warm("--timeout=5s")
    for flags in (["--memory=1G"], ["--files=ro"], ["--allow-host=example.invalid"]):
        assert not place.is_warm(*flags)
    assert not place.is_warm(env=place.env | {"PASSED": "other"})
    assert not place.is_warm(prefix=["nice"])
    (base / "other").mkdir()
    assert not place.is_warm(cwd=base / "other")
    over = place.exec("--json", "-c", f"print({IS_WARM}); a = b'x' * (400 << 20)")
    report = json.loads(over.stdout)
    assert (report["stdout"], report["exit_code"], report["limit"]) == ("True\n", 137, "memory")


def test_a_folder_that_has_been_replaced_is_not_served_from_the_old_one(place):
    place.start_pool()
    place.path.rename(place.path.with_name("gone"))
    place.path.mkdir()
    (place.path / "new.txt").touch()
    assert place.exec("-c", "import os; print(os.listdir())").stdout == "['new.txt']\n"
    wait_until(place.is_warm, "the pool to follow")


def test_packages_that_come_later_are_seen(place, base):
    python = make_venv(base / "env")
    place.start_pool(f"--python={python}")
    (packages,) = (base / "env").glob("lib/*/site-packages")
    (packages / "late.pth").write_text("import sys; sys.late = 1")
    assert place.exec("-c", "import sys; print(sys.late, input())", input="in").stdout == "1 in\n"


def test_any_name_of_the_same_python_draws_on_it(place, base, start_here):
    programs = make_venv(base / "env").parent
    place.start_pool(f"--python={programs / 'python3'}")
    for python in (programs / "python", programs / "python3"):
        run = place.exec(
            f"--python={python}", "-c", f"import sys; print({IS_WARM}, sys.executable)"
        )
        assert run.stdout == f"True {python}\n"
    kernel = start_here(f"--python={programs / 'python'}")
    assert kernel.value(f"import sys; {IS_WARM}, sys.executable") == repr(
        (True, f"{programs}/python")
    )


def test_preloaded_modules_are_there_and_follow_their_files(place, start_here):
    (place.path / "helper.py").write_text("import random; version = 1")
    pool = place.start_pool("--preload=helper")
    look = (
        "import sys; helper = sys.modules['helper']; "
        f"print(helper.version, {IS_COPY}, helper.random.random())"
    )
    runs = [place.exec("-c", look).stdout.split() for _ in range(2)]
    runs.append(start_here().ok(look).stdout.split())
    assert [run[:2] for run in runs] == [["1", "True"]] * 3
    assert len({run[2] for run in runs}) == 3
    pool.await_full()
    (place.path / "helper.py").write_text("import random; version = 22")
    assert place.exec("-c", look).stdout.startswith("22 ")
    assert start_here("--preload=helper").ok(look).stdout.startswith("22 ")
    wait_until(lambda: place.exec("-c", look).stdout.startswith("22 True"), "a new template")


@pytest.mark.parametrize("more", ["", "import os; own = os.urandom(1)"], ids=["copied", "started"])
def test_what_a_preloaded_module_has_read_is_never_stale(place, start_here, more):
    (place.path / "helper.py").write_text(
        "import glob, sqlite3\n"
        "seen = open('rate').read(), glob.glob('data/*'), *sqlite3.connect("
        "'file:a.db?mode=ro', uri=True).execute('pragma user_version')\n" + more
    )
    (place.path / "rate").write_text("1")
    (place.path / "data").mkdir()
    database = sqlite3.connect(place.path / "a.db")
    database.execute("pragma user_version = 1")
    place.start_pool("--preload=helper")
    look = "import helper; print(*helper.seen)"
    (place.path / "unrelated.csv").touch()
    assert place.is_warm()
    for change, expected in (
        (lambda: (place.path / "rate").write_text("2"), "2 [] (1,)\n"),
        ((place.path / "data/a").touch, "2 ['data/a'] (1,)\n"),
        (lambda: database.execute("pragma user_version = 3"), "2 ['data/a'] (3,)\n"),
    ):
        wait_until(place.is_warm, "the pool to follow")
        place.pools[0].await_full()
        change()
        assert place.exec("-c", look).stdout == expected
    assert start_here().ok(look).stdout == expected
    database.close()


def test_a_preloaded_module_takes_the_place_of_no_other(place, start_here):
    (place.path / "sub").mkdir()
    (place.path / "helper.py").write_text("where = 'top'")
    (place.path / "sub/helper.py").write_text("where = 'sub'")
    (place.path / "sub/main.py").write_text("import helper; print(helper.where)")
    pool = place.start_pool("--preload=helper", "--preload=yaml")
    del pool.flags[-2:]
    assert place.exec("sub/main.py").stdout == "sub\n"
    pool.await_full()
    (place.path / "yaml.py").write_text("where = 'own'")
    look = "import yaml; print(yaml.where)"
    assert place.exec("-c", look).stdout == start_here().ok(look).stdout == "own\n"
    assert place.exec("--preload=yaml", "-c", look).stdout == "own\n"


def test_the_preloads_of_the_pool_outlast_a_crash(place, start_here):
    (place.path / "helper.py").write_text("import decimal; decimal.getcontext().prec = 5")
    place.start_pool("--preload=helper", "--checkpoints=off")
    kernel = start_here("--checkpoints=off")
    kernel.ok("from decimal import Decimal")
    kernel.crash()
    assert kernel.value("Decimal(1) / 3") == "Decimal('0.33333')"


def test_a_pool_that_is_suspended_or_dead_means_a_cold_start(place):
    pool = place.start_pool()
    pool.await_full()
    for pid in pool.list_waiting():
        os.kill(pid, signal.SIGKILL)
    run = ["exec", *pool.flags, "-c", f"print({IS_WARM})"]
    assert redoubt(*run, cwd=place.path, env=place.env).stdout == "False\n"
    pool = place.start_pool()
    pool.process.send_signal(signal.SIGSTOP)
    place.pools[0].close()
    assert redoubt(*run, cwd=place.path, env=place.env).stdout == "False\n"
    others = descendants(pool.process.pid)
    pool.process.kill()
    pool.process.wait()
    assert not place.is_warm()
    await_end(others)
    assert not list((place.state / "redoubt/sessions").iterdir())


def test_a_pooled_kernel_has_its_notebook_its_files_and_its_saved_values(place, start_here):
    pool = place.start_pool()
    options = {"connection_file": str(place.path / "keys.json")}
    kernel = start_here(env={"JPY_SESSION_NAME": "a.ipynb"}, **options)
    kernel.ok("import os; noise = os.urandom(4); open('out.csv', 'w'); open('held.py', 'w');")
    assert (
        kernel.value(f"{IS_WARM}, __session__, os.path.exists('keys.json')")
        == "(True, 'a.ipynb', False)"
    )
    noise, order = kernel.value("noise"), kernel.value("hash('a')")
    assert sorted(os.listdir(place.path)) == ["keys.json", "out.csv"]
    kernel.kill()
    pool.await_full()
    sessions = place.state / "redoubt/sessions"
    wait_until(lambda: len(os.listdir(sessions)) == KINDS + TEMPLATES, "its launcher")
    assert redoubt("changes", "discard", cwd=place.path, env=place.env).returncode == 0
    again = start_here(**options)
    result = again.run(f"noise, hash('a'), {IS_WARM}")
    assert (result.value, result.details["restored"]) == (f"({noise}, {order}, True)", ["saved"])
    pool.close()
    again.ok("later = os.urandom(1) and 5")
    again.crash()
    assert again.value("later") == "5"


def test_a_kernel_with_held_changes_starts_warm_and_has_them(place, start_here):
    first = start_here()
    first.ok("open('held.py', 'w').close()")
    first.stop()
    place.start_pool()
    assert start_here().value(f"{IS_WARM}, open('held.py').read()") == "(True, '')"


def test_run_and_mcp_draw_on_it(place, base):
    folder = Folder(base / "own").write(f"print({IS_WARM})")
    place.path, place.env = folder.path, folder.env
    pool = place.start_pool()
    assert folder.run().shown == ["True\n"]
    call = {"name": "execute", "arguments": {"code": IS_WARM}}
    opening = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {}}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [REDOUBT, "mcp", *pool.flags], cwd=place.path, env=place.env, **pipes
    ) as server:
        for number, (method, params) in enumerate([("initialize", opening), ("tools/call", call)]):
            print(json.dumps(request(number, method, **params)), file=server.stdin, flush=True)
            answer = json.loads(server.stdout.readline())
    assert answer["result"]["content"][0]["text"].startswith("True")


def test_its_socket_is_private_and_goes_with_all_else_at_its_end(place):
    pool = place.start_pool()
    (address,) = place.state.glob("redoubt/folders/*/pools/*")
    assert mode_of(address.parent) == 0o700
    assert (
        place.exec("-c", f"import os; print(os.path.exists({str(address)!r}))").stdout == "False\n"
    )
    folder = os.open(address.parent, os.O_PATH)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as stranger:
        stranger.connect(f"/proc/self/fd/{folder}/{address.name}")
        stranger.send(b"rubbish")
        assert stranger.recv(1) == b""
    os.close(folder)
    assert place.is_warm()
    pool.await_full()
    others = descendants(pool.process.pid)
    pool.close()
    assert (pool.process.returncode, address.exists()) == (0, False)
    await_end(others)
    assert not list((place.state / "redoubt/sessions").iterdir())


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--size=0"], 2, "from 1 to 64"),
        (["--size=many"], 2, "'many'"),
        (["--python=/missing"], 1, "/missing"),
        (["--preload=absent"], 1, "cannot preload absent"),
        (["--env=PYTHONHOME=/missing"], 1, "encodings"),
    ],
)
def test_a_pool_that_cannot_start_says_why(place, flags, status, cause):
    result = redoubt("pool", f"--python={sys.executable}", *flags, cwd=place.path, env=place.env)
    assert (result.returncode, cause in result.stderr) == (status, True), result.stderr
