"""A parked fork takes over after a death, and nobody notices it until then."""

import os
import signal
from pathlib import Path

import pytest

from harness import SEGFAULT, await_end, descendants, doubts, name_of, state_of, wait_until
from widgets import move, open_comms

THREAD = "import threading; stop = threading.Event(); threading.Thread(target=stop.wait).start()"


def after_crash(kernel, code, fatal=SEGFAULT):
    assert kernel.run(fatal).ename == "InterpreterCrashed"
    result = kernel.ok(code)
    assert result.details["restored"][:1] == ["checkpoint"], result.stderr
    return result


def test_what_no_pickle_or_replay_could_bring_back_is_there(fresh):
    fresh.ok("import os; stream = (b for b in os.urandom(8)); shown = list(range(3))")
    fresh.ok("import itertools; stream, twin = itertools.tee(stream); next(stream)")
    expected = fresh.value("list(twin)[1:]")
    fresh.cover()
    result = after_crash(fresh, "list(stream)", f"next(stream); shown.clear()\n{SEGFAULT}")
    assert (result.value, result.details["restored"]) == (expected, ["checkpoint"])
    assert (doubts(result), fresh.value("shown")) == ({}, "[0, 1, 2]")


def test_quick_cells_since_the_checkpoint_are_run_again_without_a_trace(fresh):
    fresh.ok(
        "import logging, random; random.seed(1); seen = []\n"
        "logging.basicConfig(filename='log.txt', level='INFO', format='%(message)s')"
    )
    cells = [
        "seen.append(random.random()); logging.info('once'); print('old')",
        "gone = 1",
        "del gone",
    ]
    requests = [fresh.submit(code) for code in (*cells, SEGFAULT)]
    assert [fresh.collect(request).status for request in requests] == ["ok"] * 3 + ["error"]
    result = fresh.ok("logging.info('more'); seen, random.random(), 'gone' in dir(), In[3]")
    assert result.value == "([0.13436424411240122], 0.8474337369372327, False, 'gone = 1')"
    assert (result.details["restored"][0], result.stdout) == ("checkpoint", "")
    assert fresh.value("open('log.txt').read()") == repr("once\nmore\n")


def test_a_slow_cell_is_covered_before_the_next_of_a_run_all(fresh):
    cells = ["import time", "time.sleep(0.6); model = (n for n in [1])", SEGFAULT, "next(model)"]
    *_, result = [fresh.collect(request) for request in [fresh.submit(code) for code in cells]]
    assert (result.value, result.details["restored"]) == ("1", ["checkpoint"])


def test_an_idle_kernel_covers_its_quick_cells(fresh):
    fresh.cover()
    before = set(fresh.copies())
    fresh.ok("quick = 1")
    pid = fresh.process.pid
    wait_until(
        lambda: {p for p in descendants(pid) if name_of(p) == "redoubt-copy"} - before, "a fork"
    )
    assert after_crash(fresh, "quick").details["replayed"] == []


@pytest.mark.parametrize("threads", ["", "import tqdm; bar = tqdm.tqdm(total=1)"])
def test_generators_offsets_and_the_event_loop_are_as_they_were(fresh, threads):
    (fresh.folder / "lines.txt").write_text("a\nb\nc\n")
    fresh.ok(
        f"import asyncio, os, random, tempfile, numpy as np\n{threads}\n"
        "random.seed(5); np.random.seed(5); os.mkdir('inner'); lines = open('lines.txt', 'rb', 0)\n"
        "spare = tempfile.TemporaryFile(buffering=0); spare.write(b'xyz'); spare.seek(1)\n"
        "out = open('out.txt', 'w'); out.write('1'); log = open('log.txt', 'a'); held = [log]\n"
        "lines.read(2); os.chdir('inner'); other = asyncio.new_event_loop()"
    )
    use = "random.random(), np.random.rand(), lines.read(2), spare.read()"
    result = after_crash(fresh, use, f"{use}; out.flush(); os.chdir('/')\n{SEGFAULT}")
    assert result.value == "(0.6229016948897019, 0.22199317108973948, b'b\\n', b'yz')"
    assert doubts(result) == {}
    assert fresh.value("out.write('2'); out.close(); open('../out.txt').read()") == "'12'"
    assert fresh.value("await asyncio.sleep(0.01); await asyncio.to_thread(abs, -1)") == "1"
    request = fresh.start("print('go'); await asyncio.sleep(100)")
    fresh.interrupt()
    assert fresh.collect(request).ename == "KeyboardInterrupt"


