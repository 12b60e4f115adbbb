"""asyncio, forks and process pools."""

import pytest


def test_asyncio_run_works_and_leaves_the_sessions_loop_running(kernel):
    kernel.ok("import asyncio; loop = asyncio.get_running_loop()")
    assert kernel.value("asyncio.run(asyncio.sleep(0, 'done'))") == "'done'"
    assert kernel.value("await asyncio.sleep(0.01); asyncio.get_event_loop() is loop") == "True"


def test_a_task_runs_between_cells_and_prints_into_its_own(kernel):
    first = kernel.submit(
        "import asyncio\nrelease = asyncio.Event(); done = []\n"
        "async def work():\n    await release.wait(); done.append(1); print('task')\n"
        "task = asyncio.create_task(work())"
    )
    assert kernel.ok("release.set()").stdout == ""
    kernel.await_text(first, "task")
    assert kernel.value("done") == "[1]"


def test_a_task_that_exits_or_stops_the_loop_ends_no_session(kernel):
    kernel.ok(
        "import asyncio\nasync def leave(): raise SystemExit\ntask = asyncio.create_task(leave())"
    )
    kernel.ok("asyncio.get_running_loop().stop()")
    assert kernel.value("task.exception()") == "SystemExit()"


def test_a_bare_forks_child_ends_with_the_cell(kernel):
    result = kernel.ok(
        "import os\npid = os.fork()\nprint('child ' if pid == 0 else 'parent ')\n"
        "pid and os.waitpid(pid, 0)[1]"
    )
    assert sorted(result.stdout.split()) == ["child", "parent"]
    assert result.value == "0"
    assert kernel.value("pid > 0") == "True"


@pytest.mark.parametrize(
    ("ending", "status"), [("sys.exit(7)", 7), ("1 / 0", 1), ("ctypes.string_at(0)", -11)]
)
def test_a_child_that_fails_does_not_fail_the_cell(kernel, ending, status):
    result = kernel.ok(
        f"import ctypes, os, sys\nif not (pid := os.fork()): {ending}\n"
        "os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])"
    )
    assert result.value == str(status)
    assert not result.of_type("error")


def test_a_child_of_a_task_does_not_take_requests(kernel):
    kernel.ok(
        "import asyncio, os\nasync def split(): return os.fork()\n"
        "pid = await asyncio.create_task(split())"
    )
    assert kernel.value("os.waitpid(pid, 0)[1]") == "0"


def test_pool_workers_print_whole_lines_and_display(kernel):
    result = kernel.ok(
        "import multiprocessing as mp\n"
        "def work(i):\n"
        "    for _ in range(100): print('worker', i, 'speaks')\n"
        "    display({'text/plain': str(i) * 50000}, raw=True)\n"
        "    return i\n"
        "with mp.get_context('fork').Pool(4) as pool: numbers = pool.map(work, range(4))\n"
        "numbers"
    )
    assert result.value == "[0, 1, 2, 3]"
    assert sorted(result.stdout.splitlines()) == [
        f"worker {i} speaks" for i in range(4) for _ in range(100)
    ]
    shown = sorted(content["data"]["text/plain"] for content in result.of_type("display_data"))
    assert shown == [str(i) * 50000 for i in range(4)]


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_the_other_start_methods_work(kernel, method):
    code = (
        "import multiprocessing as mp\n"
        f"with mp.get_context('{method}').Pool(1) as pool: out = pool.map(abs, [-1])\nout"
    )
    assert kernel.value(code) == "[1]"


def test_managers_and_joblib_work(kernel):
    kernel.ok("import joblib, multiprocessing as mp")
    assert (
        kernel.value("with mp.Manager() as manager: size = len(manager.list([1, 2]))\nsize") == "2"
    )
    assert (
        kernel.value("joblib.Parallel(2)(joblib.delayed(lambda x: x * x)(i) for i in range(3))")
        == "[0, 1, 4]"
    )
