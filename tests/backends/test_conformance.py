"""What holds on every back end. Some start slowly, so each test does much with one kernel."""

import json
import os
import socket
import sys

import pytest

from harness import Kernel, descendants, doubts, is_running, redoubt, wait_until
from pools import Pool

pytestmark = pytest.mark.timeout(600)

CRASH = "import os; os.abort()"
PLACES = {
    "native": "os.uname().release == {release!r} and not os.path.exists('/run/.containerenv')",
    "podman": "os.path.exists('/run/.containerenv')",
    "gvisor": "os.uname().release != {release!r} and 'gVisor' in os.popen('dmesg').read()",
    "microvm": "os.uname().release != {release!r} and 'virtio' in open('/proc/mounts').read()",
    "landlock": "os.getppid() > 1 and os.readlink('/proc/self/ns/user') == {users!r}",
    "wasm": "sys.platform == 'emscripten'",
}


@pytest.fixture(scope="module")
def kernel(backend, tmp_path_factory):
    base = tmp_path_factory.mktemp("b")
    (base / "outside.txt").write_text("the host's")
    started = Kernel(base, sys.executable, f"--backend={backend}", "--memory=400M", "--output=100K")
    (started.folder / "own.txt").write_text("the user's")
    (started.folder / ".env").write_text("KEY=1")
    started.wait_for_ready().ok("import os, sys, time; kept = [1]")
    yield started
    others = descendants(started.process.pid)
    started.stop()
    wait_until(lambda: not any(map(is_running, others)), "its processes to end")
    assert not list((started.state / "sessions").iterdir())


def test_the_code_runs_there_and_keeps_its_state(backend, kernel):
    host = {"release": os.uname().release, "users": os.readlink("/proc/self/ns/user")}
    assert kernel.value(PLACES[backend].format(**host)) == "True"
    kernel.ok("def twice(x): return 2 * x")
    assert kernel.value("twice(kept)") == "[1, 1]"
    assert kernel.run("1 / 0").traceback.endswith("ZeroDivisionError: division by zero")
    assert kernel.ask("complete_request", code="twi", cursor_pos=3).content["matches"] == ["twice"]


def test_output_is_rich_whole_and_bounded(kernel):
    result = kernel.ok(
        "from IPython.display import HTML\n"
        "print('é'); print('e', file=sys.stderr); display(HTML('<b>a'))"
    )
    assert result.streams == [("stdout", "é\n"), ("stderr", "e\n")]
    assert result.of_type("display_data")[0]["data"]["text/html"] == "<b>a</b>"
    assert kernel.ok("for i in range(3000): print(i)").stdout.split() == list(map(str, range(3000)))
    flood = kernel.ok("print('x' * 200_000)")
    assert (len(flood.stdout), flood.details["limit"]) == (100 << 10, "output")


def test_input_is_asked_for(kernel):
    request = kernel.submit("input('name? ')", allow_stdin=True)
    assert kernel.prompt()["content"]["prompt"] == "name? "
    kernel.client.input("Ada")
    assert kernel.collect(request).value == "'Ada'"


@pytest.mark.parametrize("work", ["while True: pass", "time.sleep(1000)"])
def test_an_interrupt_and_the_time_limit_stop_a_cell(kernel, work):
    request = kernel.start(f"import time; print('go', flush=True)\n{work}")
    kernel.interrupt()
    assert kernel.collect(request).ename == "KeyboardInterrupt"
    assert kernel.run(work, {"redoubt": {"timeout": 1}}).ename == "TimeLimitExceeded"
    assert kernel.value("kept") == "[1]"


def test_the_hosts_network_is_out_of_reach(kernel):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        kernel.run(
            f"import socket; socket.create_connection({listener.getsockname()}, 1).send(b'x')"
        )
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_only_the_folder_is_seen_and_it_is_guarded(kernel):
    for path in (kernel.folder.parent / "outside.txt", ".env", kernel.manager.connection_file):
        assert kernel.run(f"open({str(path)!r}).read()").ename == "FileNotFoundError"
    assert kernel.value("open('own.txt').read()") == '"the user\'s"'
    result = kernel.ok(
        "for name in 'own.txt', 'new.csv':\n    with open(name, 'w') as f: f.write('1')"
    )
    assert result.details["held"] == ["own.txt"]
    assert [(kernel.folder / n).read_text() for n in ("own.txt", "new.csv")] == ["the user's", "1"]
    assert kernel.value("os.path.exists('late.txt')") == "False"
    (kernel.folder / "late.txt").write_text("late")
    assert kernel.value("open('late.txt').read()") == "'late'"