def test_text_in_a_buffer_is_not_appended_twice(fresh):
    fresh.ok("held = [open('log.txt', 'a')]; held[0].write('once')")
    result = after_crash(
        fresh, "held[0].close(); open('log.txt').read()", f"held[0].flush()\n{SEGFAULT}"
    )
    assert result.value == "'once'"


def test_the_fatal_cells_open_files_are_held_and_its_children_ended(fresh):
    fresh.cover()
    crash = fresh.run(
        "import subprocess; subprocess.Popen('setsid sleep 100 & sleep 100', shell=True)\n"
        f"half = open('half.csv', 'w')\n{SEGFAULT}"
    )
    assert crash.details["held"] == ["half.csv"]
    assert not {"sleep", "sh"} & set(map(name_of, descendants(fresh.process.pid)))
    assert fresh.ok("1").details["restored"] == ["checkpoint"]
    assert not (fresh.folder / "half.csv").exists()


def test_names_that_hold_what_a_fork_cannot_keep_are_lost(fresh):
    fresh.ok(
        "import mmap, socket, sqlite3, subprocess\n"
        "child = subprocess.Popen(['sleep', '100']); ended = subprocess.run('true')\n"
        "server = socket.create_server(('127.0.0.1', 8123)); shared = mmap.mmap(-1, 10)\n"
        "peers = {'client': socket.create_connection(('127.0.0.1', 8123))}\n"
        "pair = socket.socketpair(); pair[0].send(b'unread')\n"
        "disk = sqlite3.connect('a.db'); memory = sqlite3.connect(':memory:')"
    )
    result = after_crash(
        fresh, "pair[1].recv(9), shared[0]", f"pair[1].recv(9); shared[0] = 1\n{SEGFAULT}"
    )
    assert (result.value, doubts(result)) == ("(b'unread', 0)", {"lost": ["child", "peers"]})
    assert "a connection or a child process, which has ended" in fresh.run("peers").evalue


def test_a_write_to_shared_memory_is_not_repeated(fresh):
    fresh.ok("import mmap; shared = mmap.mmap(-1, 10)")
    fresh.ok("shared[0] += 1")
    assert after_crash(fresh, "shared[0]").value == "1"


def test_a_forced_stop_and_the_time_limit_lead_to_the_checkpoint(start):
    kernel = start("--timeout=1s")
    kernel.ok("import os, signal; stream = iter(os.urandom(1))")
    deaf = "signal.signal(signal.SIGINT, signal.SIG_IGN); next(stream); print('go'); signal.pause()"
    assert kernel.run(deaf).ename == "TimeLimitExceeded"
    result = kernel.ok("len(list(stream))")
    assert (result.value, result.details["restored"]) == ("1", ["checkpoint"])


def test_a_slider_outlives_a_crash_and_shows_its_value_again(fresh):
    fresh.ok("import ipywidgets; slider = ipywidgets.IntSlider()")
    slider = fresh.value("slider.model_id").strip("'")
    move(fresh, slider, 4)
    before = open_comms(fresh)
    fresh.run(f"slider.value = 9; ipywidgets.Button()\n{SEGFAULT}")
    assert fresh.value("slider.value") == "4"
    sent = [
        m["content"] for ms in fresh._published.values() for m in ms if m["msg_type"] == "comm_msg"
    ]
    assert [each for each in sent if each["comm_id"] == slider][-1]["data"]["state"]["value"] == 4
    assert open_comms(fresh) == before
    move(fresh, slider, 7)
    assert fresh.value("slider.value") == "7"


