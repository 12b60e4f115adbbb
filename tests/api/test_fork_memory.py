"""A fork starts from its parent's memory, with what no saved value or replay could bring back."""

import contextlib

import pytest
from api_sessions import value

import redoubt
from harness import SEGFAULT

LIBC = """
import ctypes, mmap
libc = ctypes.CDLL(None)
libc.mmap.restype = libc.mremap.restype = libc.malloc.restype = ctypes.c_void_p
libc.realloc.restype = ctypes.c_void_p
at, MIB = ctypes.c_void_p, 1 << 20
def filled(size):
    start = libc.mmap(None, size, 3, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
    return ctypes.memset(start, 7, size)
"""


@pytest.fixture
def start(policy):
    with contextlib.ExitStack() as stack:

        def start_sessions(code, forks=2, **more):
            parent = stack.enter_context(redoubt.Session(**policy | more))
            value(parent, code)
            return parent, *map(stack.enter_context, parent.fork(forks))

        yield start_sessions


def test_threads_and_generators_go_on_in_each(start):
    code = """
import http.server, os, threading, urllib.request
from concurrent.futures import ThreadPoolExecutor
drawn = (byte for byte in os.urandom(64))
pool = ThreadPoolExecutor(2); pool.submit(int).result()
server = http.server.HTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)
server.RequestHandlerClass.log_message = lambda *_: None
threading.Thread(target=server.serve_forever, daemon=True).start()
"""
    use = """(list(drawn), pool.submit(int, '3').result(),
              urllib.request.urlopen(f'http://127.0.0.1:{server.server_port}').status)"""
    parent, left, right = start(code)
    left.run(SEGFAULT)
    with right.fork()[0] as deeper:
        first = deeper.run(use)
        assert (first.stderr, first.state.restored, first.value[-4:]) == ("", [], "200)")
        assert {value(each, use) for each in (parent, left, right)} == {first.value}


@pytest.mark.parametrize("mode", ["wal", "delete"])
@pytest.mark.parametrize("files", ["scratch", "guarded"])
def test_an_open_transaction_goes_on_in_each(start, mode, files):
    code = f"""
import sqlite3
db = sqlite3.connect('a.db'); db.execute('pragma journal_mode={mode}')
db.execute('pragma cache_size=1'); db.execute('create table t(x)')
db.execute('insert into t values (1)'); db.commit()
db.executemany('insert into t values (?)', [(2,)] * 50000)
"""
    count = "sqlite3.connect('a.db').execute('select sum(x) from t').fetchone()[0]"
    parent, left, right = start(code, files=files)
    value(left, "db.commit()")
    value(right, "db.rollback()")
    value(parent, "db.execute('delete from t'); db.commit()")
    assert [value(each, count) for each in (parent, left, right)] == [None, "100001", "1"]


def test_unnamed_files_and_shared_memory_are_each_forks_own(start):
    code = """
import mmap, multiprocessing, numpy as np, tempfile
file = tempfile.TemporaryFile(buffering=0); file.write(b'ab'); view = mmap.mmap(file.fileno(), 2)
loose = mmap.mmap(-1, 2); number = multiprocessing.Value('i', 1)
named = np.memmap('/tmp/named', 'u1', 'w+', shape=2)
np.save('/tmp/fixed.npy', [5]); fixed = np.load('/tmp/fixed.npy', mmap_mode='r')
"""
    look = "file.seek(0), file.read(), loose[0], number.value, "
    look += "open('/tmp/named').read(), int(fixed[0])"
    parent, left, right = start(code)
    value(left, "view[0] = loose[0] = number.value = named[0] = 65")
    with left.fork()[0] as deeper:
        value(deeper, "view[1] = 66")
        assert value(deeper, look) == r"(0, b'AB', 65, 65, 'A\x00', 5)"
    assert value(left, look) == r"(0, b'Ab', 65, 65, 'A\x00', 5)"
    assert value(parent, look) == value(right, look) == r"(0, b'ab', 0, 1, '\x00\x00', 5)"


