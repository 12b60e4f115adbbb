"""Counts, errors, payloads, magics and the queue."""

import datetime
import re

import pytest

from harness import plain


def counts(result):
    shown = result.of_type("execute_input") + result.of_type("execute_result") + [result.content]
    return [content["execution_count"] for content in shown]


def test_counts_agree_and_follow_ipython(fresh):
    assert counts(fresh.run("10")) == [1, 1, 1]
    assert counts(fresh.run("1 / 0")) == [2, 2]
    assert counts(fresh.run(" \n")) == [2, 2]
    assert counts(fresh.run("20", store_history=False)) == [2, 2, 2]
    assert counts(fresh.run("30", silent=True)) == [2]
    assert counts(fresh.run("(")) == [3, 3]
    assert counts(fresh.run("40")) == [4, 4, 4]
    assert fresh.value("In[4], Out[1]") == "('40', 10)"


def test_a_cell_is_bracketed_and_timed(kernel):
    result = kernel.ok("print(1); 2", user_expressions={"good": "1 + 1", "bad": "1 / 0"})
    assert result.types[:2] + result.types[-2:] == [
        "status",
        "execute_input",
        "execute_result",
        "status",
    ]
    assert result.content["user_expressions"]["good"]["data"] == {"text/plain": "2"}
    assert result.content["user_expressions"]["bad"]["ename"] == "ZeroDivisionError"
    metadata = result.reply["metadata"]
    started = datetime.datetime.fromisoformat(metadata["started"].replace("Z", "+00:00"))
    assert result.reply["parent_header"]["date"] <= started <= result.reply["header"]["date"]
    assert metadata["status"] == "ok"
    assert result.details["limit"] is None
    assert len({message["header"]["session"] for message in [result.reply, *result.messages]}) == 1


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("def f(:", "SyntaxError"),
        ("if 1:\npass", "IndentationError"),
        ("import sys; sys.exit(3)", "SystemExit"),
        ("import sys; sys.stdout.write(1)", "TypeError"),
        ("input()", "StdinNotImplementedError"),
        ("import asyncio\nawait asyncio.sleep(0)\n[][0]", "IndexError"),
        ("import asyncio\nasync def f(): {}[0]\nasyncio.run(f())", "KeyError"),
        ("class Shy:\n def __repr__(self): raise OSError\nShy()", "OSError"),
        ("class Mute(Exception):\n def __str__(self): raise OSError\nraise Mute", "Mute"),
        ("class Falsy(Exception):\n def __bool__(self): return False\nraise Falsy", "Falsy"),
    ],
)
def test_an_error_goes_out_twice_and_without_our_frames(kernel, code, name):
    result = kernel.run(code)
    assert (result.status, result.ename) == ("error", name)
    assert [error["ename"] for error in result.of_type("error")] == [name]
    assert result.content["traceback"] == result.of_type("error")[0]["traceback"]
    assert "redoubt_worker" not in result.traceback + result.stderr


def test_a_usage_error_is_one_line_as_on_ipykernel(kernel):
    result = kernel.run("%no_such_magic")
    assert result.ename == "UsageError"
    assert result.stderr == "UsageError: Line magic function `%no_such_magic` not found.\n"


def test_an_error_aborts_the_queued_cells_and_nothing_else(kernel):
    failing = kernel.submit("input(); ran = []; 1 / 0", stop_on_error=True, allow_stdin=True)
    queued = [kernel.submit(f"ran.append({i})") for i in range(20)]
    other = kernel.send("is_complete_request", {"code": "1"})
    kernel.prompt()
    kernel.client.input("")
    assert kernel.collect(failing).ename == "ZeroDivisionError"
    later = kernel.submit("ran")
    for request in queued:
        aborted = kernel.collect(request)
        assert (aborted.status, aborted.types) == ("aborted", ["status", "status"])
    assert kernel.collect(other).status == "complete"
    assert kernel.collect(later).value == "[]"


@pytest.mark.parametrize(
    "options", [{"stop_on_error": False}, {"stop_on_error": True, "silent": True}]
)
def test_an_expected_or_silent_error_aborts_nothing(kernel, options):
    kernel.submit("import time; time.sleep(0.2); 1 / 0", **options)
    assert kernel.value("1") == "1"


