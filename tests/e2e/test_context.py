"""What an assistant is told of a session, beyond the text of its cells."""

import json
import os
import shutil

import pytest

from harness import IPYKERNEL_SPEC, SEGFAULT, redoubt


def ask(kernel, **content):
    return kernel.ask("redoubt_context_request", **content).content


def names_in(reply):
    return {entry.pop("name"): entry for entry in reply["context"]["names"]}


def test_each_kind_of_hidden_state_is_reported_within_2000_characters(fresh):
    fresh.cell("gone", "leftover = 5")
    fresh.cell("rate", "rate = 1")
    fresh.cell("price", "price = rate * 10", deleted=["gone"])
    fresh.cell("list", "items = [1]")
    fresh.cell("append", "items.append(2)")
    fresh.cell("append", "items.append(2)")
    fresh.cell("rate", "rate = 2")
    for number in range(60):
        fresh.cell(f"filler{number}", f"filler{number} = '{'x' * 50}'")
    reply = ask(fresh, budget=2000)
    for line in (
        "leftover: int = 5  # from [1], whose cell was deleted",
        "[1] cell gone (deleted): leftover = 5",
        "price: int = 10  # from [3]; stale",
        "[7] cell rate (out-of-order): rate = 2",
        "items: list = [1, 2, 2]  # from [4]; mutated by executions 5-6",
        "[6] cell append (repeated): items.append(2)",
    ):
        assert line in reply["text"].splitlines()
    names = names_in(reply)
    assert names["leftover"]["cell_deleted"] and names["price"]["stale"]
    assert names["items"] == {
        "type": "list",
        "value": "[1, 2, 2]",
        "execution": 4,
        "changed_by": [5, 6],
    }
    assert "(edited): rate = 1" in ask(fresh, cell_id="price", budget=600)["text"]
    for budget in (200, 333, 2000, 100_000):
        reply = ask(fresh, budget=budget)
        compact = json.dumps(reply["context"], separators=(",", ":"))
        assert max(len(reply["text"]), len(compact)) < budget
        assert len(reply["context"]["names"]) + reply["context"]["omitted"]["names"] == 64


@pytest.mark.parametrize(
    ("code", "kind", "shown"),
    [
        (
            "pd.DataFrame({'a': [1], 'b': [0.5]})",
            "DataFrame",
            "shape (1, 2), columns: a int64, b float64",
        ),
        ("pd.Series([1, 2])", "Series", "shape (2,) int64"),
        ("np.arange(3.0)", "ndarray", "shape (3,) float64 [0.0, 1.0, 2.0]"),
        ("list(range(100))", "list", "[0, 1, 2, 3, 4, 5, 6, 7, ... 100 in all, the last 99]"),
        ("lambda a, b=1: 0", "function", "<lambda>(a, b)"),
        ("(n for n in [1])", "generator", "<genexpr>, not used up"),
        ("10 ** 10 ** 5", "int", "int(...)"),
        ("Rude()", "Rude", "Rude(size=3)"),
        ("{'k': [Rude()]}", "dict", "{'k': [Rude(...)]}"),
        ("[]; v.append(v)", "list", "[[[... 1 in all]]]"),
        ("'\\x1b[31m\\ud800'", "str", "'\\x1b[31m\\ud800'"),
    ],
)
def test_a_value_is_shown_briefly_and_runs_none_of_its_code(kernel, code, kind, shown):
    kernel.ok(
        "import os, numpy as np, pandas as pd\n"
        "class Rude:\n"
        "    def __init__(self): self.size = 3\n"
        "    __repr__ = __str__ = __len__ = __iter__ = lambda *_: os.abort()\n"
        f"v = {code}"
    )
    found = names_in(ask(kernel, budget=50_000))["v"]
    assert (found["type"], found["value"]) == (kind, shown)


def test_what_looks_like_a_secret_is_masked_everywhere(fresh):
    fresh.ok(
        "import os\nAPI_KEY = 'hush1'\nos.environ['DB_PASSWORD'] = \"hush2\"\n"
        "settings = {'auth_token': 'hush3', 'user': 'ada'}\nurl = 'postgres://ada:hush4@db/x'\n"
        "plain = 'sk-' + 'hush5' * 5\nblob = 'a1B2c3D4' * 5"
    )
    fresh.answer("import getpass; typed = getpass.getpass(); both = [typed]", "hush6")
    fresh.run("raise ValueError('see https://h/?access_token=' + 'hus' + 'h7abc')")
    everything = json.dumps(ask(fresh, budget=100_000)).replace("'hush5' * 5", "")
    assert "hush" not in everything and "a1B2c3D4a1" not in everything
    assert "'user': 'ada'" in everything


