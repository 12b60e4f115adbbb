"""Subshells: requests that run while a cell does, and what recovery makes of them."""

import pytest

from harness import SEGFAULT, wait_until
from widgets import send

SETUP = "import threading, time; gate = threading.Event()"
HOLD = "print('go'); gate.wait(60); gate.clear()"
RECOVERIES = pytest.mark.parametrize("flags", [(), ("--checkpoints=off",)], ids=["forks", "replay"])
COUNTER = """
def accept(comm, message):
    comm.on_msg(lambda message: (seen.append(message['content']['data']['n']), gate.set()))
seen = []
get_ipython().kernel.comm_manager.register_target('count', accept)
"""


def open_both(start, *flags):
    kernel = start(*flags)
    kernel.ok(SETUP)
    return kernel, kernel.subshell()


def assert_right_or_refused(kernel, code, expected):
    result = kernel.run(code)
    assert result.ename == "StateLost" or result.value == expected


def test_they_are_created_listed_and_deleted(fresh):
    assert "kernel subshells" in fresh.ask("kernel_info_request").content["supported_features"]
    first, second = fresh.subshell(), fresh.subshell()
    assert fresh.ask("list_subshell_request", "control").content["subshell_id"] == [
        first.id,
        second.id,
    ]
    assert fresh.ask("delete_subshell_request", "control", subshell_id=first.id).status == "ok"
    assert fresh.ask("list_subshell_request", "control").content["subshell_id"] == [second.id]
    assert "no subshell" in first.run("1").evalue
    for bad in (first.id, None, 7, ""):
        assert fresh.ask("delete_subshell_request", "control", subshell_id=bad).status == "error"
    result = second.run("6 * 7")
    assert (result.value, result.content["execution_count"]) == ("42", 1)
    assert result.reply["parent_header"]["subshell_id"] == second.id


@pytest.mark.parametrize(
    "work",
    ["time.sleep(0.01)", "pass", "await __import__('asyncio').sleep(0.01)"],
    ids=["sleeps", "computes", "awaits"],
)
def test_one_that_is_opened_during_a_cell_answers(fresh, work):
    fresh.ok(SETUP)
    cell = fresh.start(f"steps = [1]; print('go')\nwhile not gate.is_set(): {work}\nsteps")
    console = fresh.subshell()
    result = console.run("print('here'); steps + [2]")
    assert (result.stdout, result.value) == ("here\n", "[1, 2]")
    assert result.types[:2] == ["status", "execute_input"]
    assert "steps" in console.ask("complete_request", code="ste", cursor_pos=3).content["matches"]
    assert console.ask("is_complete_request", code="if 1:").status == "incomplete"
    assert "list" in str(console.ask("inspect_request", code="steps", cursor_pos=2).content)
    assert console.ask("history_request", hist_access_type="tail", n=1).status == "ok"
    console.ok("steps.append(3); gate.set()")
    result = fresh.collect(cell)
    assert (result.stdout, result.value) == ("go\n", "[1, 3]")
    assert fresh.run("0").content["execution_count"] == 3


def test_it_answers_beside_a_long_call_into_c(start):
    kernel, console = open_both(start)
    kernel.ok("import ctypes; lock = ctypes.CDLL(None)")
    kernel.ok("mutex = ctypes.create_string_buffer(64); lock.pthread_mutex_lock(mutex)")
    cell = kernel.start("print('go'); lock.pthread_mutex_lock(mutex)")
    assert console.value("lock.pthread_mutex_unlock(mutex)") == "0"
    assert kernel.collect(cell).value == "0"


def test_a_cell_beside_another_has_errors_magics_and_await(start):
    kernel, console = open_both(start)
    cell = kernel.start(HOLD)
    failed = console.run("def f(): return 1 / 0\nf()")
    assert failed.ename == "ZeroDivisionError"
    assert "return 1 / 0" in failed.traceback
    assert "redoubt_worker" not in failed.traceback
    assert failed.types.count("error") == 1
    assert console.run("1 +").ename == "SyntaxError"
    assert console.value("import asyncio\nawait asyncio.sleep(0, 5)") == "5"
    assert not console.ok("5;").of_type("execute_result")
    assert "Wall time" in console.ok("%time y = 2").stdout
    assert "while another cell runs" in console.run("input()", allow_stdin=True).evalue
    assert "while another cell runs" in console.run("%redoubt undo").evalue
    result = console.ok("gate.set()", user_expressions={"y": "y"})
    assert result.content["user_expressions"]["y"]["data"]["text/plain"] == "2"
    assert kernel.collect(cell).status == "ok"


