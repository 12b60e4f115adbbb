"""`redoubt run --repair` gives what a clean run of the repaired notebook would."""

import os
import random
import signal
import subprocess
import sys

import nbformat
import pytest

from harness import PATIENCE, await_end, redoubt, wait_until
from manual import list_examples
from runs import Folder, code

# A replay cannot write, so the file counts the times that it has really run.
SLOW = (
    "import time; time.sleep(0.6); model = [time.time()]; print('trained')\n"
    "with open('runs.txt', 'a') as log: log.write('.')"
)
SHOWN_ERROR = code("def fail(): return 1 / 0\nfail()", "raises-exception")
# The cells, the edits of each repair, and why the last has to start anew, if it has to.
CASES = {
    "the failed attempt's memory": (
        ["items = [1]", "items.append(2); left = 1; 1 / 0", "items, 'left' in dir()"],
        [{1: "items.append(3)"}],
        None,
    ),
    "history and threads that are only spoken of, or are over": (
        [
            "import threading  # no Thread( of Out[1] or %history\nIn_ = 'In, Out'",
            "t = threading.Thread(target=print); t.start(); t.join(); del t",
            "1 / 0",
        ],
        [{2: "In_"}],
        None,
    ),
    "a crash": (
        ["items = [1]", "items.append(2); import os; os.abort()", "items"],
        [{1: "items.append(3)"}],
        None,
    ),
    "counts in results and tracebacks": (
        ["", "def f(): return 1 / 0", "'shown'", SHOWN_ERROR, "a", code("f()", "raises-exception")],
        [{0: "a = 1"}],
        None,
    ),
    "a saved function's source": (
        [
            "import inspect, os; os.listdir();",
            "a = 0",
            "def f(): pass\nos.getpid();",
            "1 / a; inspect.getsource(f)",
        ],
        [{1: "a = 1"}],
        None,
    ),
    "the latest result": (
        ["1", "a = 0", "print(_)", "5", "1 / a; _"],
        [{1: "a = 2; a"}],
        None,
    ),
    "a file that was written over": (
        [
            "open('f.txt', 'w').write('head ')",
            "open('f.txt', 'a').write('tail'); 1 / 0",
            "open('f.txt').read()",
        ],
        [{1: "open('f.txt', 'a').write('tail')"}],
        None,
    ),
    "a file that is only looked at": (
        ["import os", "pass", "print(os.path.exists('o.txt'))", "open('o.txt');"],
        [{1: "open('o.txt', 'w').close()"}],
        None,
    ),
    "a file that is read through a link": (
        [
            "import os; os.mkdir('v1'); os.symlink('v1', 'latest')",
            "k = 0",
            "print(k, file=open('v1/f.txt', 'w'))",
            "open('latest/f.txt').read()",
            "1 / k",
        ],
        [{1: "k = 1"}],
        None,
    ),
    "a file in a folder that is renamed": (
        [
            "import os, shutil; k = 0",
            "os.mkdir('t'); print(k, file=open('t/f', 'w')); shutil.rmtree('out', True)\n"
            "os.rename('t', 'out')",
            "open('out/f').read()",
            "1 / k",
        ],
        [{0: "import os, shutil; k = 1"}],
        None,
    ),
    "exit": (["x = 1", "exit()", "x"], [{1: "pass"}], None),
    "Out": (["a = 0; 7", "1 / a", "Out[1]"], [{0: "a = 1; 8"}], "numbers or the history"),
    "a display": (
        ["h = display(1, display_id='d')", "h.update(2); 1 / 0"],
        [{1: "pass"}],
        "updated the display",
    ),
    "a thread": (
        [
            "import threading as t",
            "t.Thread(target=t.Event().wait, daemon=True, name='left').start(); 1 / 0",
            "'left' in [each.name for each in t.enumerate()]",
        ],
        [{1: "pass"}],
        "in the background",
    ),
    "a timer of the loop": (
        ["import asyncio", "asyncio.get_running_loop().call_at(1e12, print); 1 / 0"],
        [{1: "pass"}],
        "in the background",
    ),
    "a process": (
        ["import os", "os.system('sleep 99 &'); 1 / 0"],
        [{1: "pass"}],
        "in the background",
    ),
    "history in a function that has not run": (
        ["1 / 0", "def f(): return len(In)", "f()"],
        [{0: "pass"}],
        "history of executions",
    ),
    "history in a magic within a function": (
        ["def f():\n  %history -n", "1 / 0", "f()"],
        [{1: "2"}],
        "history of executions",
    ),
    "history in a string that is run": (
        ["7", "1 / 0", "eval('Out[2]')"],
        [{1: "2"}],
        "history of executions",
    ),
    "a module": (
        ["%%writefile /tmp/m.py\na = 0", "%cd -q /tmp\nimport m; m.a", "1 / m.a"],
        [{0: "%%writefile /tmp/m.py\na = 10"}],
        "Python source",
    ),
    "a closed terminal": (
        ["import os; r, w = os.openpty(); f = open(w, 'w'); os.listdir();", "1 / 0"],
        [{1: "print('x', file=f, flush=True); os.read(r, 1)"}],
        "did not come back",
    ),
}
STATEMENTS = [
    "{a} = [{n}]",
    "{a} = {b}",
    "{a} = list({b})",
    "{a}.append({n})",
    "{a}.append(random.randrange(100))",
    "{a}.append(size())",
    "def size(): return len({a})",
    "os.environ['V'] = '{n}'",
    "print({a}, os.getenv('V'))",
    "{a} is {b}",
    "display({a})",
]


