"""`redoubt serve`, with E2B's own client and with clients that misbehave."""

import gzip
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from e2b_server import Server
from harness import PATIENCE, ROOT, await_end, descendants, wait_until
from harness import redoubt as command

NODE_FOLDER = Path(os.environ.get("NODE_FOLDER", ROOT / "build/node")).resolve()
TRIALS = "lifecycle", "lifetimes", "code", "contexts", "files", "commands", "refusals"
CLIENTS = 50


def list_leftovers(base):
    kept = [*base.glob("state/redoubt/sessions/*"), *base.glob("state/**/journals/*")]
    return [*kept, *base.glob("runtime/*"), *base.glob("work/*")]


@pytest.mark.parametrize("trial", TRIALS)
def test_the_official_client(base, trial):
    # Node looks for packages beside the script.
    script = shutil.copy(Path(__file__).with_name("drive_e2b.mjs"), base)
    (base / "node_modules").symlink_to(NODE_FOLDER / "node_modules")
    with Server(base, "--max-sandboxes=4") as server:
        env = {"PATH": os.environ["PATH"]} | server.env
        done = subprocess.run(
            ["node", script, trial], env=env, capture_output=True, text=True, timeout=3 * PATIENCE
        )
    assert done.stdout == "passed\n", done.stderr
    assert (server.log, list_leftovers(base)) == ("", [])


def misbehave(server, number, own):
    """One of five ways, after which its sandbox has to work as before."""
    way = number % 5
    if way == 0:
        assert server.ask("POST", "/v2/sandboxes", {}, {"x-api-key": "wrong"})[0] == 401
        assert (
            server.ask("GET", "/v2/sandboxes", None, {"x-api-key": own["x-access-token"]})[0] == 401
        )
    elif way == 1:
        running = server.send(
            "POST", "/execute", {"code": "print(1, flush=True)\nwhile 1: pass"}, own
        )
        assert b"stdout" in running.getresponse().readline()
        running.close()
    elif way == 2:
        server.send("POST", "/files?path=cut", b"half", own | {"content-length": "9"}).close()
        server.send("POST", "/v2/sandboxes", {}, server.key).close()
    elif way == 3:
        assert (
            server.ask("POST", "/files?path=big", b"", own | {"content-length": "70000000"})[0]
            == 413
        )
        bomb = gzip.compress(bytes(5 << 20))
        assert server.ask("POST", "/execute", bomb, own | {"content-encoding": "gzip"})[0] == 413
    else:
        for body in (b"{", b"[" * 100000, {"code": 1}, {"code": "", "env_vars": {"A=": ""}}):
            assert server.ask("POST", "/execute", body, own)[0] == 400


@pytest.mark.timeout(300)
def test_many_clients_see_only_their_own_and_leave_nothing_behind(base):
    def begin(number):
        own = server.create()
        assert server.ask("POST", f"/files?path={number}.txt", b"mine", own)[0] == 200
        assert server.evaluate(own, f"import os; (secret := {number})") == str(number)
        misbehave(server, number, own)
        return own

    def end(number):
        own, other = sandboxes[number], sandboxes[number - 1]
        stolen = other | {"x-access-token": own["x-access-token"]}
        assert (
            server.ask("GET", f"/files?path={(number - 1) % CLIENTS}.txt", None, stolen)[0] == 401
        )
        assert server.ask("DELETE", f"/sandboxes/{other['e2b-sandbox-id']}", None, own)[0] == 401
        assert server.evaluate(own, "secret, os.listdir()") == f"({number}, ['{number}.txt'])"

    def kill(own):
        assert (
            server.ask("DELETE", f"/sandboxes/{own['e2b-sandbox-id']}", None, server.key)[0] == 204
        )

    with Server(base, key="given") as server, ThreadPoolExecutor(CLIENTS) as pool:
        sandboxes = list(pool.map(begin, range(CLIENTS)))
        list(pool.map(end, range(CLIENTS)))
        list(pool.map(kill, sandboxes))
        wait_until(lambda: not descendants(server.process.pid), "the end of all kernels")
        assert json.loads(server.ask("GET", "/v2/sandboxes", None, server.key)[1]) == []
        assert (server.log, list_leftovers(base)) == ("", [])


def test_the_policy_holds_and_the_end_of_the_server_ends_all(base):
    with Server(base, "--memory=200M") as server:
        (base / "work/mine").write_text("")
        own, paused = (
            server.create(allow_internet_access=True, envVars={"HOME": "/"}),
            server.create(),
        )
        assert (
            server.ask("POST", f"/sandboxes/{paused['e2b-sandbox-id']}/pause", {}, server.key)[0]
            == 204
        )
        assert server.host == "127.0.0.1"
        assert server.evaluate(own, "b'1' * (300 << 20)")["name"] == "MemoryLimitExceeded"
        look = (
            "import os, socket; os.listdir(), socket.if_nameindex(), os.getenv('REDOUBT_API_KEY')"
        )
        assert server.evaluate(own, look) == "([], [(1, 'lo')], None)"
        assert server.ask("GET", "/anything")[0] == 401
        started = descendants(server.process.pid)
    await_end(started)
    assert list_leftovers(base) == [base / "work/mine"]


@pytest.mark.parametrize("flag", ["--files=rw", "--session=a", "--port=70000", "--max-sandboxes=0"])
def test_a_flag_that_does_not_fit_is_named(flag):
    done = command("serve", flag)
    assert (done.returncode, flag.partition("=")[0] in done.stderr) == (2, True)
