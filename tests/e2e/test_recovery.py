"""The interpreter dies, and the next cell finds its variables or is told which it does not."""

import re

import pytest

from harness import SEGFAULT, descendants, doubts, wait_until

# True only in a replay, which sees the file that the first run made.
SECOND_TIME = "import os\nagain = os.path.exists('mark'); open('mark', 'w').close()\n"

pytestmark = pytest.mark.no_checkpoints


@pytest.fixture
def fresh(start):
    """Without saved values, which would spare it most of the replays that are tried here."""
    return start("--save=off")


def test_state_comes_back_whole_and_without_old_output(fresh):
    fresh.ok("import numpy as np, pandas as pd\na = [1]; b = a; print('old'); display('old'); 10")
    fresh.run("b.append(2); partial = True; 1 / 0")
    fresh.ok("hidden = 5", silent=True)
    fresh.ok(
        "import dataclasses\n@dataclasses.dataclass\nclass Point:\n    x: int\n"
        "point = Point(1); twice = lambda n: 2 * n; words = list({'a', 'b', 'c', 'd', 'e'})\n"
        "grid = np.eye(3); frame = pd.DataFrame({'n': [1, 2]}); gone = 1"
    )
    fresh.ok("import asyncio; awaited = await asyncio.sleep(0, 7); del gone")
    fresh.run("a.append('fatal'); fatal = 1\n" + SEGFAULT)
    result = fresh.run(
        "a, a is b, partial, hidden, twice(point.x), awaited, Out[1], "
        "{'gone', 'fatal'} & set(dir())"
    )
    assert result.value == "([1, 2], True, True, 5, 2, 7, 10, set())"
    assert result.content["execution_count"] == 6
    assert (result.details["restored"], result.details["replayed"]) == (["replay"], [1, 2, 3, 4])
    assert doubts(result) == {}
    assert re.search(r"\[redoubt\] Restored [\w, ]+ by re-running executions 1-4.\n", result.stderr)
    assert set(result.types) == {"status", "execute_input", "stream", "execute_result"}
    assert all(line.startswith("[redoubt]") for line in result.text.splitlines())
    later = fresh.run("In[7][:5]")
    assert (later.value, later.text, later.details["restored"]) == ("'In[7]'", "", [])


def test_what_comes_back_different_is_lost_until_the_user_accepts_it(fresh):
    fresh.ok("import os\nbox = []; alias = box; same = 1")
    fresh.ok("def draw(): alias.append(os.urandom(8))")
    fresh.ok("draw()")
    fresh.ok("stream = (n for n in os.urandom(3))")
    fresh.crash()
    result = fresh.run("box, stream")
    assert (result.ename, doubts(result)) == ("StateLost", {"lost": ["alias", "box", "stream"]})
    assert "execution 3 (`draw()`) drew random numbers" in result.evalue
    result = fresh.run(
        "%redoubt restore --rerun box stream\nbox is alias, len(box), len([*stream])"
    )
    assert result.value == "(True, 1, 3)"
    assert doubts(result) == {"changed": ["alias", "box"], "unverified": ["stream"]}
    assert "Came back different: alias, box. Could not be checked: stream." in result.stderr


def test_fingerprints_run_none_of_the_users_code(fresh):
    result = fresh.ok(
        "class Loud:\n"
        "    def __getattr__(self, name): print(name); raise AttributeError\n"
        "    def __reduce_ex__(self, protocol): print('reduce')\n"
        "class LoudList(list):\n"
        "    def __iter__(self): print('iter')\n"
        "loud, items, numbers = Loud(), [LoudList([1])], iter(range(3))"
    )
    assert result.text == ""
    assert fresh.value("list(numbers)") == "[0, 1, 2]"


def test_a_replay_leaves_every_file_as_it_was(start, base):
    (base / "doomed").write_text("")
    kernel = start("--save=off", cwd=base)
    kernel.ok("import os; paths = ['log', '/tmp/log', os.path.expanduser('~/log')]")
    kernel.ok(
        "for path in paths: print('once', file=open(path, 'a'), flush=True)\n"
        "status = os.system('echo once >> shell')"
    )
    kernel.ok("if seen := os.path.exists('later'): os.remove('doomed')")
    kernel.run("open('later', 'w').close()\n" + SEGFAULT)
    assert kernel.ok("dir()").details["replayed"] == [1, 2, 3]
    assert kernel.value("{open(path).read() for path in [*paths, 'shell']}") == "{'once\\n'}"
    assert kernel.value("os.path.exists('doomed')") == "True"


def test_open_files_and_the_current_folder_are_the_real_ones_afterwards(fresh):
    fresh.ok(
        "import os; os.makedirs('sub', exist_ok=True); os.chdir('sub'); f = open('f', 'w'); "
        "f.write('a'); f.flush()"
    )
    fresh.crash()
    fresh.ok("f.write('b'); f.close(); open('g', 'w').close()")
    assert (
        fresh.value(
            f"open('{fresh.folder}/sub/f').read(), sorted(os.listdir('{fresh.folder}/sub'))"
        )
        == "('ab', ['f', 'g'])"
    )


def test_input_is_replayed_but_a_password_is_not(fresh):
    for code in ("name = input()", "import getpass; secret = getpass.getpass()"):
        fresh.answer(code, "typed")
    fresh.crash()
    result = fresh.run("dir(); name")
    assert (result.value, doubts(result)) == ("'typed'", {"lost": ["secret"]})


def test_an_interrupted_cell_is_replayed_up_to_its_interrupted_statement(fresh):
    fresh.ok("before = 1")
    request = fresh.start("early = 2\nfor during in [1]:\n    print('go')\n    while True: pass")
    fresh.interrupt()
    fresh.collect(request)
    fresh.crash()
    result = fresh.run("before, early")
    assert (result.value, doubts(result)) == ("(1, 2)", {"lost": ["during"]})
    assert "Execution 2 ran only up to the statement that had been interrupted" in result.stderr