def test_the_last_error_comes_with_its_upstream_cells_until_its_cell_has_run_again(fresh):
    for number, code in enumerate(["a = 1", "other = 2", "b = [a]", "b[1]"]):
        fresh.cell(str(number), code)
    error = {
        "execution": 4,
        "name": "IndexError",
        "text": "list index out of range",
        "upstream": [1, 3],
    }
    assert ask(fresh)["context"]["error"] == error
    fresh.cell("3", f"other\n{SEGFAULT}")
    error = ask(fresh)["context"]["error"]
    assert (error["name"], error["upstream"]) == ("InterpreterCrashed", [2])
    fresh.cell("3", "b[0]")
    assert ask(fresh)["context"]["error"] is None


@pytest.mark.no_checkpoints
def test_it_restores_nothing_and_counts_as_no_execution(fresh):
    fresh.ok("a = 1")
    fresh.crash()
    assert names_in(ask(fresh))["a"] == {
        "type": None,
        "value": None,
        "execution": 1,
        "waiting": True,
    }
    result = fresh.run("a")
    assert (result.content["execution_count"], result.details["replayed"]) == (3, [1])


@pytest.mark.parametrize("busy", ["cell", "task"])
def test_it_answers_from_the_history_while_python_is_busy(fresh, busy):
    fresh.ok("import asyncio, time; a = 1")
    wait = "def wait(): print('go'); time.sleep(600)\n"
    call = "wait()" if busy == "cell" else "asyncio.get_running_loop().call_later(0.1, wait);"
    fresh.start(wait + call)
    context = ask(fresh)["context"]
    assert "a" in [entry["name"] for entry in context["names"]]
    assert (context["running"] or {}).get("execution") == (2 if busy == "cell" else None)


def test_the_magic_and_the_command_say_the_same_as_the_message(start, base):
    kernel = start()
    kernel.ok("a = [1]")
    expected = ask(kernel)
    runtime = base / "runtime"
    runtime.mkdir()
    shutil.copy(kernel.manager.connection_file, runtime / "kernel-live.json")
    dead = json.loads((runtime / "kernel-live.json").read_text()) | {"ip": str(base / "nobody")}
    (runtime / "kernel-dead.json").write_text(json.dumps(dead))
    env = os.environ | {"JUPYTER_RUNTIME_DIR": str(runtime)}
    assert redoubt("context", env=env).stdout == expected["text"]
    printed = redoubt("context", "--json", "--existing", "kernel-live.json", env=env).stdout
    assert json.loads(printed) == expected["context"]
    assert kernel.ok("%redoubt context").stdout == expected["text"]


def test_bad_input_is_named(kernel):
    assert "budget is not a number" in ask(kernel, budget="many")["evalue"]
    assert "--budget CHARS" in kernel.run("%redoubt context now").stderr
    small = redoubt("context", "--budget=5")
    assert (small.returncode, "from 200 to" in small.stderr) == (2, True)


def test_the_command_says_when_it_finds_no_kernel_or_another_kind(start, base):
    none = redoubt("context", env=os.environ | {"JUPYTER_RUNTIME_DIR": str(base)})
    assert (none.returncode, "no live Redoubt kernel" in none.stderr) == (1, True)
    other = start(spec=IPYKERNEL_SPEC)
    refused = redoubt("context", "--existing", other.manager.connection_file)
    assert (refused.returncode, "not Redoubt" in refused.stderr) == (1, True)


@pytest.mark.parametrize(
    "code",
    [
        "%env MY_TOKEN=hushhush1",
        "dsn = 'host=db user=u password=hushhush2'",
        "import os; os.environ.setdefault('API_KEY', 'hushhush3');",
        "auth = ('bob', 'hushhush4')",
        "passwords = ['hushhush5']",
        "API_KEYS = {'a': 'hushhush6'}",
        "DB_PASS = 'hushhush7'",
    ],
)
def test_a_secret_is_masked_in_each_usual_form(kernel, code):
    kernel.ok(code)
    assert "hushhush" not in json.dumps(ask(kernel, budget=100_000))


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("'price'", "'price'"),
        ("10**200", "1" + "0" * 99 + "..."),
        ("(1,), set()", "((1,), set())"),
        ("np.ma.array([1, 2], mask=[0, 1])", "shape (2,) int64, 1 masked"),
        ("np.datetime64('2020-01-01', 'ns')", "2020-01-01T00:00:00.000000000"),
        ("pd.Timestamp('2020-01-01')", "Timestamp('2020-01-01 00:00:00')"),
        ("OrderedDict(a=1, b=2); sort_key.move_to_end('a')", "{'b': 2, 'a': 1}"),
    ],
)
def test_a_value_is_shown_as_it_is(kernel, code, shown):
    kernel.ok("import numpy as np, pandas as pd; from collections import OrderedDict")
    kernel.ok(f"sort_key = {code}")
    assert f" = {shown}  # from" in ask(kernel, budget=100_000)["text"].split("\nsort_key")[1]


def test_a_change_that_cannot_be_checked_is_marked_as_such(fresh):
    fresh.ok("import numpy as np; a = np.ones(10**8, 'u1')")
    fresh.ok("np.negative(a, out=a);")
    assert "perhaps mutated by execution 2" in ask(fresh)["text"]
