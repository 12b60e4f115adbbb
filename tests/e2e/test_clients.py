"""What clients and libraries expect of any kernel."""

import importlib.util
import os
import signal
import time

import nbformat
import pytest
import zmq

from harness import SEGFAULT, descendants

BREAK = """
import sys
def fail(*arguments): raise IndexError("a fault of the tracker's")
module = sys.modules["redoubt_worker.{}"]
"""


@pytest.mark.no_checkpoints
@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("analysis.analysis", "usage_of"),
        ("analysis.read_set", "_follow"),
        ("values.value_cache", "explore"),
        ("tracking.tracker", "Outcome"),
    ],
)
def test_a_failure_of_the_analysis_does_not_fail_the_cell(fresh, module, name):
    fresh.ok("items = [1]")
    fresh.run(BREAK.format(module) + f"module.{name} = fail", silent=True)
    result = fresh.ok("def f(): import os\nitems.append(2); other = 3")
    assert {"items", "other"} <= set(result.details["writes"])
    assert fresh.value("items, other") == "([1, 2], 3)"
    fresh.crash()
    result = fresh.run("items")
    assert result.ename == "StateLost" or result.value == "[1, 2]"


def test_the_kernels_own_errors_are_valid_outputs(fresh):
    for result in (fresh.run(SEGFAULT), fresh.ask("execute_request", code=5)):
        (error,) = result.of_type("error")
        assert sorted(error) == ["ename", "evalue", "traceback"]
        nbformat.v4.new_output("error", **error)


@pytest.mark.parametrize("transport", ["ipc", "tcp"])
def test_only_a_stalled_client_loses_output(start, transport):
    kernel = start(transport=transport)
    with zmq.Context() as context, context.socket(zmq.SUB) as stalled:
        stalled.rcvhwm, stalled.linger = 1, 0
        stalled.subscribe(b"")
        stalled.connect(kernel.manager._make_url("iopub"))
        stalled.recv_multipart()
        result = kernel.ok("for i in range(200): display({'text/plain': 'x' * 2**20}, raw=True)")
        assert (len(result.of_type("display_data")), result.stderr) == (200, "")
        assert kernel.ok("print(1)").stdout == "1\n"


def test_ipykernels_idioms_work_or_say_why_not(start):
    kernel = start("--profile-dir", "/nowhere")
    assert "--profile-dir is ignored" in kernel.log
    kernel.ok("import IPython, ipykernel, ipykernel.kernelapp; own = get_ipython().kernel")
    assert kernel.value("IPython.Application.instance().kernel is own") == "True"
    assert kernel.value("ipykernel.kernelapp.IPKernelApp.instance().kernel is own") == "True"
    kernel.ok("own.set_parent(own._parent_ident['shell'], own.get_parent())")
    for call in ("ipykernel.get_connection_file()", "ipykernel.connect.get_connection_info()"):
        assert "keeps the connection file from cells" in kernel.run(call).evalue
    assert kernel.ask("connect_request").content["hb_port"] == kernel.manager.hb_port
    kernel.ok("own.do_shutdown(True)")
    assert kernel.process.wait(60) == 0


def test_psutil_lists_the_loopback(kernel):
    assert kernel.value("import psutil; psutil.net_if_stats()['lo'].isup") == "True"


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_pool_without_forks_gets_a_cells_function_or_says_why_not(fresh, method):
    fresh.ok(f"import multiprocessing, sys; context = multiprocessing.get_context({method!r})")
    fresh.ok("factor = 3\ndef f(x): return factor * x")
    use = "with context.Pool(1) as pool: print(pool.map(f, [2]))"
    if importlib.util.find_spec("cloudpickle"):
        assert fresh.ok(use).stdout == "[6]\n"
    fresh.ok("sys.modules['cloudpickle'] = None")
    for code in (use, "context.Pool(1, initializer=f)"):
        assert 'get_context("fork")' in fresh.run(code).evalue


def test_time_for_which_the_kernel_is_stopped_does_not_count(start):
    kernel = start("--timeout=4")
    request = kernel.start("import time\nprint('go')\nfor _ in range(10): time.sleep(0.05)")
    pids = [kernel.process.pid, *descendants(kernel.process.pid)]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    time.sleep(6)
    for pid in reversed(pids):
        os.kill(pid, signal.SIGCONT)
    assert kernel.collect(request).status == "ok"


def test_cells_have_the_users_time_zone(start):
    kernel = start(env={"TZ": "JST-9"})
    assert kernel.value("import time; time.strftime('%z')") == "'+0900'"


def test_the_cgroup_files_have_the_limits(start):
    kernel = start("--memory=1G", "--cpus=0.5")
    read = "[open(f'/sys/fs/cgroup/{name}.max').read() for name in ('memory', 'cpu')]"
    assert kernel.value(read) == repr([f"{1 << 30}\n", "50000 100000\n"])