def test_the_main_shell_goes_on_beside_a_console_and_outlasts_it(start):
    kernel, console = open_both(start)
    kernel.ok("other = threading.Event()")
    first = console.start(HOLD)
    second = kernel.start("print('go'); gate.set(); other.wait(60); rows = [1]")
    assert console.collect(first).status == "ok"
    console.ok("other.set()")
    assert kernel.collect(second).status == "ok"
    kernel.crash()
    assert kernel.value("rows") == "[1]"


def test_an_error_aborts_only_the_queue_of_its_own_shell(start):
    kernel, console = open_both(start)
    cell, queued = kernel.start(HOLD), kernel.submit("'main'")
    failed, aborted = (
        console.submit("time.sleep(0.2); 1 / 0", stop_on_error=True),
        console.submit("1"),
    )
    assert [console.collect(each).status for each in (failed, aborted)] == ["error", "aborted"]
    console.ok("gate.set()")
    assert kernel.collect(cell).status == "ok"
    assert kernel.collect(queued).value == "'main'"


def test_one_that_outlasts_the_cell_can_be_interrupted_and_has_a_time_limit(start):
    kernel, console = open_both(start, "--timeout", "3")
    for stop, name in (kernel.interrupt, "KeyboardInterrupt"), (lambda: None, "TimeLimitExceeded"):
        cell = kernel.start(HOLD)
        loop = console.start("print('go'); gate.set()\nwhile True: time.sleep(0.01)")
        assert kernel.collect(cell).status == "ok"
        stop()
        assert console.collect(loop).ename == name
    assert kernel.value("gate.is_set()") == "False"


@RECOVERIES
def test_what_it_changed_comes_back_after_a_later_crash(start, flags):
    kernel, console = open_both(start, *flags)
    kernel.ok("rows = [1]; rate = 1; gone = 0")
    cell = kernel.start(HOLD + "; total = rate * 10")
    console.ok("rows.append(2); rate = 5; del gone; alias = rows")
    console.ok("gate.set()")
    assert kernel.collect(cell).status == "ok"
    kernel.crash()
    assert kernel.value("rows, rate, total, alias is rows") == "([1, 2], 5, 50, True)"
    assert kernel.run("gone").ename == "NameError"


@RECOVERIES
def test_what_it_changed_beside_a_fatal_cell_is_never_the_old_value(start, flags):
    kernel, console = open_both(start, *flags)
    kernel.ok("rows = [1]; rate = 1; looked = [7]; gone = 0")
    kernel.cover()
    cell = kernel.start(f"{HOLD}\n{SEGFAULT}")
    for code in ("rows.append(2)", "rate = 5", "sorted(looked)", "del gone"):
        console.ok(code)
    last = console.submit("gate.set(); time.sleep(60)")
    assert kernel.collect(cell).ename == console.collect(last).ename == "InterpreterCrashed"
    assert_right_or_refused(kernel, "rows", "[1, 2]")
    assert kernel.value("rate, looked") == "(5, [7])"
    assert kernel.run("gone").ename == "NameError"
    assert console.value("2") == "2"


@RECOVERIES
def test_a_fatal_one_that_outlasts_the_cell_leaves_no_half_change(start, flags):
    kernel, console = open_both(start, *flags)
    kernel.ok("rows = [1]; other = threading.Event()")
    cell = kernel.start(HOLD + "; made = 3")
    fatal = console.start(f"print('go'); rows.append(2); gate.set(); other.wait(60)\n{SEGFAULT}")
    assert kernel.collect(cell).status == "ok"
    kernel.submit("other.set()")
    assert console.collect(fatal).ename == "InterpreterCrashed"
    assert_right_or_refused(kernel, "rows", "[1]")
    assert kernel.value("made") == "3"


def test_looking_leaves_the_cell_repeatable(start):
    kernel, console = open_both(start, "--checkpoints=off", "--save=off")
    kernel.ok("rows = [1, 2]")
    code = "stream = (n for n in range(3)); answer = input()"
    cell = kernel.submit(code, allow_stdin=True)
    kernel.prompt()
    assert console.value("len(rows)") == "2"
    kernel.client.input("yes")
    assert kernel.collect(cell).status == "ok"
    kernel.crash()
    assert kernel.value("list(stream), answer") == "([0, 1, 2], 'yes')"


