"""A kernel between its cells."""

import pytest


@pytest.mark.parametrize(
    "code",
    [
        "import threading; threading.Timer(2, say).start()",
        "import asyncio; asyncio.get_running_loop().call_later(2, say)",
        "import signal; signal.signal(signal.SIGALRM, say); signal.alarm(2)",
        "import os; os.system('(sleep 2; echo late) &')",
    ],
)
def test_what_a_cell_has_left_for_later_still_happens(fresh, code):
    fresh.await_text(fresh.submit(f"say = lambda *_: print('late', end='')\n{code}"), "late")
