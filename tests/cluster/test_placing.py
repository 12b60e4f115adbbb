"""Sessions, snippets and notebooks on two Ray nodes."""

import asyncio
import collections
import json
import socket
import subprocess
from pathlib import Path

import nbformat
import pytest
import ray

import redoubt
from clusters import ADDRESS, HEAD, NETWORK, NODE_CPUS, NODE_MEMORY
from harness import PATIENCE, SEGFAULT, wait_until
from manual import list_examples, promised_by


def await_reserved(cpus, memory):
    def matches():
        free = ray.available_resources()
        whole = ray.cluster_resources()
        return [whole[name] - free.get(name, 0) for name in ("CPU", "memory")] == [cpus, memory]

    wait_until(matches, f"{cpus} CPUs and {memory} bytes to be reserved")


def await_no_kernels(rig):
    wait_until(lambda: not rig.list_hosts(), "the kernels to end")
    await_reserved(0, 0)


def test_200_snippets_spread_over_both_nodes(rig, capsys):
    journals = set(rig.shared.glob("folders/*/journals/*"))
    snippets = [f"print({number} ** 2)" for number in range(200)]
    results = redoubt.Session.map(snippets, cluster=rig.cluster)
    assert [result.stdout for result in results] == [f"{number**2}\n" for number in range(200)]
    counts = collections.Counter(result.node for result in results)
    assert counts.keys() == rig.nodes.keys()
    assert min(counts.values()) >= 20
    assert "] 200/200, 0 failed" in capsys.readouterr().err
    await_no_kernels(rig)
    assert set(rig.shared.glob("folders/*/journals/*")) == journals


def test_the_manuals_example_prints_what_it_promises(rig, base):
    (example,) = list_examples("cluster.md")
    options = {"env": rig.env | {"HOME": str(base)}, "text": True, "timeout": 3 * PATIENCE}
    assert subprocess.check_output([rig.python, "-c", example], **options) == promised_by(example)


def test_a_session_reserves_its_limits_and_is_held_to_them(rig, monkeypatch):
    monkeypatch.setenv("PASSED", "from here")
    with redoubt.Session(cluster=rig.cluster, cpus=0.5, memory="300M", env=["PASSED"]) as session:
        await_reserved(0.5, 300 << 20)
        assert session.node in rig.list_hosts()
        assert session.run("import os; kept = os.environ['PASSED']").ok
        assert session.run("b'x' * (600 << 20)").limit == "memory"
        assert session.run("kept = None").ok
        assert session.undo().ok
        assert "kept: str = 'from here'" in session.context().text
        reach = f"import socket; socket.create_connection(('{HEAD}', 6379), 5)"
        assert "unreachable" in session.run(reach).error.message
    await_no_kernels(rig)


def test_paths_and_variables_are_the_callers_even_without_a_folder(rig, monkeypatch):
    monkeypatch.delenv("RAY_USAGE_STATS_ENABLED")  # which the nodes have
    Path("here").touch()
    policy = {"files": "none", "mount": [".:/data"], "env": ["RAY_USAGE_STATS_ENABLED"]}
    with redoubt.Session(cluster=rig.cluster, **policy) as session:
        result = session.run("import os; os.listdir('/data'), os.getenv('RAY_USAGE_STATS_ENABLED')")
    assert result.value == "(['here'], None)"


@pytest.mark.parametrize("given", [{"address": 6379}, {"wait": -1}, {"wait": "1"}, {"state": ""}])
def test_a_bad_argument_of_a_cluster_is_named(given):
    with pytest.raises((TypeError, ValueError), match=f"{next(iter(given))} has to be"):
        redoubt.Cluster(**given)


LEAVES = """
import ray, redoubt
session = redoubt.Session(cluster=redoubt.Cluster(wait=0))
ray.shutdown()
session.run("import time; time.sleep(20)")
session.run("1")
"""


def test_a_session_does_not_outwait_ray_shutdown(rig):
    options = {"env": rig.env, "capture_output": True, "text": True, "timeout": PATIENCE}
    assert (
        "has left its Ray cluster" in subprocess.run([rig.python, "-c", LEAVES], **options).stderr
    )


def test_the_callers_config_file_holds_on_the_nodes(rig, base, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(base))
    (base / "redoubt").mkdir()
    (base / "redoubt/config.json").write_text('{"cpus": 1.5, "files": "ro"}')
    with redoubt.Session(cluster=rig.cluster, profile="notebook") as session:
        await_reserved(2, 2 << 30)
        assert "Read-only" in session.run("open('new', 'w')").error.message


@pytest.mark.parametrize(
    ("given", "text"),
    [
        ({"cpus": NODE_CPUS + 1}, "no node has 3 CPU and 2 GiB"),
        ({"memory": NODE_MEMORY + 1}, "no node has 1 CPU"),
        ({"cpus": "all"}, "both need a limit"),
        ({"folder": "/no/folder"}, r"on the node 10\.[\d.]+: there is no /no/folder"),
        ({"mount": ["/no/data"]}, "on the node .*--mount: cannot find '/no/data'"),
        ({"python": "/no/python"}, "on the node .*--python"),
    ],
)
def test_what_cannot_run_is_refused_with_its_cause(rig, given, text):
    with pytest.raises(redoubt.StartError, match=text):
        redoubt.Session(cluster=rig.cluster, **given)
    await_no_kernels(rig)


