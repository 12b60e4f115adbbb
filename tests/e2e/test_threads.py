"""A checkpoint keeps the interpreter's threads, and they do not notice that it is taken."""

import pytest

from harness import SEGFAULT

PRELUDE = """
import os, queue, threading, time
def spawn(target, *arguments):
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread
def grows(counter):
    first, deadline = counter[0], time.monotonic() + 20
    while counter[0] < first + 3 and time.monotonic() < deadline:
        time.sleep(0.01)
    return counter[0] >= first + 3
"""
EXECUTOR = """
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(3)
barrier = threading.Barrier(3, timeout=20)
"""
BUSY = """
turns = [0]
def spin():
    while True:
        turns[0] += 1
spinner = spawn(spin)
"""
EVENT_LOOP = """
import asyncio
loop = asyncio.new_event_loop()
spawn(loop.run_forever)
"""
SERVER = """
import http.client, http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.path.encode())
    def log_message(self, *arguments):
        pass
server = http.server.ThreadingHTTPServer(('127.0.0.1', 0), Handler)
spawn(server.serve_forever)
def fetch(path):
    connection = http.client.HTTPConnection(*server.server_address, timeout=20)
    connection.request('GET', path)
    with connection.getresponse() as response:
        return response.read()
"""
PIPE = """
reader, writer = os.pipe()
answers = queue.Queue()
def relay():
    while byte := os.read(reader, 1):
        answers.put(byte)
spawn(relay)
"""
QUEUE = """
questions, answers = queue.Queue(), queue.SimpleQueue()
def double():
    while True:
        answers.put(2 * questions.get())
spawn(double)
"""
COMING_AND_GOING = """
turns = [0]
def churn():
    while True:
        for thread in [spawn(time.sleep, 0.001) for _ in range(4)]:
            thread.join()
        turns[0] += 1
churner = spawn(churn)
"""
# What starts the threads, an expression that needs them, and its value.
THREADS = {
    "executor": (
        EXECUTOR,
        "sorted(pool.map(lambda _: barrier.wait(), range(3), timeout=20))",
        "[0, 1, 2]",
    ),
    "busy": (BUSY, "grows(turns), spinner.is_alive()", "(True, True)"),
    "event-loop": (
        EVENT_LOOP,
        "asyncio.run_coroutine_threadsafe(asyncio.sleep(0.01, 'woken'), loop).result(20)",
        "'woken'",
    ),
    "server": (SERVER, "fetch('/page')", "b'/page'"),
    "pipe": (PIPE, "os.write(writer, b'x'), answers.get(timeout=20)", "(1, b'x')"),
    "queue": (QUEUE, "questions.put(21) or answers.get(timeout=20)", "42"),
    "coming-and-going": (COMING_AND_GOING, "grows(turns), churner.is_alive()", "(True, True)"),
}
# Neither call is restarted after a signal handler, and ctypes does not try again as Python does.
IN_C = """
import ctypes
libc = ctypes.CDLL(None, use_errno=True)
turns, errors = [0], []
def wait_in_c():
    while True:
        if {call} != 0:
            errors.append(ctypes.get_errno())
        turns[0] += 1
spawn(wait_in_c)
"""


def after_take_over(kernel, code, fatal=""):
    kernel.cover()
    assert kernel.run(f"{fatal}\n{SEGFAULT}").ename == "InterpreterCrashed"
    result = kernel.ok(code)
    assert result.details["restored"][:1] == ["checkpoint"], result.stderr
    return result.value


@pytest.mark.parametrize("kind", THREADS)
def test_threads_go_on_working_after_each_take_over(fresh, kind):
    setup, use, wanted = THREADS[kind]
    fresh.ok(PRELUDE + setup)
    assert fresh.value(use) == wanted
    for _ in range(3):
        assert after_take_over(fresh, use) == wanted


@pytest.mark.parametrize("call", ["libc.usleep(50_000)", "libc.poll(None, 0, 50)"])
def test_a_thread_that_waits_in_c_is_not_interrupted(fresh, call):
    fresh.ok(PRELUDE + IN_C.format(call=call))
    for _ in range(5):
        fresh.cover()
    assert fresh.copies()
    assert fresh.value("grows(turns), errors") == "(True, [])"
    for _ in range(3):
        assert after_take_over(fresh, "grows(turns), errors") == "(True, [])"


def test_what_the_fatal_cell_had_a_thread_do_is_gone(fresh):
    fresh.ok(PRELUDE + EXECUTOR + "done = []; pool.submit(done.append, 'before').result()")
    fatal = "pool.submit(done.append, 'fatal').result(); pool.shutdown()"
    use = "pool.submit(done.append, 'after').result(20) or done"
    assert after_take_over(fresh, use, fatal) == "['before', 'after']"


def test_a_thread_keeps_its_lock_and_can_be_joined(fresh):
    fresh.ok(
        f"{PRELUDE}\nlock, held, stop = threading.RLock(), threading.Event(), threading.Event()\n"
        "def hold():\n    with lock:\n        held.set(); stop.wait()\n"
        "holder = spawn(hold); held.wait()"
    )
    for _ in range(3):
        assert after_take_over(fresh, "lock.acquire(blocking=False)") == "False"
    fresh.ok("stop.set(); holder.join(20)")
    assert fresh.value("holder.is_alive(), lock.acquire(blocking=False)") == "(False, True)"


@pytest.mark.parametrize("setup", ["", QUEUE], ids=["alone", "beside-a-thread"])
def test_the_process_id_stays_the_same(fresh, setup):
    fresh.ok(PRELUDE + setup)
    pid = fresh.value("os.getpid()")
    for _ in range(3):
        assert after_take_over(fresh, "os.getpid()") == pid
