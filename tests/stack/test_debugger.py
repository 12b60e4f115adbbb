"""Jupyter's debug protocol, with debugpy in the sandbox."""

import time

import pytest
from debugging import Debugger

from harness import SEGFAULT
from pythons import make_venv

FUNCTION = "\n\ndef add(a, b):\n    c = a + b\n    return c"
EITHER_WAY = pytest.mark.parametrize("checkpoints", ["auto", "off"])


@pytest.fixture
def debugger(fresh):
    return Debugger(fresh).attach()


def test_breakpoints_steps_the_stack_and_variables(debugger, fresh):
    assert "debugger" in fresh.ask("kernel_info_request").content["supported_features"]
    fresh.ok(FUNCTION)
    code = "x = 1\ny = add(x, 2)\nz = y\nz"
    path, function = debugger.break_at(code, 1), debugger.break_at(FUNCTION, 5)
    running = fresh.submit(code)
    assert debugger.await_stop() == [("<module>", 1)]
    assert debugger.step("next") == [("<module>", 2)]
    assert debugger.list_locals() == {"x": "1"}
    assert debugger.step("stepIn") == [("add", 4), ("<module>", 2)]
    assert debugger.step("continue")[0] == ("add", 5)
    assert debugger.list_locals() == {"a": "1", "b": "2", "c": "3"}
    info = debugger.ask("debugInfo")
    assert (info["isStarted"], info["stoppedThreads"]) == (True, [debugger.thread])
    assert [each["source"] for each in info["breakpoints"]] == [path, function]
    assert path.startswith(info["tmpFilePrefix"])
    assert debugger.ask("source", source={"path": function})["content"] == FUNCTION
    rich = debugger.ask("richInspectVariables", variableName="c", frameId=debugger.frame)
    assert rich["data"] == {"text/plain": "3"}
    debugger.ask(
        "copyToGlobals", srcVariableName="c", dstVariableName="kept", srcFrameId=debugger.frame
    )
    debugger.ask("disconnect", terminateDebuggee=True)
    assert (fresh.collect(running).value, fresh.value("add(kept, 1)")) == ("3", "4")
    assert not debugger.ask("debugInfo")["isStarted"]
    debugger.attach().break_at(FUNCTION, 4)
    fresh.submit("add(1, 1)")
    assert debugger.await_stop()[0] == ("add", 4)


def test_the_time_limit_stands_at_a_breakpoint_and_goes_on_after_it(start):
    kernel = start("--timeout=2")
    debugger = Debugger(kernel).attach()
    debugger.break_at(code := "print('begun')\nprint('passed')\nwhile True: pass", 2)
    running = kernel.submit(code)
    debugger.await_stop()
    time.sleep(4.5)
    debugger.go_on()
    result = kernel.collect(running)
    assert (result.content["ename"], "passed" in result.stdout) == ("TimeLimitExceeded", True)


def test_an_interrupt_ends_a_cell_that_is_stopped(debugger, fresh):
    debugger.break_at(code := "n = 1\nn = 2", 2)
    for _ in range(2):
        running = fresh.submit(code)
        assert debugger.await_stop() == [("<module>", 2)]
        fresh.interrupt()
        assert fresh.collect(running).content["ename"] == "KeyboardInterrupt"
        debugger.await_event("continued")
        assert fresh.value("n") == "1"


@EITHER_WAY
@pytest.mark.parametrize("loss", [SEGFAULT, "%redoubt undo"])
def test_breakpoints_outlast_the_interpreter_and_no_replay_stops(start, checkpoints, loss):
    kernel = start(f"--checkpoints={checkpoints}", "--save=off")
    kernel.ok(FUNCTION)
    kernel.ok("three = add(1, 2)")
    debugger = Debugger(kernel).attach()
    for line in (4, 5):
        debugger.break_at(FUNCTION, line)
        kernel.ok("mistake = 1")
        kernel.run(loss)
        running = kernel.submit("add(three, 10)")
        assert debugger.await_stop()[0] == ("add", line)
        assert debugger.list_locals()["b"] == "10"
        debugger.go_on()
        assert kernel.collect(running).value == "13"


def test_a_crash_at_a_breakpoint_ends_the_stop(debugger, fresh):
    fresh.ok("import ctypes; kept = 1")
    debugger.break_at(code := "kept = 2\nkept = 3", 2)
    running = fresh.submit(code)
    debugger.await_stop()
    crash = {"expression": "ctypes.string_at(0)", "frameId": debugger.frame}
    assert "has ended" in debugger.attempt("evaluate", **crash)["message"]
    assert fresh.collect(running).content["ename"] == "InterpreterCrashed"
    debugger.await_event("continued")
    assert (debugger.ask("debugInfo")["stoppedThreads"], fresh.value("kept")) == ([], "1")


@EITHER_WAY
def test_what_is_changed_at_a_breakpoint_is_restored_or_refused(start, checkpoints):
    kernel = start(f"--checkpoints={checkpoints}", "--save=off")
    kernel.ok("rows = [1]")
    debugger = Debugger(kernel).attach()
    debugger.break_at(code := "pass\nn = 1", 2)
    running = kernel.submit(code)
    debugger.await_stop()
    debugger.ask("evaluate", expression="rows.append(2)", frameId=debugger.frame, context="repl")
    debugger.go_on()
    kernel.collect(running)
    kernel.run(SEGFAULT)
    result = kernel.run("rows")
    expected = "[1, 2]" if checkpoints == "auto" else "StateLost"
    assert (result.content.get("ename") or result.value) == expected


