"""Real databases on the host, and a cell's own server from the host, where there is a network."""

import contextlib
import glob
import os
import socket
import subprocess
import sys
import tempfile
import urllib.request

import pytest

from harness import PATIENCE, redoubt, wait_until
from users import ORDINARY_UID

pytestmark = pytest.mark.parametrize("backend", ["native", "podman", "landlock"], indirect=True)

PAGE = """
import http.server, threading
open('index.html', 'w').write('from a cell')
server = http.server.ThreadingHTTPServer(('127.0.0.1', {}), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
"""


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def serving(is_ready, *command, **options):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options) as process:
        try:
            wait_until(is_ready, command[0])
            yield
        finally:
            process.kill()


@pytest.fixture
def postgres():
    (programs,), port = sorted(glob.glob("/usr/lib/postgresql/*/bin"))[-1:], find_free_port()
    with tempfile.TemporaryDirectory() as folder:
        options = {"user": os.geteuid() or ORDINARY_UID, "cwd": folder}
        os.chown(folder, options["user"], -1)
        # It wants a name for its user.
        options["env"] = {"LD_PRELOAD": "libnss_wrapper.so"} | {
            f"NSS_WRAPPER_{kind.upper()}": f"{folder}/{kind}" for kind in ("passwd", "group")
        }
        for kind, line in ("passwd", f"db:x:{options['user']}:0::/:/bin/sh"), ("group", "db:x:0:"):
            with open(f"{folder}/{kind}", "w") as file:
                print(line, file=file)
        making = [f"{programs}/initdb", "--no-sync", "--auth=trust", "data"]
        subprocess.run(making, check=True, capture_output=True, **options)
        asking = [f"{programs}/pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
        command = f"{programs}/postgres", "-D", "data", "-p", port, "-k", "", "-h", "127.0.0.1"
        with serving(lambda: not subprocess.run(asking).returncode, *command, **options):
            yield port


@pytest.fixture
def redis(base):
    port = find_free_port()
    command = "redis-server", "--port", port, "--bind", "127.0.0.1", "--save", ""
    with serving(lambda: is_open(port), *command, cwd=base):
        yield port


def test_a_cell_queries_postgresql_and_is_refused_on_another_port(backend, start, postgres, redis):
    kernel = start(f"--backend={backend}", f"--allow-host=localhost:{postgres}")
    connect = "psycopg2.connect(host='localhost', port={}, user='db', dbname='postgres')"
    kernel.ok(f"import psycopg2; cursor = {connect.format(postgres)}.cursor()")
    rows = "cursor.execute('select generate_series(1, 200000)'); sum(n for n, in cursor)"
    assert kernel.value(rows) == "20000100000"
    assert "Connection refused" in kernel.run(connect.format(redis)).evalue


def test_a_replay_does_not_reach_redis_again(backend, start, redis):
    flags = f"--allow-host=127.0.0.1:{redis}", "--checkpoints=off", "--save=off"
    kernel = start(f"--backend={backend}", *flags)
    kernel.ok(f"import redis; port = {redis}")
    kernel.ok("count = redis.Redis('127.0.0.1', port).incr('n')")
    kernel.crash()
    assert kernel.run("count").ename == "StateLost"
    kernel.run("%redoubt restore --rerun count redis")
    assert kernel.value("redis.Redis('127.0.0.1', port).get('n')") == "b'1'"
    ask = "r, w = await asyncio.open_connection('127.0.0.1', port); w.write(b'PING\\r\\n')"
    assert kernel.value(f"import asyncio\n{ask}\nawait r.readline()") == "b'+PONG\\r\\n'"


NAMES = """
import socket
for place in ('db.test', 5432), ('db.test', 5433), ('inner.test', 5432), ('other.test', 5432):
    try: print(socket.create_connection(place).recv(9))
    except OSError as error: print(type(error).__name__)
"""
ELSEWHERE = """
mount --bind hosts /etc/hosts; ip link set lo up
for address in 198.51.100.7 10.1.2.3; do ip address add $address dev lo; done
exec "$0" -c 'import socket, subprocess, sys, threading
def greet(server):
    while True: server.accept()[0].send(b"hello")
for port in 5432, 5433:
    threading.Thread(target=greet, args=[socket.create_server(("", port))], daemon=True).start()
subprocess.run(sys.argv[1:])' "$@"
"""


def test_a_name_is_checked_with_its_port_and_its_address(backend, base):
    """The hosts are in a network namespace of the test's."""
    (base / "hosts").write_text("198.51.100.7 db.test other.test\n10.1.2.3 inner.test\n")
    flags = f"--backend={backend}", "--allow-host=db.test:5432", "--allow-host=inner.test"
    command = [os.path.abspath(os.environ["REDOUBT"]), "exec", "--files=none", *flags, "-c", NAMES]
    done = subprocess.run(
        ["unshare", "--net", "--mount", "sh", "-ec", ELSEWHERE, sys.executable, *command],
        cwd=base, capture_output=True, text=True, timeout=PATIENCE,
    )  # fmt: skip
    refused = "ConnectionRefusedError"
    assert done.stdout.split() == ["b'hello'", refused, refused, "gaierror"], done.stderr
    for lacking in ("db.test:5433", "10.1.2.3:5432", "other.test"):
        assert lacking in done.stderr


def test_a_published_page_is_fetched_from_the_host_also_after_a_crash(backend, start):
    port = find_free_port()
    first, second = (start(f"--backend={backend}", f"--publish={port}") for _ in range(2))
    urls = [
        kernel.ok(PAGE.format(port)).stderr.split(" at ")[1].split()[0]
        for kernel in (first, second)
    ]
    assert urls[0] == f"http://127.0.0.1:{port}/" != urls[1]
    first.crash()
    assert "Port" not in first.ok("server").stderr
    for url in urls:
        with urllib.request.urlopen(url, timeout=PATIENCE) as page:
            assert page.read() == b"from a cell"


@pytest.mark.parametrize("port", ["80", "70000", "8080:80", "", "-1"])
def test_a_bad_port_is_named(backend, port):
    done = redoubt("exec", f"--backend={backend}", f"--publish={port}", "-c", "1")
    assert f"--publish: '{port}' is not a port from 1024 to 65535" in done.stderr