def test_a_full_cluster_is_waited_for_only_so_long(rig):
    large = {"cluster": rig.cluster, "cpus": NODE_CPUS}
    with redoubt.Session(**large) as one, redoubt.Session(**large) as two:
        assert {one.node, two.node} == rig.nodes.keys()
        with pytest.raises(redoubt.StartError, match=r"free within 0\.5 s"):
            redoubt.Session(cluster=redoubt.Cluster(wait=0.5))
    await_no_kernels(rig)


def test_cancelling_a_map_frees_the_nodes(rig):
    loop = "open('started', 'w').close()\nwhile True: pass"

    async def main():
        options = {"cluster": rig.cluster, "files": "rw", "timeout": 3600, "parallel": 6}
        mapping = asyncio.create_task(redoubt.AsyncSession.map([loop] * 10, **options))
        await asyncio.to_thread(wait_until, Path("started").exists, "a snippet to start")
        mapping.cancel()
        await asyncio.wait([mapping])

    asyncio.run(main())
    await_no_kernels(rig)


@pytest.mark.parametrize(("files", "seen"), [("guarded", "True"), ("none", "False")])
def test_notebooks_are_mapped(rig, files, seen):
    codes = ["import os; os.path.exists('0.ipynb')"] * 5 + [SEGFAULT]
    for number, code in enumerate(codes):
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
        nbformat.write(notebook, f"{number}.ipynb")
    paths = sorted(Path().glob("*.ipynb"))
    *good, bad = redoubt.Session.map_notebooks(paths, cluster=rig.cluster, files=files)
    for result in good:
        assert (result.ok, result.node in rig.nodes) == (True, True), result.log
        assert seen in result.notebook["cells"][0]["outputs"][0]["data"]["text/plain"]
    assert (bad.ok, "InterpreterCrashed" in bad.log) == (False, True)


LISTENED_TO = """
import json, sys, jupyter_client.connect, redoubt
if sys.argv[1] == "older":
    del jupyter_client.connect.ConnectionFileMixin.curve_secretkey
with redoubt.Session(cluster=redoubt.Cluster(), env={"TOKEN": "secret-value"}) as session:
    assert session.run("'secret-code'.upper()").value == "'SECRET-CODE'"
    print(json.dumps(session._session._runner._keys))
"""


@pytest.mark.parametrize("client", ["current", "older"])
def test_a_listener_learns_no_key_and_with_curve_no_code(rig, base, client):
    capture = base / "capture"
    listen = ["tcpdump", "-i", "hub", "-U", "--immediate-mode", "-Z", "root", "-w", capture]
    with subprocess.Popen(listen, stderr=subprocess.PIPE) as listener:
        try:
            assert b"listening" in listener.stderr.readline()
            # Not with -c, since Ray tells its head the command line.
            options = {"input": LISTENED_TO.encode(), "env": rig.env, "timeout": PATIENCE}
            printed = subprocess.check_output([rig.python, "-", client], **options)
        finally:
            listener.terminate()
    keys, heard = json.loads(printed), capture.read_bytes()
    assert b"CURVE" in heard
    for secret in (keys["key"], keys.get("curve_secretkey", keys["key"]), "secret-value"):
        assert secret.encode() not in heard
    assert [text in heard for text in (b"secret-code", b"SECRET-CODE")] == [client == "older"] * 2


def test_an_address_that_leads_nowhere_is_named_at_once(rig, base):
    def join(address, **env):
        command = [rig.python, "-c", f"import redoubt; redoubt.Cluster({address!r})"]
        options = {"env": rig.env | env, "capture_output": True, "text": True, "timeout": PATIENCE}
        return subprocess.run(command, **options).stderr

    closed = f"{HEAD}:1"
    (base / "ray").mkdir()
    (base / "ray/ray_current_cluster").write_text(closed)
    assert f"no Ray cluster answers at {closed}" in join(closed)
    assert f"no Ray cluster answers at {closed}" in join(None, RAY_ADDRESS=closed)
    assert f"no Ray cluster answers at {closed}" in join(None, RAY_TMPDIR=str(base))
    assert "HOST:PORT" in join("ray://x:1")
    with socket.create_server((HEAD, 0)) as mute:
        assert "no Ray cluster answers" in join(f"{HEAD}:{mute.getsockname()[1]}")


def test_a_second_cluster_is_refused(rig):
    for address in (f"{HEAD}:1", f"{NETWORK}.200:6379"):
        with pytest.raises(redoubt.StartError, match=f"already uses the Ray cluster at {ADDRESS}"):
            redoubt.Cluster(address)
    for address in (ADDRESS, "localhost:6379"):
        redoubt.Cluster(address)