def test_a_crash_and_a_memory_kill_lose_nothing_and_repeat_no_write(backend, kernel):
    kernel.ok("with open('log.txt', 'a') as log: log.write('once')")
    kernel.ok("del log; noise = os.urandom(4)")
    kernel.ok("rows = (n for n in range(3)); next(rows)")
    noise = kernel.value("noise")
    assert kernel.run(CRASH).ename == "InterpreterCrashed"
    result = kernel.run("kept, noise, open('log.txt').read()")
    assert (result.value, doubts(result)) == (f"([1], {noise}, 'once')", {})
    rows = kernel.run("list(rows)")  # nothing observes what a cell does in WebAssembly
    assert (rows.ename or rows.value) == ("StateLost" if backend == "wasm" else "[1, 2]")
    over = kernel.run("hog = [b'x' * (50 << 20) + bytes([n]) for n in range(30)]")
    assert (over.ename, over.details["limit"]) == ("MemoryLimitExceeded", "memory")
    assert kernel.value("kept") == "[1]"
    assert (kernel.folder / "log.txt").read_text() == "once"


WRITE = """
import os, sys
print(os.listdir(), input())
try:
    with open('new.csv', 'w') as file: file.write('1')
except OSError:
    sys.exit(3)
"""


@pytest.mark.parametrize(
    ("mode", "seen", "status"), [("none", [], 0), ("ro", ["a.txt"], 3), ("scratch", ["a.txt"], 0)]
)
def test_a_one_shot_run_has_its_file_mode(backend, base, mode, seen, status):
    (base / "a.txt").touch()
    flags = f"--backend={backend}", f"--python={sys.executable}", f"--files={mode}"
    env = os.environ | {"XDG_STATE_HOME": str(base.with_name(base.name + "-state"))}
    result = redoubt("exec", *flags, "-c", WRITE, cwd=base, env=env, input="in\n")
    assert (result.returncode, result.stdout) == (status, f"{seen} in\n"), result.stderr
    assert os.listdir(base) == ["a.txt"]


def test_a_one_shot_run_is_timed_from_its_codes_start_also_from_a_pool(backend, base):
    (base / "work").mkdir()
    options = {"cwd": base / "work", "env": os.environ | {"XDG_STATE_HOME": str(base / "state")}}
    run = "--json", "--timeout=4s", "-c", "print('begun')\nwhile True: pass"
    pool = Pool(f"--backend={backend}", **options)
    try:
        warm = set(os.listdir(base / "state/redoubt/sessions"))
        reports = [json.loads(redoubt("exec", *pool.flags, *run, **options).stdout)]
        wait_until(
            lambda: warm - set(os.listdir(base / "state/redoubt/sessions")), "one to be used"
        )
    finally:
        pool.close()
    reports.append(json.loads(redoubt("exec", *pool.flags, *run, **options).stdout))
    assert [(each["stdout"], each["exit_code"]) for each in reports] == [("begun\n", 124)] * 2


def test_a_rollback_brings_back_variables_and_files(kernel):
    paths = "['/tmp/snapshot.txt', 'snapshot.csv']"
    write = "for path in {}:\n    with open(path, 'w') as file: file.write(word := {!r})"
    for word in ("one", "three"):
        kernel.ok(write.format(paths, word))
        kernel.ok(f"%redoubt snapshot {word}")
    kernel.ok(f"for path in {paths}: os.remove(path)")
    for word in ("one", "three", "one"):
        kernel.ok(f"%redoubt rollback {word}")
        assert kernel.value(f"[word, *(open(path).read() for path in {paths})]") == str([word] * 3)
