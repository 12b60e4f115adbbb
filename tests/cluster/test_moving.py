"""A node dies under a live session."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import redoubt
from harness import PATIENCE, wait_until

CELLS = [
    "import os, random, numpy as np\nnames = set('abcdefg'); order = list(names)",
    "token = os.urandom(8); noise = np.random.default_rng().random(1000)",
    "rows = [1, 2]; alias = rows; draw = random.random()",
    "class Point:\n    def __init__(self, x): self.x = x\npoint = Point(len(rows))",
    "alias.append(3); squares = (n * n for n in range(9)); next(squares)",
]
LOOK = "order, token, noise.sum(), rows, alias is rows, draw, point.x"


def test_it_goes_on_on_the_other_node_with_every_variable(rig):
    with redoubt.Session(cluster=rig.cluster) as session:
        assert all(session.run(code).ok for code in CELLS)
        before = session.run(LOOK)
        rig.kill(before.node)
        after = session.run(LOOK)
        assert (after.value, after.execution) == (before.value, before.execution + 1)
        assert [after.node] == list(rig.nodes)
        assert (after.state.lost, after.state.changed) == ([], [])
        assert session.run("next(squares)").value == "1"


def test_a_paused_session_resumes_on_the_other_node_with_its_files_and_forks(rig):
    look = "token, open('/tmp/a').read(), open('b.txt').read()"
    with redoubt.Session(cluster=rig.cluster) as session:
        session.run("import os; token = os.urandom(8)\n!echo 1 | tee /tmp/a > b.txt")
        before = session.run(look)
        with session.fork()[0] as fork:
            assert fork.run(look).value == before.value
        session.pause()
        rig.kill(before.node)
        after = session.run(look)
        assert (after.value, [after.node]) == (before.value, list(rig.nodes))


def test_tools_values_and_commands_reach_a_node_and_move_with_it(rig):
    calls = []
    tools = {"count": lambda: calls.append(1) or len(calls)}
    with redoubt.Session(cluster=rig.cluster, tools=tools, files="guarded") as session:
        session.set("data", b"x" * 9_000_000)
        session.files.write("a.py", "print(1)")
        assert session.shell("cat a.py; exit 3").exit_code == 3
        assert "+print(1)" in session.changes().diff()
        assert session.run("ones = (n for n in [count()])").ok
        rig.kill(session.node)
        assert session.get("data") == b"x" * 9_000_000
        assert session.run("next(ones), count()").value == "(1, 2)"
    once = redoubt.exec("print(1); exit(2)", cluster=rig.cluster)
    assert (once.stdout, once.exit_code, [once.node]) == ("1\n", 2, list(rig.nodes))


def test_it_goes_on_once_ray_has_given_up_a_node_that_fell_silent(rig):
    with redoubt.Session(cluster=rig.cluster) as session:
        before = session.run("import os; token = os.urandom(8); token")
        rig.cut_power(before.node)
        after = session.run("token")
        assert (after.value, [after.node]) == (before.value, list(rig.nodes))
        assert "has moved to another machine" in after.stderr


def test_the_running_cell_fails_and_is_not_sent_again(rig):
    code = "with open('runs', 'a') as file: file.write('x')\nwhile True: pass"
    session = redoubt.Session(cluster=rig.cluster, files="rw", timeout=3600)
    with ThreadPoolExecutor() as threads, session:
        session.run("kept = 1")
        running = threads.submit(session.run, code)
        wait_until(lambda: Path("runs").exists() and Path("runs").read_text(), "the cell to start")
        rig.kill(session.node)
        error = running.result(PATIENCE).error
        assert (error.name, "its node" in error.message) == ("KernelDied", True)
        assert session.run("kept").value == "1"
    assert Path("runs").read_text() == "x"


def test_a_session_keeps_its_name_if_it_moves_before_its_first_cell(rig):
    with redoubt.Session(cluster=rig.cluster, session="named") as session:
        rig.kill(session.node)
        assert session.run("kept = 41").ok
    with redoubt.Session(cluster=rig.cluster, session="named") as session:
        assert session.run("%redoubt restore\nkept").value == "41"


def test_a_map_does_not_wait_for_nodes_that_are_all_dead(rig):
    snippets = ["open('started', 'w').close()\nwhile True: pass", "1"]
    options = {"cluster": rig.cluster, "files": "rw", "timeout": 3600, "parallel": 1}
    with ThreadPoolExecutor() as threads:
        mapping = threads.submit(redoubt.Session.map, snippets, **options)
        wait_until(Path("started").exists, "a snippet to start")
        for address in sorted(rig.nodes, key=rig.list_hosts().count):  # the idle one first
            rig.kill(address)
        first, second = mapping.result(3 * PATIENCE)
    assert (first.error.name, second.error.name) == ("KernelDied", "StartError")


def test_without_shared_state_it_says_which_names_are_lost(rig):
    with redoubt.Session(cluster=redoubt.Cluster()) as session:
        rig.kill(session.run("a = 1; b = 2").node)
        result = session.run("a")
        assert (result.error.name, result.state.lost) == ("NameError", ["a", "b"])