def test_help_and_the_file_magics_answer_with_payloads(kernel):
    (kernel.folder / "snippet.py").write_text("x = 1\n")
    (page,) = kernel.ok("len?").content["payload"]
    assert page["source"] == "page"
    assert "number of items" in page["data"]["text/plain"]
    (loaded,) = kernel.ok("%load snippet.py").content["payload"]
    assert loaded == {
        "source": "set_next_input",
        "text": "# %load snippet.py\nx = 1\n",
        "replace": True,
    }
    (edit,) = kernel.ok("%edit snippet.py").content["payload"]
    assert (edit["source"], edit["filename"]) == ("edit_magic", str(kernel.folder / "snippet.py"))
    (less,) = kernel.ok("%less snippet.py").content["payload"]
    assert "x = 1" in plain(less["data"]["text/plain"])
    assert kernel.ok("1").content["payload"] == []


def test_shell_commands_and_magics_work(kernel):
    assert kernel.ok("!test -t 1 && echo $TERM $PAGER; exit 3").stdout == "xterm-color cat\r\n"
    assert kernel.value("_exit_code") == "3"
    assert kernel.value("lines = !printf 'a\\nb'\nlines") == "['a', 'b']"
    assert kernel.ok("%%bash\necho $((6 * 7))").stdout == "42\n"
    assert "Wall time" in kernel.ok("%time 1").stdout
    assert kernel.ok("%clear").of_type("clear_output")
    assert kernel.client.session.key.decode() not in kernel.ok("%connect_info").stdout


def test_cells_run_on_the_main_thread_of_a_real_main(kernel):
    kernel.ok(
        "import inspect, pickle, threading\nclass Point: pass\ndef twice(x):\n    return 2 * x"
    )
    assert kernel.value("threading.current_thread() is threading.main_thread()") == "True"
    assert kernel.value("type(pickle.loads(pickle.dumps(Point()))) is Point") == "True"
    assert kernel.value("inspect.getsource(twice)") == repr("def twice(x):\n    return 2 * x\n")


def test_cell_file_names_are_ipykernels_and_stable(start):
    code = "(lambda: 0).__code__.co_filename"
    name = start().value(code)
    assert re.fullmatch(r"'/tmp/ipykernel_\d+/3538225176\.py'", name)
    second = start()
    second.ok("1")
    assert second.value(code) == name
    second.ok("import os; os.environ['IPYKERNEL_CELL_NAME'] = 'chosen.py'")
    assert second.value(code) == "'chosen.py'"


def test_sibling_modules_import_also_after_cd(start, base):
    (base / "sub").mkdir()
    (base / "one.py").write_text("n = 1")
    (base / "sub/two.py").write_text("n = 2")
    kernel = start(cwd=base, env={"JPY_SESSION_NAME": "a b.ipynb"})
    assert (
        kernel.value("import one\n%cd -q sub\nimport two\none.n, two.n, __session__")
        == "(1, 2, 'a b.ipynb')"
    )


@pytest.mark.parametrize(
    "code", ["1", "1 / 0", "await asyncio.sleep(0)", "await asyncio.sleep(0); 1 / 0"]
)
def test_events_fire_once_for_each_cell(fresh, code):
    fresh.ok(
        "import asyncio\nseen = []\n"
        "get_ipython().events.register('pre_run_cell', lambda info: seen.append(info.cell_id))\n"
        "get_ipython().events.register('post_execute', lambda: seen.append('post'))"
    )
    fresh.run(code, {"cellId": "vscode-notebook-cell:/a#1", "deletedCells": []})
    assert fresh.value("seen") == "['post', 'vscode-notebook-cell:/a#1', 'post', None]"


def test_run_cell_can_be_wrapped_as_vs_code_does(fresh):
    fresh.ok(
        "shell = get_ipython(); inner = shell.run_cell\n"
        "shell.run_cell = lambda *a, **k: print(k['store_history']) or inner(*a, **k)"
    )
    assert fresh.ok("1", store_history=False).stdout == "False\n"


def test_context_variables_last_from_cell_to_cell(fresh):
    fresh.ok("import asyncio, decimal; decimal.setcontext(decimal.Context(prec=5))")
    fresh.ok(
        "await asyncio.sleep(0); assert decimal.getcontext().prec == 5; "
        "decimal.setcontext(decimal.Context(prec=3))"
    )
    assert fresh.value("decimal.getcontext().prec") == "3"
