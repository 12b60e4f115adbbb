"""Stock Jupyter, with its kernel on a node."""

import json
import subprocess
from pathlib import Path

import pytest

from clusters import ADDRESS
from harness import BLAS_FLAGS, PATIENCE, REDOUBT, ROOT
from installs import assert_tour_ran
from lab import make_environment, open_lab


@pytest.fixture
def env(rig, base, monkeypatch):
    """One in which the kernel is installed, and nothing leads to this tree."""
    monkeypatch.delenv("PYTHONPATH")
    monkeypatch.delenv("REDOUBT")
    install = [rig.python.with_name("redoubt"), "install", f"--cluster={ADDRESS}"]
    made = make_environment(base)
    subprocess.run([*install, f"--state={rig.shared}", *BLAS_FLAGS], env=made, check=True)
    return made


def test_nbconvert_runs_the_tour(rig, env):
    Path("tour.ipynb").write_bytes((ROOT / "notebooks/tour.ipynb").read_bytes())
    flags = ["--execute", "--inplace", "--ExecutePreprocessor.kernel_name=redoubt-cluster"]
    command = [rig.python, "-m", "nbconvert", *flags, "--log-level=INFO", "tour.ipynb"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=3 * PATIENCE)
    assert done.returncode == 0, done.stderr
    assert_tour_ran("tour.ipynb")
    assert any(f"is on the node {address}" in done.stderr for address in rig.nodes), done.stderr


RESTARTS = """
import json
from jupyter_client.manager import start_new_kernel
manager, client = start_new_kernel(kernel_name="redoubt-cluster")
def run(code):
    return client.execute_interactive(code, output_hook=id, timeout=60)["content"]["status"]
seen = [run("kept = 1")]
for now in (True, False):
    manager.restart_kernel(now=now)
    client.wait_for_ready(60)
    seen.append(run("kept"))
seen.append(run("%redoubt restore\\nkept"))
print(json.dumps([seen, bool(manager.curve_publickey)]))
manager.shutdown_kernel()
"""


def test_a_restart_keeps_its_clients_and_is_clean_unless_forced(rig, env):
    printed = subprocess.check_output([rig.python, "-c", RESTARTS], env=env, timeout=3 * PATIENCE)
    assert json.loads(printed) == [["ok", "ok", "error", "ok"], True]


REOPENS = """
import os, time, ray
from jupyter_client.manager import run_kernel
for code in ("kept = 41", "%redoubt restore\\nprint('kept', kept)"):
    env = os.environ | {"JPY_SESSION_NAME": os.path.abspath("one.ipynb")}
    with run_kernel(kernel_name="redoubt-cluster", env=env) as client:
        client.execute_interactive(code, timeout=60)
        client.shutdown(reply=True, timeout=60)
    while ray.available_resources().get("CPU") != ray.cluster_resources()["CPU"]:
        time.sleep(0.1)
"""


def test_a_reopened_notebook_is_offered_its_variables(rig, env):
    options = {"env": env, "text": True, "timeout": 3 * PATIENCE}
    assert "kept 41" in subprocess.check_output([rig.python, "-c", REOPENS], **options)


def test_jupyterlab_interrupts_and_outlives_the_node(rig, env, base):
    screenshot = Path(REDOUBT).with_name("jupyterlab-cluster.png")
    with open_lab(base, rig.python, screenshot) as lab:
        lab.new_notebook("Python (Redoubt: cluster)")
        lab.run("import os, time; token = os.urandom(4).hex(); print('token', token)")
        token = lab.output("token ").text.split()[-1]
        lab.run(
            "try: print('waiting'); time.sleep(600)\nexcept KeyboardInterrupt: print('stopped')"
        )
        lab.output("waiting")
        lab.find('[data-command="notebook:interrupt-kernel"]').click()
        lab.output("stopped")
        lab.find("#jp-main-statusbar", "| Idle")
        (host,) = rig.list_hosts()
        rig.kill(host)
        lab.find(".jp-Dialog", "Kernel Restarting")
        lab.find(".jp-Dialog-button").click()
        lab.run("print('again', token)")
        lab.output(f"again {token}")
        lab.find("#jp-main-statusbar", "| Idle")
        assert rig.list_hosts() == list(rig.nodes)