@pytest.mark.parametrize("way", ["property", "condition"])
def test_other_code_that_the_debugger_runs_counts_too(start, way):
    kernel = start("--checkpoints=off", "--save=off")
    kernel.ok("class A:\n    rows = []\n    grow = property(lambda a: a.rows.append(1))\na = A()")
    debugger = Debugger(kernel).attach()
    source = {"path": debugger.break_at(code := "n = 1", 1)}
    if way == "condition":
        debugger.ask(
            "setBreakpoints", source=source, breakpoints=[{"line": 1, "condition": "a.grow"}]
        )
    running = kernel.submit(code)
    if way == "property":
        debugger.await_stop()
        debugger.ask("evaluate", expression="a.grow", frameId=debugger.frame)
        debugger.go_on()
    kernel.collect(running)
    kernel.run(SEGFAULT)
    assert kernel.run("a.rows").content["ename"] == "StateLost"


def test_an_evaluation_that_hangs_holds_up_nothing_and_an_interrupt_ends_the_cell(debugger, fresh):
    debugger.break_at(code := "import time\nn = 1", 2)
    running = fresh.submit(code)
    debugger.await_stop()
    slow = {"expression": "print('begun', flush=True), time.sleep(99)", "frameId": debugger.frame}
    fresh.send("debug_request", {"command": "evaluate", "arguments": slow}, channel="control")
    fresh.await_text(running, "begun")
    assert debugger.ask("threads")["threads"]
    fresh.interrupt()
    assert fresh.collect(running).content["ename"] == "KeyboardInterrupt"


def test_a_step_ends_with_its_cell(debugger, fresh):
    debugger.break_at(code := "n = 1", 1)
    running = fresh.submit(code)
    debugger.await_stop()
    debugger.ask("next", threadId=debugger.thread)
    fresh.collect(running)
    assert fresh.value("n + 1") == "2"


def test_a_cell_that_does_not_stop_stays_repeatable(start):
    kernel = start("--checkpoints=off", "--save=off")
    Debugger(kernel).attach().break_at(FUNCTION, 4)
    kernel.ok("numbers = (n for n in range(3)); next(numbers); sum(range(10**7))")
    kernel.run(SEGFAULT)
    assert kernel.value("next(numbers)") == "1"


def test_threads_tasks_and_the_builtin_stop_too(debugger, fresh):
    fresh.ok(FUNCTION)
    debugger.break_at(FUNCTION, 4)
    for code, top in [
        ("import asyncio; await asyncio.to_thread(add, 1, 2)", "add"),
        ("async def later(): return add(1, 2)\nawait asyncio.create_task(later())", "add"),
        ("breakpoint()\n3", "<module>"),
    ]:
        running = fresh.submit(code)
        assert debugger.await_stop()[0][0] == top
        debugger.go_on()
        assert fresh.collect(running).value == "3"
    pool = "import multiprocessing as mp\nwith mp.Pool(1) as pool: n = pool.apply(add, (1, 2))\nn"
    assert fresh.value(pool) == "3"


def test_the_panel_lists_variables_between_cells_and_restores_none(start):
    kernel = start("--checkpoints=off")
    kernel.ok("waiting = 1")
    kernel.run(SEGFAULT)
    kernel.ok("table = {'a': [1, 2]}; table")
    debugger = Debugger(kernel).attach()
    table, waiting = debugger.ask("inspectVariables")["variables"]
    assert (table["name"], table["value"], table["type"]) == ("table", "{'a': [1, 2]}", "dict")
    assert debugger.list_children(table) == {"'a'": "[1, 2]"}
    assert (waiting["name"], "restored when" in waiting["value"]) == ("waiting", True)
    assert kernel.run("waiting").details["restored"] == ["replay"]


def test_a_variables_html_is_isolated(debugger, fresh):
    fresh.ok("from IPython.display import HTML; page = HTML('<script>alert(1)</script>')")
    html = debugger.ask("richInspectVariables", variableName="page")["data"]["text/html"]
    assert ("<iframe" in html, "<script>alert" in html) == (True, False)


def test_a_cell_cannot_send_the_editor_a_request_or_stop_its_own_clock(start):
    kernel = start("--timeout=1")
    forge = """
import sys
frames = sys.modules['redoubt_protocol'].Frame
send = lambda text: sys.modules['redoubt_worker.protocol.channel'].send(frames.DEBUGGED, 0, text)
send(b'{"event": "stopped", "body": {"threadId": 1}}')
while True: pass"""
    assert kernel.run(forge).content["ename"] == "TimeLimitExceeded"
    debugger = Debugger(kernel).attach()
    kernel.ok("""send(b'{"event": "debugpyAttach"}')""")
    kernel.ok("""send(b'{"type": "request", "command": "runInTerminal", "event": "output"}')""")
    debugger.await_event("output")
    events = [m["content"] for m in kernel.published(None) if m["msg_type"] == "debug_event"]
    assert {each["event"] for each in events} <= {"initialized", "thread", "module", "output"}
    assert {(each["type"], "command" in each) for each in events} == {("event", False)}


def test_bad_requests_say_why(debugger):
    for command, arguments, cause in [
        ("dumpCell", {}, "lacks 'code'"),
        ("nonsense", {}, "nonsense"),
        ("cancel", {}, "no cancel"),
        ("terminate", {}, "no terminate"),
        ("source", {"source": {"path": "/absent.py"}}, "unavailable"),
        ("richInspectVariables", {"variableName": "absent"}, "not defined"),
    ]:
        assert cause in debugger.attempt(command, **arguments)["message"]
    assert debugger.attempt("evaluate", expression="1")["success"]


def test_without_debugpy_it_says_what_to_install(start, base):
    kernel = start(python=make_venv(base / "venv", lambda name: not name.startswith("debugpy")))
    assert kernel.ask("kernel_info_request").content["supported_features"] == ["kernel subshells"]
    assert "install debugpy" in Debugger(kernel).attempt("initialize")["message"]