def test_the_scientific_stack_works_after_a_take_over(fresh):
    fresh.ok(
        "import joblib, matplotlib.pyplot as plt, numpy as np, pandas as pd, tqdm\n"
        "from sklearn.cluster import KMeans\n"
        "points = np.random.default_rng(0).random((3000, 20))\n"
        "def work():\n"
        "    plt.plot([1, 2]); list(tqdm.tqdm(range(3)))\n"
        "    squares = joblib.Parallel(2)(joblib.delayed(pow)(n, 2) for n in range(4))\n"
        "    labels = KMeans(3, n_init=1, random_state=0).fit(points).labels_\n"
        "    return squares, pd.Series(labels).nunique(), (points.T @ points).shape"
    )
    expected = fresh.value("work()")
    result = after_crash(fresh, "work()")
    assert (result.value, result.details["restored"]) == (expected, ["checkpoint"])
    assert "image/png" in result.of_type("display_data")[0]["data"]
    assert (doubts(result), "Warning" in result.stderr) == ({}, False)


def test_beside_a_thread_that_cannot_be_stopped_the_other_ways_stand_in(fresh):
    fresh.ok(
        "import ctypes, os, threading; lottery = os.urandom(4); deaf = threading.Event()\n"
        "def work():\n"
        "    ctypes.CDLL(None).syscall(14, 0, ctypes.byref(ctypes.c_long(-1)), 0, 8)  # block\n"
        "    deaf.set(); threading.Event().wait()\n"
        "threading.Thread(target=work, daemon=True).start(); deaf.wait();"
    )
    expected = fresh.value("lottery")
    assert "since a thread could not be stopped" in fresh.ok("%redoubt status").stdout
    fresh.crash()
    result = fresh.run("lottery")
    assert (result.value, result.details["restored"][0]) == (expected, "saved")


@pytest.mark.parametrize("harm", ["kill", pytest.param("hang", marks=pytest.mark.slow)])
def test_a_checkpoint_that_does_not_answer_gives_way_to_replay(fresh, harm):
    hang = (
        "import sys, time; helpers = sys.modules['redoubt_worker.checkpoints.libraries']\n"
        "helpers.forget_helpers = lambda: time.sleep(100)"
    )
    fresh.ok(f"kept = [1]\n{hang if harm == 'hang' else ''}")
    fresh.cover()
    for pid in fresh.copies() if harm == "kill" else []:
        os.kill(pid, signal.SIGKILL)
    fresh.crash()
    result = fresh.run("kept")
    assert (result.value, result.details["restored"]) == ("[1]", ["replay"])


def test_a_task_that_crashes_each_restored_worker_does_so_only_once(fresh):
    fresh.ok("kept = 1")
    fresh.ok(
        "import asyncio, os\n"
        "async def bomb():\n"
        "    while not os.path.exists('fuse'): await asyncio.sleep(0.01)\n"
        "    os.abort()\n"
        "asyncio.create_task(bomb());"
    )
    assert fresh.run("open('fuse', 'w'); await asyncio.sleep(9)").ename == "InterpreterCrashed"
    wait_until(lambda: not descendants(fresh.process.pid), "the end of the sandbox")
    assert fresh.value("kept") == "1"