@pytest.fixture
def folder(base):
    return Folder(base)


def assert_equals_clean_run(run, base, *flags):
    assert run.status == 0, run.stderr
    assert run.results == Folder(base / "clean").write(*run.cells).run(*flags).results


def test_an_upstream_cell_is_repaired_and_a_slow_one_runs_once(folder):
    note = nbformat.v4.new_markdown_cell("old")
    folder.write(note, "rate = '2'", SLOW, "double = rate * 2", "double + 1", "len(model), double")
    # The first repair breaks an earlier cell, so the slow one waits through two rewinds.
    run = folder.run(folder.script({1: "rate = two"}, {0: "new", 1: "rate = 2"}))
    assert (run.status, run.shown) == (0, ["", "", "trained\n", "", "5", "(1, 4)"])
    assert (folder.path / "runs.txt").read_text() == "."
    assert [cell.get("execution_count") for cell in run.cells] == [None, 1, 2, 3, 4, 5]
    assert run.cells[0].source == "new"
    assert run.repairs[0] == {
        "cell": 4,
        "attempt": 1,
        "error": 'TypeError: can only concatenate str (not "int") to str',
        "edits": [{"cell": 1, "before": "rate = '2'", "source": "rate = two"}],
        "reused": [],
        "files_stay": [],
    }
    assert (run.repairs[1]["cell"], run.repairs[1]["reused"]) == (1, [2])
    request = folder.requests[0]
    assert (request["cell"], request["source"], request["attempt"]) == (4, "double + 1", 1)
    assert request["upstream"] == [
        {"cell": 1, "source": "rate = '2'"},
        {"cell": 3, "source": "double = rate * 2"},
    ]
    assert request["error"].startswith("TypeError: ")
    assert "----> 1 double + 1" in request["error"]
    assert "double: str = '22'" in request["context"]


def test_adding_an_import_leaves_a_slow_cell_alone(folder):
    folder.write("import time", SLOW, "pd.Series(model).size")
    run = folder.run(folder.script({0: "import time\nimport pandas as pd"}))
    assert (run.shown[2], (folder.path / "runs.txt").read_text()) == ("1", ".")


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_result_equals_a_clean_run(folder, base, case):
    cells, rounds, reason = case
    run = folder.write(*cells).run(folder.script(*rounds))
    assert_equals_clean_run(run, base)
    assert reason in run.repairs[-1]["restart"] if reason else "restart" not in run.repairs[-1]
    assert ("in a new kernel" in run.stderr) == bool(reason)


@pytest.mark.parametrize("seed", range(int(os.environ.get("REDOUBT_REPAIRS", "2"))))
def test_random_repairs_equal_a_clean_run(folder, base, seed):
    chance = random.Random(seed)

    def draw_cell():
        lines = chance.choices(STATEMENTS, k=chance.randint(1, 2))
        names = (chance.sample("abcde", 2) for _ in lines)
        return "\n".join(
            line.format(a=a, b=b, n=chance.randrange(3))
            for line, (a, b) in zip(lines, names, strict=True)
        )

    cells = ["import os, random; random.seed(1); size = int; a, b, c, d, e = [], [], [], [], []"]
    cells += [draw_cell() for _ in range(14)] + ["a, b, c, d, e, random.random()"]
    rounds = []
    for failing in sorted(chance.sample(range(4, 15), 3)):
        cells[failing] += "\n1 / 0"
        rounds.append({index: draw_cell() for index in (chance.randrange(1, failing), failing)})
    flags = [f"--checkpoints={'off' if seed % 2 else 'auto'}"]
    run = folder.write(*cells).run(folder.script(*rounds), *flags)
    assert_equals_clean_run(run, base)
    assert [repair.get("restart") for repair in run.repairs] == [None] * 3