def test_one_that_needs_a_waiting_name_waits_for_the_cell(start):
    kernel, console = open_both(start, "--checkpoints=off")
    kernel.ok("rows = [1]")
    kernel.crash()
    cell, third = kernel.start(HOLD), kernel.subshell()
    console.ok("def get(): return rows")
    waits = console.submit("get()")
    third.ok("gate.set()")
    assert kernel.collect(cell).status == "ok"
    result = console.collect(waits)
    assert result.value == "[1]"
    assert (result.types.count("status"), result.types.count("execute_input")) == (2, 1)


@RECOVERIES
def test_a_widget_answers_during_a_cell_and_is_tracked(start, flags):
    kernel, widgets = open_both(start, *flags)
    kernel.ok(COUNTER)
    send(widgets, "comm_open", "c", target_name="count")
    cell = kernel.start(HOLD)
    send(widgets, "comm_msg", "c", {"n": 4})
    assert kernel.collect(cell).status == "ok"
    kernel.crash()
    assert kernel.value("seen") == "[4]"


def test_a_widget_on_a_subshell_can_end_an_await(start):
    kernel, widgets = open_both(start)
    kernel.ok("import asyncio; done = asyncio.get_event_loop().create_future()")
    manager = "get_ipython().kernel.comm_manager"
    kernel.ok(f"{manager}.register_target('t', lambda *_: done.set_result(8))")
    cell = kernel.start("print('go'); await done")
    send(widgets, "comm_open", "c", target_name="t")
    assert kernel.collect(cell).value == "8"


def test_a_snapshot_waits_for_the_others_and_their_files_appear(start, base):
    kernel, console = open_both(start)
    cell = kernel.start(HOLD)
    late = console.start("print('go'); gate.set(); time.sleep(0.5); open('a.csv', 'w').close()")
    assert kernel.collect(cell).status == console.collect(late).status == "ok"
    wait_until(lambda: list(base.rglob("work/a.csv")), "the file")
    cell = kernel.start(f"{HOLD}; x = 1\n%redoubt snapshot both")
    late = console.start("print('go'); gate.set(); time.sleep(0.5); y = 2")
    assert kernel.collect(cell).status == console.collect(late).status == "ok"
    kernel.ok("x = y = 0")
    kernel.ok("%redoubt rollback both")
    assert kernel.value("x, y") == "(1, 2)"


@pytest.mark.parametrize(
    ("before", "in_cell", "beside", "name", "expected"),
    [
        ("rate = 1", "", ["rate = 5", "rate = 1"], "rate", "1"),
        ("gone = 1", "", ["del gone", "gone = 1"], "gone", "1"),
        ("a = {'b': [1]}", "", ["b = a['b']", "b.append(5)"], "a", "{'b': [1, 5]}"),
        ("n = 0", "", ["def bump():\n global n; n += 1", "bump()"], "n", "1"),
        ("rows = [1]", "view = [rows]", ["view[0].append(2)"], "rows", "[1, 2]"),
    ],
)
def test_no_way_to_a_value_hides_its_change(start, before, in_cell, beside, name, expected):
    kernel, console = open_both(start)
    kernel.ok(before)
    cell = kernel.start(f"{in_cell}\n{HOLD}\n{SEGFAULT}")
    for code in beside:
        console.ok(code)
    console.submit("gate.set()")
    assert kernel.collect(cell).ename == "InterpreterCrashed"
    assert_right_or_refused(kernel, name, expected)


def test_watching_a_fatal_cell_loses_nothing(start):
    kernel, console = open_both(start)
    kernel.ok("losses = [1.0]")
    cell = kernel.start(f"losses.append(2.0); {HOLD}\n{SEGFAULT}")
    assert console.ok("print(f'{losses[-1]:.2f}')").stdout == "2.00\n"
    console.submit("gate.set()")
    assert kernel.collect(cell).ename == "InterpreterCrashed"
    assert kernel.value("losses") == "[1.0]"


def test_an_undo_takes_back_a_cell_with_what_ran_beside_it(start):
    kernel, console = open_both(start)
    kernel.ok("rate, rows = 1, [1]")
    cell = kernel.start(f"len?\n{HOLD}; made = 1")
    assert not console.ok("rate = 5\n!true").content["payload"]
    console.ok("rows.append(2); gate.set()")
    reply = kernel.collect(cell).content
    assert (len(reply["payload"]), "exit_code" in reply) == (1, False)
    kernel.ok("%redoubt undo")
    assert kernel.value("rate, rows") == "(1, [1])"
    kernel.ok("%redoubt redo")
    assert kernel.value("rate, rows, made") == "(5, [1, 2], 1)"