@pytest.mark.parametrize("trouble", ["os.abort()", "__import__('time').sleep(600)"])
@pytest.mark.slow
def test_a_cell_that_crashes_or_hangs_on_replay_is_left_out(start, trouble):
    kernel = start("--timeout=1s", "--save=off")
    kernel.ok("before = 1")
    kernel.ok(f"{SECOND_TIME}if again: {trouble}")
    kernel.ok("after = 2")
    kernel.crash()
    result = kernel.run("dir(); before, after")
    assert (result.value, result.details["replayed"]) == ("(1, 2)", [1, 3])
    assert doubts(result) == {"lost": ["again", "os"]}
    assert "Execution 2 was left out because it crashed or hung" in result.stderr


def test_a_slow_replay_is_announced_and_can_be_interrupted(fresh):
    fresh.ok("import time; time.sleep(2); kept = 1")
    fresh.crash()
    request = fresh.submit("ran = kept")
    fresh.await_text(request, "Restoring your variables")
    fresh.interrupt()
    assert "did not run" in fresh.collect(request).evalue
    assert fresh.value("kept, 'ran' in dir()") == "(1, False)"


def test_completion_restores_what_it_looks_into_and_the_notice_waits_for_a_visible_cell(
    fresh,
):
    fresh.ok("import os; lottery = bytes(8)")
    fresh.crash()
    assert fresh.ask("complete_request", code="lotte", cursor_pos=5).content["matches"] == [
        "lottery"
    ]
    assert fresh.ok("%redoubt status").stdout.count("Waiting to be restored: lottery, os") == 1
    (match,) = fresh.ask("complete_request", code="lottery.he", cursor_pos=10).content["matches"]
    assert match.endswith("hex")
    fresh.ok("1", silent=True)
    assert "Restored lottery" in fresh.ok("1").stderr


def test_a_second_death_keeps_the_doubts_that_nobody_has_seen(fresh):
    fresh.ok("import os; os.mkdir('made'); x = 1")
    fresh.crash()
    fresh.ask("inspect_request", code="x", cursor_pos=1)
    fresh.run(SEGFAULT, silent=True)
    assert doubts(fresh.ok("1")) == {"lost": ["x"]}


@pytest.mark.parametrize(
    "starter",
    [
        "async def fall(): await asyncio.sleep(0); os.abort()\nasyncio.create_task(fall());",
        "timer = threading.Timer(0.5, os.abort); timer.start()",
    ],
)
def test_a_cell_whose_background_work_crashes_the_replay_is_left_out(fresh, starter):
    fresh.ok("import asyncio, os, threading; kept = 1")
    fresh.run(starter)
    wait_until(lambda: not descendants(fresh.process.pid), "the crash")
    result = fresh.run("dir(); kept")
    assert result.value == "1"
    assert "Execution 2 was left out" in result.stderr


def test_a_cell_that_ends_otherwise_on_replay_is_named_with_what_it_changed(fresh):
    fresh.ok("import os; os.mkdir('out'); made = 1")
    fresh.run("before = 1; os.stat('/tmp/later')")
    fresh.ok("os.makedirs('/tmp/later', exist_ok=True)")
    fresh.crash()
    result = fresh.ok("dir()")
    assert "Execution 1 failed this time" in result.stderr
    assert "Execution 2 had failed, but ran to its end" in result.stderr
    assert doubts(result) == {"lost": ["made"]}


def test_short_background_work_ends_beneath_the_replay_overlay_and_the_rest_is_named(fresh):
    fresh.ok(
        "import os, subprocess, threading\n"
        "threading.Timer(0.3, os.system, ['echo thread >> /tmp/log']).start()\n"
        "subprocess.Popen('sleep 0.3; echo child >> /tmp/log', shell=True);"
    )
    fresh.ok("os.system('until [ $(wc -l < /tmp/log) -ge 2 ]; do sleep 0.05; done');")
    fresh.crash()
    result = fresh.run("os.system('sleep 0.6'); sorted(open('/tmp/log').read().split())")
    assert (result.value, "still run" in result.stderr) == ("['child', 'thread']", False)
    fresh.ok("child = subprocess.Popen(['sleep', '60'])")
    fresh.crash()
    assert "started again and still run" in fresh.run("child").stderr


def test_buffered_text_that_a_fatal_cell_flushes_is_appended_once(fresh):
    fresh.ok("log = open('/tmp/log', 'a'); log.write('once')")
    fresh.run("log.flush()\n" + SEGFAULT)
    assert fresh.value("log.close(); open('/tmp/log').read()") == "'once'"


def test_results_and_imports_that_come_back_different_are_lost(start, base):
    (base / "helper.py").write_text("def f(): return 1")
    fresh = start("--save=off", cwd=base)
    fresh.ok("import helper, os; from helper import f; os.urandom(8)")
    (fresh.folder / "helper.py").write_text("def f(): return 100")
    fresh.crash()
    for code in ("f", "_", "Out[1]", "helper", "import helper"):
        assert fresh.run(code).ename == "StateLost", code
    assert fresh.value("%redoubt restore --rerun helper f\nf(), helper.f()") == "(100, 100)"


@pytest.mark.parametrize("silent", [True, False])
def test_what_a_blank_cell_has_seen_is_not_forgotten(start, silent):
    kernel = start("--checkpoints=off")
    kernel.ok("", silent=silent)
    kernel.ok("import random")
    kernel.ok("draw = random.random()")
    expected = kernel.value("draw")
    kernel.crash()
    result = kernel.run("draw")
    assert (result.value, result.content["execution_count"]) == (expected, 5)