def test_cells_do_not_notice_checkpoints(fresh):
    fresh.ok(
        "import atexit, fcntl, multiprocessing, os, signal, socket, subprocess, warnings\n"
        "events = []; warnings.simplefilter('error')\n"
        "signal.signal(signal.SIGCHLD, lambda *_: events.append('child'))\n"
        "os.register_at_fork(before=lambda: events.append('fork'))\n"
        "atexit.register(lambda: open('exits.txt', 'a').write('x'))\n"
        "server = socket.create_server(('127.0.0.1', 8123))\n"
        "lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)"
    )
    fresh.cover()
    assert fresh.copies()
    assert fresh.value("events, multiprocessing.active_children()") == "([], [])"
    assert fresh.run("os.wait()").ename == "ChildProcessError"
    fresh.ok("cat = subprocess.Popen('cat', stdin=subprocess.PIPE)")
    assert fresh.value("cat.stdin.close(); cat.wait(30)") == "0"
    fresh.ok("server.close(); socket.create_server(('127.0.0.1', 8123)).close()")
    fresh.ok("lock.close(); lock = open('lock'); fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)")
    pool = "with multiprocessing.get_context('fork').Pool(2) as pool: print(pool.map(abs, [-1]))"
    assert after_crash(fresh, f"warnings.resetwarnings()\n{pool}").stdout == "[1]\n"
    fresh.stop()
    assert (fresh.folder / "exits.txt").read_text() == "x"


@pytest.mark.no_checkpoints
def test_a_large_value_is_saved_by_a_fork_that_outlives_a_crash(fresh):
    fresh.ok(f"import os; noise = os.urandom(1 << 25)\n{THREAD}")
    fresh.crash()
    result = fresh.run("len(noise)")
    assert (result.details["restored"], doubts(result)) == (["saved"], {})


def test_with_checkpoints_off_no_fork_is_parked(start):
    kernel = start("--checkpoints=off")
    kernel.cover()
    assert kernel.copies() == []
    assert "Checkpoints: off\n" in kernel.ok("%redoubt status").stdout


def measure(kernel):
    kernel.ok("", silent=True)
    pids = [kernel.process.pid, *descendants(kernel.process.pid)]
    rollups = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids]
    memory = sum(int(text.partition("Pss_Anon:")[2].split()[0]) for text in rollups)
    return len(pids), sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids), memory


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_many_crashes_leave_memory_descriptors_and_processes_flat(fresh):
    def crash(times):
        for _ in range(times):
            fresh.ok("os.listdir(); count += 1")
            fresh.crash()
        fresh.ok("count")
        return measure(fresh)

    crashes = int(os.environ.get("REDOUBT_CRASHES", "100"))
    fresh.ok("import os; count = 0")
    early, late = crash(20), crash(crashes)
    print("processes, descriptors and KiB:", early, late)
    assert fresh.value("count") == str(20 + crashes)
    assert late[:2] == early[:2]
    assert late[2] < early[2] * 1.15


def test_the_forks_that_a_take_over_has_stopped_go_on(fresh):
    fresh.ok("import os; a = os.urandom(1)")
    fresh.ok("b = os.urandom(1)")
    fresh.crash()
    assert fresh.ok("a + b").details["restored"] == ["checkpoint"]
    forks = fresh.copies()
    assert len(forks) > 1
    wait_until(lambda: "T" not in map(state_of, forks), "the forks go on")


def test_a_request_is_a_rollback_only_if_its_code_is_one(fresh):
    fresh.ok("n = 1\n%redoubt snapshot a")
    asks = {"redoubt": {"rollback": True}}
    fresh.ok("n = 2\n'%redoubt rollback a'", metadata=asks)
    assert fresh.value("n") == "2"
    fresh.ok("%redoubt rollback a", metadata=asks)
    assert fresh.value("n") == "1"


def test_an_interrupt_after_a_rollback_says_that_it_has_happened(start):
    kernel = start("--checkpoints=off")
    slow = "import json, os, time; json.n = 1; time.sleep(99 * os.path.exists('again'))"
    kernel.ok(f"{slow}\n%redoubt snapshot a")
    (kernel.folder / "again").touch()
    worker = next(pid for pid in descendants(kernel.process.pid) if "python" in name_of(pid))
    request = kernel.submit("%redoubt rollback a")
    await_end([worker])
    kernel.interrupt()
    assert "after the rollback had taken effect" in kernel.collect(request).evalue
