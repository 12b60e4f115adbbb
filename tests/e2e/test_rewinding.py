"""After a rewind, an execution is reused only if running it again would do the same."""

import pytest

from harness import doubts

SETUP = "import os, random, time; random.seed(0); base = [1]; x = 1"
# The edited cell before and after, the later cell, whether that is reused, and a probe.
CASES = {
    "unrelated": ("a = 1", "a = 2", "b = [x]", True, "b == [1] and a == 2"),
    "reads it": ("a = 1", "a = 2", "b = a", False, "b == 2"),
    "reads an equal value": ("a, c = 1, 1", "a, c = 1, 2", "b = a", True, "b == 1"),
    "imports it again": (
        "import json; a = 1",
        "import json; a = 2",
        "b = json.dumps(x)",
        True,
        "b == '1'",
    ),
    "through a function": (
        "a = 1\ndef f(): return a",
        "a = 2\ndef f(): return a",
        "b = f()",
        False,
        "b == 2",
    ),
    "is now mutated": ("a = 1", "base.append(2)", "b = len(base)", False, "b == 2"),
    "is no longer mutated": ("base.append(2)", "a = 1", "b = len(base)", False, "b == 1"),
    "has a new alias": ("a = 1", "a = base", "base.append(2)", False, "a == [1, 2]"),
    "mutates": ("a = 1", "a = 2", "base.append(2); b = base", True, "b is base and b == [1, 2]"),
    "deletes": ("a = 1", "a = 2", "del x", True, "'x' not in dir()"),
    "draws": ("a = 1", "a = random.random()", "b = random.random()", False, "a != b"),
    "draws not": ("a = 1", "a = random.random()", "b = x", True, "b == 1"),
    "the environment": ("a = 1", "os.environ['V'] = 'v'", "b = os.getenv('V')", False, "b == 'v'"),
    "its file": (
        "open('f', 'w').write('1')",
        "open('f', 'w').write('2')",
        "b = open('f').read()",
        False,
        "b == '2'",
    ),
    "the latest result": ("a = 1", "2", "b = _", False, "b == 2"),
    "may import it": ("a = 1", "open('m.py', 'w').close()", "b = x", False, "b == 1"),
    "another file": (
        "open('f', 'w').close()",
        "open('f', 'w').write('2')",
        "b = open('g', 'w').write('g')",
        True,
        "b == 1",
    ),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_later_cell_is_reused_only_if_the_edit_cannot_affect_it(kernel, case):
    before, after, later, reused, probe = case
    start = kernel.ok(SETUP).content["execution_count"]
    kernel.ok(before)
    kernel.ok(later)
    kernel.run("base.append('failed'); 1 / 0")
    assert kernel.ask("redoubt_rewind_request", execution=start + 1).status == "ok"
    kernel.ok(after)
    assert kernel.ask("redoubt_reuse_request", execution=start + 2).content["reused"] == reused
    if not reused:
        kernel.ok(later)
    result = kernel.run(f"'failed' not in base and {probe}")
    assert (result.value, doubts(result)) == ("True", {})
    kernel.ask("redoubt_rewind_request", execution=start)


def test_a_slow_cell_comes_back_from_its_saved_value_twice_over_and_after_a_crash(fresh):
    fresh.ok("a = 1")
    fresh.ok("import os; lottery = os.urandom(8)")
    expected = fresh.value("lottery")
    edited = 1
    for _ in range(2):
        fresh.ask("redoubt_rewind_request", execution=edited)
        edited = fresh.ok("a = 2").content["execution_count"]
        assert fresh.ask("redoubt_reuse_request", execution=2).content["reused"]
    fresh.crash()
    result = fresh.run("lottery")
    assert (result.value, result.details["restored"][-1]) == (expected, "saved")


def test_an_unknown_count_is_refused(kernel):
    assert kernel.ask("redoubt_rewind_request", execution=10**6).ename == "BadRequest"
    assert kernel.ask("redoubt_reuse_request", execution="1").ename == "BadRequest"