def test_inherited_memory_behaves_as_anonymous_memory(start):
    code = f"{LIBC}\nfreed, grown, closed = map(filled, [MIB] * 3); block = libc.malloc(40 * MIB)"
    _, fork = start(
        f"{code}\nctypes.memset(block, 7, 40 * MIB); libc.mprotect(at(closed), MIB, 0)", 1
    )
    with fork.fork()[0] as deeper:
        for each in (fork, deeper):
            value(each, "libc.madvise(at(freed + 4096), 4096, mmap.MADV_DONTNEED)")
            assert value(each, "list(ctypes.string_at(freed, 12288)[::4096])") == "[7, 0, 7]"
            value(each, "grown = libc.mremap(at(grown), MIB, 2 * MIB, 1)")
            assert value(each, "sum(ctypes.string_at(grown, 2 * MIB)) // MIB") == "7"
            value(each, "block = libc.realloc(at(block), 1000 * MIB)")
            value(each, "ctypes.memset(block + 999 * MIB, 1, 1); libc.mprotect(at(closed), MIB, 1)")
            assert value(each, "[ctypes.string_at(p, 1)[0] for p in (block, closed)]") == "[7, 7]"


# It touches single pages, runs and strides, and discards some pages.
SCRIBBLE = """
import hashlib, mmap, os, random
blocks = []
def scribble(seed, size):
    draw = random.Random(seed)
    blocks.append(mmap.mmap(-1, size << 20, mmap.MAP_PRIVATE))
    blocks[-1].write(b'x' * (size << 20))
    for block in blocks:
        pages = len(block) // 4096
        for page in [0, *draw.sample(range(pages), 5), *range(draw.randrange(40), 200, 19)]:
            block[page * 4096 + seed] = seed
        block.madvise(mmap.MADV_DONTNEED, draw.randrange(pages - 3) * 4096, 3 * 4096)
    return ' '.join(hashlib.sha1(block).hexdigest() for block in blocks)
"""


def test_a_fork_of_a_fork_stores_only_what_it_does_not_have_from_the_larger_dump(policy):
    model, stored = {}, []
    exec(SCRIBBLE, model)
    with contextlib.ExitStack() as stack:
        session = stack.enter_context(redoubt.Session(**policy))
        value(session, SCRIBBLE)
        for seed, size in enumerate([50, 1, 1, 100, 1, 1]):
            assert value(session, f"scribble({seed}, {size})") == repr(
                model["scribble"](seed, size)
            )
            with session as parent:
                session = stack.enter_context(parent.fork()[0])
            if seed == 1:
                session.run(SEGFAULT)
            stored.append(int(value(session, "os.stat('/run/redoubt/dump').st_blocks >> 11")))
    assert max(stored[1:3]) < stored[0] - 40
    assert max(stored[4:]) < stored[3] - 40


def test_no_dump_outlasts_the_processes_that_map_it(start, base):
    def list_dumps():
        return [path for path in (base / "state").rglob("*") if path.lstat().st_size >= 1 << 40]

    _, fork = start("rows = [1]", 1)
    with fork.fork()[0] as deeper:
        assert list_dumps()
        assert value(deeper, "rows") == "[1]"
    fork.pause()
    assert list_dumps() == []
    with fork.fork()[0] as deeper:
        assert value(deeper, "rows") == "[1]"


def test_the_processs_settings_go_along(start):
    code = """
import os, signal, ssl, sys
os.umask(0o27); os.chdir('/tmp'); os.environ['A'] = 'b'; ssl.RAND_bytes(8); seen = []
signal.signal(signal.SIGUSR1, lambda *_: seen.append(1))
null = open(os.devnull, 'w'); out = os.dup(1)
def deep(n): return n and sum(map(deep, [n - 1]))
"""
    _, left, right = start(code)
    result = left.run(
        "signal.raise_signal(signal.SIGUSR1); print(1, file=null, flush=True)\n"
        "os.write(out, b'-')\n"
        "os.system('echo $A $PWD $(umask) >&2'); sys.setrecursionlimit(9999); deep(700), seen"
    )
    assert (result.value, result.stdout, result.stderr) == ("(0, [1])", "-", "b /tmp 0027\n")
    assert left.run("for i in range(9999): print(i)").stdout.split() == list(map(str, range(9999)))
    assert left.run("while True: pass", timeout=0.1).limit == "timeout"
    assert value(left, "ssl.RAND_bytes(16)") != value(right, "ssl.RAND_bytes(16)")


