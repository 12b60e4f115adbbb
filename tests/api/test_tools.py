"""The host's functions, called from cells."""

import asyncio
import functools
import sqlite3
import threading
import time

import pytest
from api_sessions import value

import redoubt
from harness import SEGFAULT


class Outage(ConnectionError):
    pass


@pytest.fixture
def calls():
    return []


@pytest.fixture
def tools(calls):
    def search(query: str, limit: int = 2) -> list[str]:
        """Finds pages.

        The best come first.
        """
        calls.append(query)
        return [f"{query}{len(calls)}"] * limit

    async def echo(*arguments, **keywords):
        await asyncio.sleep(0)
        return [arguments, keywords]

    def fail(kind):
        raise {"key": KeyError("k"), "own": Outage("down"), "stop": StopIteration()}[kind]

    return {"search": search, "echo": echo, "fail": fail}


def test_they_have_their_signatures_and_pass_json_and_bytes(policy, tools):
    with redoubt.Session(tools=tools, **policy) as session:
        assert value(session, "search('a', limit=1)") == "['a1']"
        sent = "[[None, 1.5, {'in': [b'\\x00\\xff']}], {'text': '\\ud800é', 'large': 10 ** 30}]"
        assert value(session, f"sent = {sent}; echo(*sent[0], **sent[1]) == sent") == "True"
        signature = "(query: str, limit: int = 2) -> list[str]"
        assert value(session, "import inspect; str(inspect.signature(search))") == repr(signature)
        assert "The best come first." in session.run("help(search)").stdout
        context = session.context()
        assert f"search{signature}\n    Finds pages.\n" in context.text
        assert [each["name"] for each in context.data["tools"]] == list(tools)
        assert all(len(session.context(budget).text) <= budget for budget in (200, 450, 700))
        assert session.run("input()").error.name == "StdinNotImplementedError"


def test_what_goes_wrong_arrives_as_an_exception(policy, tools):
    tools |= {"odd": lambda: {1}, "large": lambda: "x" * (9 << 20)}
    tools["bound"] = functools.partial(lambda text, key: len(key), key="hunter2")
    with redoubt.Session(tools=tools, **policy) as session:
        for code, name, words in [
            ("fail('key')", "KeyError", "'k'"),
            ("fail('own')", "Outage", "down"),
            ("fail('stop')", "StopIteration", ""),
            ("search()", "TypeError", "search(): missing a required argument"),
            ("echo({1: 2})", "TypeError", "keys are strings"),
            ("echo(object())", "TypeError", "neither a JSON value nor bytes"),
            ("echo('x' * (9 << 20))", "ValueError", "8 MiB"),
            ("odd()", "TypeError", "the result of odd"),
            ("large()", "ValueError", "8 MiB"),
            ("bound('', key='')", "TypeError", "unexpected keyword"),
            ("while True: echo('x' * (7 << 20))", "RuntimeError", "64 MiB"),
        ]:
            error = session.run(code).error
            assert (error.name, words in error.message) == (name, True), error
        assert value(session, "try: fail('own')\nexcept ConnectionError: n = bound('')\nn") == "7"
        assert "hunter2" not in session.context().text + session.run("help(bound)").stdout
    for bad, kind in [({"a b": id}, ValueError), ({"sum": id}, ValueError), ({"f": 1}, TypeError)]:
        with pytest.raises(kind, match="tool"):
            redoubt.Session(tools=bad)


@pytest.mark.parametrize("ways", [{}, {"checkpoints": "off", "save": "off"}])
def test_no_recovery_calls_one_again(policy, tools, calls, ways):
    with redoubt.Session(tools=tools, session="named", **policy | ways) as session:
        value(session, "pages = (page for page in search('a') + search('b'))")
        value(session, "try: fail('key')\nexcept KeyError as error: seen = error.args")
        session.run(f"search('c'); {SEGFAULT}")
        assert value(session, "next(pages), seen") == "('a1', ('k',))"
        with session.fork()[0] as fork:
            assert value(fork, "list(pages), search('d', 1)") == "(['a1', 'b2', 'b2'], ['d4'])"
        session.pause()
    with redoubt.Session(tools=tools, session="named", resume=True, **policy | ways) as session:
        assert value(session, "list(pages)") == "['a1', 'b2', 'b2']"
    assert calls == ["a", "b", "c", "d"]


def test_a_replay_that_asks_something_else_is_refused(policy, tools, calls):
    with redoubt.Session(tools=tools, checkpoints="off", save="off", **policy) as session:
        value(session, "import os; found = search(os.urandom(8).hex())")
        session.run(SEGFAULT)
        assert (session.run("found").error.name, len(calls)) == ("StateLost", 1)


def test_a_healing_calls_none(policy, tools, calls):
    with redoubt.Session(tools=tools, heal="auto", **policy) as session:
        session.run("found = search(query)")
        value(session, "query = 'a'")
        assert (session.run("found").error.name, calls) == ("NameError", [])


def test_the_clock_stands_and_a_plain_one_runs_on_the_callers_thread(policy):
    database = sqlite3.connect(":memory:")
    tools = {
        "wait": lambda: time.sleep(1.2) or database.execute("select 7").fetchone()[0],
        "reenter": lambda: session.run("1").value,
    }
    with redoubt.Session(tools=tools, timeout=1, **policy) as session:
        assert value(session, "wait()") == "7"
        assert "cannot use the session" in session.run("reenter()").error.message
        threads = "from concurrent.futures import ThreadPoolExecutor as Pool\n"
        session.run(
            threads + "with Pool(2) as pool: futures = [pool.submit(reenter) for _ in 'ab']"
        )
        assert (
            value(session, "{type(f.exception()).__name__ for f in futures}") == "{'RedoubtError'}"
        )
    database.close()


def test_cancelling_stops_a_cell_that_keeps_calling(policy):
    async def main():
        began, threads = asyncio.Event(), []

        async def hang():
            began.set()
            await asyncio.Event().wait()

        tools = {"hang": hang, "note": lambda: threads.append(threading.current_thread())}
        async with redoubt.AsyncSession(tools=tools, **policy) as session:
            await session.run("n = 1; note()")
            code = "while True:\n    try: hang()\n    except BaseException: pass"
            running = asyncio.create_task(session.run(code))
            await began.wait()
            running.cancel()
            return (await session.run("n")).value, threads != [threading.current_thread()]

    assert asyncio.run(main()) == ("1", True)


def test_a_tool_that_is_cancelled_fails_its_call(policy):
    async def give_up():
        raise asyncio.CancelledError

    tools = {"give_up": give_up, "plain": lambda: asyncio.run(give_up())}
    with redoubt.Session(tools=tools, **policy) as session:
        for name in tools:
            assert "cancelled" in session.run(f"{name}()").error.message
