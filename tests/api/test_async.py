"""`redoubt.AsyncSession`: turns, and cancelling."""

import asyncio

import pytest

import redoubt
from harness import PATIENCE, wait_until


async def await_file(path):
    await asyncio.to_thread(wait_until, path.exists, path)


def test_calls_take_turns_and_sessions_run_side_by_side(policy, folder):
    waits = "import os, time\nwhile not os.path.exists('sign'): time.sleep(0.01)"

    async def main():
        options = policy | {"files": "rw", "timeout": PATIENCE}
        async with redoubt.AsyncSession(**options) as one, redoubt.AsyncSession(**options) as two:
            calls = [one.run(waits), one.run("n = 1"), one.run("n += 1; n"), one.context()]
            return await asyncio.gather(*calls, two.run("open('sign', 'w').close()"))

    waited, _, counted, context, _ = asyncio.run(main())
    assert (waited.ok, counted.value, counted.execution) == (True, "2", 3)
    assert "n: int = 2" in context.text


@pytest.mark.parametrize("rest", ["while True: pass", "sum(range(10**12))"])
def test_cancelling_stops_the_cell_and_drops_those_that_wait(policy, folder, rest):
    async def main():
        async with redoubt.AsyncSession(files="rw", timeout=3600, **policy) as session:
            await session.run("kept = 1")
            running = asyncio.create_task(session.run(f"print(0); open('go', 'w').close()\n{rest}"))
            waiting = asyncio.create_task(session.run("kept = 2"))
            await await_file(folder / "go")
            waiting.cancel()
            running.cancel()
            await asyncio.wait([running, waiting])
            return await session.run("kept")

    result = asyncio.run(main())
    assert (result.value, result.stdout) == ("1", "")


def test_what_a_cancelled_call_would_have_told_goes_to_the_next(policy, folder):
    async def main():
        options = policy | {"files": "rw", "checkpoints": "off", "save": "off", "timeout": 3600}
        async with redoubt.AsyncSession(**options) as session:
            await session.run("import os; token = os.urandom(8)")
            await session.run("os._exit(1)")
            running = asyncio.create_task(session.run("open('go', 'w').close()\nwhile dir(): pass"))
            await await_file(folder / "go")
            running.cancel()
            return await session.run("1")

    assert asyncio.run(main()).state.lost == ["token"]


def test_it_starts_at_its_first_call_even_if_an_earlier_one_was_cancelled(policy):
    async def main():
        session = redoubt.AsyncSession(**policy)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(session.run("never = 1"), 0.01)
        result = await session.run("'never' in dir()")
        await session.close()
        return result

    assert asyncio.run(main()).value == "False"


def test_a_second_event_loop_is_refused_but_can_close_it(policy):
    session = redoubt.AsyncSession(**policy)
    assert asyncio.run(session.run("1")).ok
    with pytest.raises(redoubt.RedoubtError, match="first event loop"):
        asyncio.run(session.run("1"))
    asyncio.run(session.close())
    assert session._runner._client.kernel.ended.result(PATIENCE).status == 0