def test_a_child_process_stays_with_the_parent(start):
    parent, fork = start("import subprocess; child = subprocess.Popen(['sleep', '60']); n = 1", 1)
    assert fork.run("child.poll()").error.name == "StateLost"
    assert (value(fork, "n"), value(parent, "child.poll() is None")) == ("1", "True")


def test_what_waits_in_the_parent_waits_in_the_fork_with_its_saved_value(start):
    parent, _ = start("import os, time; time.sleep(0.6); token = os.urandom(8)", 1)
    token = value(parent, "token")
    parent.pause()
    value(parent, "drawn = (byte for byte in os.urandom(64))")
    with parent.fork()[0] as fork, fork.fork()[0] as deeper:
        assert value(deeper, "token, len(list(drawn))") == f"({token}, 64)"
        fork.pause()
        assert value(fork, "token") == token


@pytest.mark.parametrize(
    "obstacle",
    [
        # It cannot be written, and then it cannot be loaded.
        "import os; open('/run/redoubt/versions/0', 'w').close()",
        "import mmap, pathlib; (path := pathlib.Path('/run/redoubt/versions/x')).write_text('1')\n"
        "with path.open() as file: view = mmap.mmap(file.fileno(), 1, prot=1)",
    ],
    ids=["unwritten", "unloaded"],
)
def test_saved_values_and_replay_stand_in(policy, obstacle):
    with redoubt.Session(**policy) as parent:
        value(parent, "rows = [1]; open('/tmp/a', 'w').write('a')")
        value(parent, obstacle)
        with pytest.warns(RuntimeWarning) if "mmap" in obstacle else contextlib.nullcontext():
            (fork,) = parent.fork()
        with fork:
            result = fork.run("rows, open('/tmp/a').read()")
    assert (result.value, result.state.restored) == ("([1], 'a')", ["saved"])


@pytest.mark.parametrize("works", ["write, hold", "insert,"])
def test_threads_that_are_busy_with_files_and_locks_go_on(start, works):
    code = """
import ctypes, os, sqlite3, threading, time
libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(40); mutex[16] = 1  # recursive
stop, failures = threading.Event(), []
def insert():
    db = sqlite3.connect('a.db'); db.execute('create table t(x)')
    while not stop.wait(0.001): db.execute('insert into t values (1)'); db.commit()
def write():
    with open('out.txt', 'w') as file:
        while not stop.wait(0.0005): print('x', file=file, flush=True)
def hold():
    libc.pthread_mutex_lock(mutex); stop.wait(); assert not libc.pthread_mutex_unlock(mutex)
threading.excepthook = lambda details: failures.append(details.exc_value)
os.system('true')
threads = [threading.Thread(target=work) for work in (WORKS)]
for each in threads: each.start()
"""
    end = "time.sleep(0.05); stop.set(); [each.join() for each in threads]; failures"
    (parent, _) = start(code.replace("WORKS", works), 1)
    for _ in range(4):
        with parent.fork()[0] as fork:
            assert value(fork, end) == "[]"
            assert "write" not in works or value(fork, "set(open('out.txt'))") == r"{'x\n'}"


def test_a_thread_that_keeps_looking_at_its_file_never_sees_another(start):
    code = """
import os, threading
file, stop, seen = open('a', 'w'), threading.Event(), set()
def look():
    while not stop.is_set(): seen.add(os.stat('a').st_ino); seen.add(os.fstat(file.fileno()).st_ino)
(thread := threading.Thread(target=look)).start()
"""
    (parent, _) = start(code, 1)
    for _ in range(4):
        with parent.fork()[0] as fork:
            assert value(fork, "stop.set(); thread.join(); len(seen)") == "1"


def test_duplicates_share_their_offset_in_a_fork_and_after_a_crash(start):
    code = "import os; one = os.open('a', os.O_RDWR | os.O_CREAT); two = os.dup(one)"
    sessions = start(f"{code}; apart = os.open('a', os.O_RDWR)", 1)
    sessions[0].run(SEGFAULT)
    use = "os.write(one, b'ab'); os.write(two, b'c'); os.read(apart, 9)"
    assert [value(each, use) for each in sessions] == ["b'abc'"] * 2