@pytest.mark.parametrize(
    ("files", "found"), [("scratch", "'.'"), ("guarded", "'.'"), ("rw", "'..'")]
)
def test_an_append_is_taken_back_or_announced(folder, files, found):
    append = "with open('f.txt', 'a') as f: f.write('.')\n"
    folder.write(append + "1 / 0")
    run = folder.run(folder.script({0: append + "open('f.txt').read()"}), f"--files={files}")
    stays = files == "rw"
    assert (run.shown, run.repairs[0]["files_stay"]) == ([found], [0] * stays)
    assert ("is not taken back" in run.stderr) == stays


def test_restart_runs_every_cell_again(folder):
    folder.write("with open('f.txt', 'a') as f: f.write('.')", "1 / 0")
    run = folder.run(folder.script({1: "1"}), "--restart")
    assert (run.status, (folder.path / "f.txt").read_text()) == (0, ".")
    assert (run.repairs[0]["restart"], run.repairs[0]["files_stay"]) == ("--restart is given", [])


def test_each_cell_has_its_attempts(folder):
    folder.write("a", "b", "1")
    run = folder.run(folder.script({0: "0"}, {1: "c"}, {1: "d"}, {1: "1"}), "--attempts=2")
    assert [(each["cell"], each["attempt"]) for each in folder.requests] == [(0, 1), (1, 1), (1, 2)]
    assert (run.status, run.shown, run.cells[1].source) == (1, ["0", "NameError", ""], "d")
    assert "cell 1 still fails after 2 repairs" in run.stderr


def test_the_loop_in_the_manual_works(folder, base):
    loop = list_examples("agents.md")[-1]
    steps = ["items = [1]", "items.append(2); items[9]", "print(items)"]
    loop += f"solve({steps}, lambda code, context: f'items.append({{\"IndexError\" in context}})')"
    env = folder.env | {"JUPYTER_PATH": str(base / "share/jupyter")}
    assert not redoubt("install", "--prefix", base, "--python", sys.executable, env=env).returncode
    options = {"cwd": folder.path, "env": env, "text": True, "timeout": PATIENCE}
    assert subprocess.check_output([sys.executable, "-c", loop], **options) == "[1, True]\n"


BAD_COMMANDS = {
    "exit status 3": """echo '{"edits": [{"cell": 1, "source": "1"}]}'; exit 3""",
    "exit status 127": "./no-such-command",
    "killed by signal 15": "kill $$",
    "printed nothing": "true",
    "printed 'Sure!?' in place of JSON": "echo 'Sure!'",
    "more than 16 MiB": "yes",
    "no edits to offer": """echo '{"edits": []}'""",
    "cell 99, and the cells are 0 to 10": (
        """echo '{"edits": [{"cell": 0, "source": ""}, {"cell": 99}]}'"""
    ),
    "cell -1, and": """echo '{"edits": [{"cell": -1, "source": ""}]}'""",
    'no text as the "source"': """echo '{"edits": [{"cell": 1, "source": null}]}'""",
}


def assert_nothing_is_lost(run, *causes):
    assert [cell.source for cell in run.cells] == ["print('kept')"] + ["1 / 0"] * len(causes)
    assert run.shown == ["kept\n"] + ["ZeroDivisionError"] * len(causes)
    for cause, repair in zip(causes, run.repairs, strict=True):
        assert cause in repair["problem"]
        assert cause in run.stderr


def test_a_bad_command_gets_a_clear_error_and_loses_nothing(folder, base):
    (base / "commands").write_text("\n".join(BAD_COMMANDS.values()))
    folder.write("print('kept')", *["1 / 0"] * len(BAD_COMMANDS))
    each_in_turn = 'echo >>calls; eval "$(sed -n "$(wc -l <calls)p" commands)"'
    run = folder.run("--keep-going", "--repair", each_in_turn)
    assert run.status == 1
    assert_nothing_is_lost(run, *BAD_COMMANDS)


@pytest.mark.parametrize(("limit", "cause"), [("1s", "--repair-timeout"), ("0", "interrupted")])
def test_a_command_that_hangs_is_ended_with_its_children(folder, base, limit, cause):
    folder.write("print('kept')", "1 / 0")
    hang = "sleep 600 & echo $! >draft; mv draft child; wait"
    process = folder.start("--repair", hang, "--repair-timeout", limit)
    wait_until((base / "child").exists, "the command")
    assert "kept\\n" in folder.output.read_text()
    if limit == "0":
        process.send_signal(signal.SIGINT)
    run = folder.finish(process)
    assert run.status == (130 if limit == "0" else 1)
    assert_nothing_is_lost(run, cause)
    await_end([int((base / "child").read_text())])
