"""Cells that failed for want of a name, and names that a re-run has left behind."""

import xml.etree.ElementTree as ET

import pytest

CASCADE = {"a": "a = 1 / 0", "b": "b = a + 1; print('b ran')", "c": "c = b * 2"}


@pytest.fixture
def clean(kernel):
    kernel.ok("%reset -f")
    return kernel


def fail_cascade(kernel):
    return [kernel.cell(name, code).content["execution_count"] for name, code in CASCADE.items()]


@pytest.mark.parametrize("crash", [False, True])
def test_fixing_the_first_of_a_cascade_heals_the_two_between(fresh, crash):
    fail_cascade(fresh)
    fresh.cell("a", "a = 1")
    if crash:
        fresh.crash()
    result = fresh.cell("d", "c + 1")
    assert (result.value, result.details["healed"], result.stdout) == ("5", [2, 3], "b ran\n")
    assert "Re-running executions 2-3 first" in result.stderr
    assert result.content["execution_count"] == 5 + crash
    fresh.crash()
    result = fresh.cell("d", "c")
    assert (result.value, result.details["healed"], result.stdout) == ("4", [], "")


@pytest.mark.parametrize("depth", [40, 400])
def test_long_cell_ids_that_differ_only_at_the_end_are_different_cells(fresh, depth):
    """VS Code's ids start with the notebook's whole path."""
    notebook = f"vscode-notebook-cell:{'/folder' * depth}/book.ipynb"
    for name, code in [*CASCADE.items(), ("a", "a = 1")]:
        fresh.cell(f"{notebook}#{name}", code)
    result = fresh.cell(f"{notebook}#d", "c")
    assert (result.ename, result.details["healed"]) == (None, [2, 3])


def test_it_needs_no_cell_ids(fresh):
    for code in [*CASCADE.values(), "a = 1"]:
        fresh.run(code)
    assert fresh.run("c").details["healed"] == [2, 3]


@pytest.mark.parametrize(
    ("code", "deleted", "advice"),
    [
        ("1 / 0; x = later", [], "Fix it"),
        ("x = later", ["x"], "has been deleted"),
        ("log.append(1); x = later", [], "already changed something"),
        ("n += 1; x = later", [], "already changed something"),
        ("open('/tmp/a', 'a').close(); x = later", [], "already changed something"),
        ("x = later + never", [], None),
    ],
)
def test_other_failures_are_only_suggested(clean, code, deleted, advice):
    clean.ok("log = []; n = 0")
    count = clean.cell("x", code).content["execution_count"]
    clean.cell("later", "later = 1", deleted)
    result = clean.cell("use", "x")
    assert (result.ename, result.details["healed"]) == ("NameError", [])
    assert f"Execution {count} would have bound x, but failed." in result.stderr
    assert (advice or "failed this time with NameError") in result.stderr
    assert clean.value("len(log) + n <= 1") == "True"


def test_a_cell_is_healed_only_by_its_last_source(clean):
    clean.cell("y", "y = sooner")
    clean.cell("y", "z = 1")
    clean.ok("sooner = 1")
    result = clean.run("y")
    assert (result.ename, result.stderr) == ("NameError", "")


@pytest.mark.parametrize(("mode", "advice"), [("suggest", True), ("off", False)])
def test_the_other_modes_run_nothing(start, mode, advice):
    kernel = start(f"--heal={mode}")
    fail_cascade(kernel)
    kernel.cell("a", "a = 1")
    result = kernel.run("c")
    assert (result.ename, "would have bound c" in result.stderr) == ("NameError", advice)


def test_refresh_runs_exactly_the_cells_of_stale_names(fresh):
    cells = [
        "rate = 2",
        "cost = rate * 10; print('B')",
        "other = 1; print('C')",
        "total = cost + other; print('D')",
    ]
    for name, code in zip("ABCD", cells, strict=True):
        fresh.cell(name, code)
    assert fresh.cell("A", "rate = 2").details["stale"] == []
    result = fresh.cell("A", "rate = 3")
    assert result.details["stale"] == ["cost", "total"]
    assert "stale: cost, total" in result.stderr
    assert "re-runs executions 2, 4" in fresh.ok("%redoubt stale").stdout
    fresh.crash()
    result = fresh.run("%redoubt refresh\ntotal")
    assert (result.value, result.stdout, result.details["stale"]) == (
        "31",
        "B\nD\nStale: none\n",
        [],
    )


def test_the_magic_explains_the_session(fresh):
    fresh.cell("A", "a = 1")
    fresh.cell("B", "b = a  # <script>&\uffff\x1b")
    fresh.cell("C", "c = nothing")
    fresh.cell("D", "d = 1")
    fresh.cell("A", "a = 2", deleted=["D"])
    assert "Names: a, b, d\n" in fresh.ok("%redoubt status").stdout
    assert "[3] c = nothing  (failed;" in fresh.ok("%redoubt history").stdout
    why = fresh.ok("%redoubt why b").stdout.splitlines()
    assert [line[:9] for line in why] == ["b is stal", "[1] a = 1", "[2] b = a"]
    assert "Execution 3 would have bound c" in fresh.ok("%redoubt why c").stdout
    (picture,) = fresh.ok("%redoubt graph").of_type("display_data")
    tree = ET.fromstring(picture["data"]["image/svg+xml"])
    marks = [group.get("class") for group in tree.findall("{*}g")]
    assert marks[:5] == ["replaced", "stale", "failed", "deleted", "ok"]
    assert "<script>&" in "".join(tree.itertext())
    assert len(tree.findall("{*}path")) == 1
    for words in ("fly", "why", "restore nothing"):
        assert "UsageError" in fresh.run(f"%redoubt {words}").stderr


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["v = [1]", "v.append(k)"], "[1, 2]"),
        (["v = 100", "v = v - k"], "98"),
        (["import numpy as np; big = np.zeros(10**7)", "big[:] = k", "v = float(big[0])"], "2.0"),
    ],
)
def test_refresh_rebuilds_what_a_stale_cell_has_changed_in_place(clean, cells, expected):
    for number, code in enumerate(["k = 1", *cells]):
        clean.cell(f"{expected}-{number}", code)
    assert "v" in clean.cell(f"{expected}-0", "k = 2").details["stale"]
    for _ in range(2):
        result = clean.run("%redoubt refresh\nv")
        assert (result.value, result.details["stale"]) == (expected, [])


@pytest.mark.parametrize("change", ["k[0] *= 100", "k = [k[0] * 100]", "k.insert(0, 100)"])
def test_healing_takes_the_cells_that_would_have_changed_a_name(clean, change):
    codes = ["k = [first]", change, "aside = len(k)", "top = k[0]"]
    counts = [clean.run(code).content["execution_count"] for code in codes]
    clean.ok("first = 1")
    result = clean.run("top")
    assert (result.value, result.details["healed"]) == ("100", [*counts[:2], counts[3]])


def test_healing_finishes_a_cell_whose_half_made_name_is_read(fresh):
    fresh.run("doubled = []\nfor x in xs: doubled.append(2*x)")
    fresh.run("total = sum(doubled) + fee")
    fresh.ok("xs = [10, 20]; fee = 1")
    result = fresh.run("total")
    assert (result.value, result.details["healed"]) == ("61", [1, 2])


@pytest.mark.parametrize("checkpoints", ["auto", "off"])
@pytest.mark.parametrize(
    "write",
    [
        "open('out.txt', 'w').write('old')",
        "out.write('old'); out.flush()",
        "os.system('echo old > out.txt')",
    ],
)
def test_a_cell_that_would_write_a_file_is_only_suggested(start, checkpoints, write):
    kernel = start(f"--checkpoints={checkpoints}")
    kernel.ok("import os; out = open('out.txt', 'a')")
    kernel.run(f"y = x + 1\n{write}")
    kernel.ok("open('out.txt', 'w').write('new')")
    kernel.ok("x = 1")
    result = kernel.run("y")
    assert (result.ename, result.details["healed"]) == ("NameError", [])
    assert "Execution 2 would have bound y, but failed. It is not re-run" in result.stderr
    assert kernel.value("open('out.txt').read(), x") == "('new', 1)"
    kernel.ok("open('later.txt', 'w').write('real')")
    assert [(kernel.folder / name).read_text() for name in ("out.txt", "later.txt")] == [
        "new",
        "real",
    ]


@pytest.mark.parametrize(
    ("cells", "probe", "expected"),
    [
        (["k = 2", "y = x * k", "k = 100"], "k", "100"),
        (["y = x; z = 0", "z = 99"], "z", "99"),
        (
            ["import random; random.seed(1)", "y = x + random.random()", "a = random.random()"],
            "random.random()",
            "0.8474337369372327",
        ),
        (
            ["import os; os.environ['M'] = 'a'", "y = x * os.getenv('M')", "os.environ['M'] = 'b'"],
            "os.environ['M']",
            "'b'",
        ),
        (
            ["import decimal as d", "y = x / d.Decimal(3)", "d.getcontext().prec = 3"],
            "d.getcontext().prec",
            "3",
        ),
        (
            ["open('c', 'w').write('a')", "y = x * open('c').read()", "open('c', 'w').write('b')"],
            "open('c').read()",
            "'b'",
        ),
    ],
)
def test_a_cell_that_would_give_another_result_than_in_order_is_suggested(
    fresh, cells, probe, expected
):
    for code in [*cells, "x = 1"]:
        fresh.run(code)
    result = fresh.run("y")
    assert (result.ename, "would have bound y" in result.stderr) == ("NameError", True)
    assert fresh.value(probe) == expected


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["rows = []\ndef add(v): rows.append(v)", "add(x)", "y = x + len(rows)"], "2"),
        (["left = [1, 2]", "a = x + left.pop()", "y = x + left.pop()"], "2"),
        (["left = iter([1, 2])", "a = x + sum(left)", "y = x + sum(left)"], None),
        (["rows = []", "fill()", "y = x + len(rows)"], "2"),
        (["import decimal as d", "d.getcontext().prec = x", "y = str(x / d.Decimal(3))"], "'0.3'"),
        (["import random", "random.seed(x)", "y = x * random.random()"], None),
        (
            [
                "open('c', 'w').write('a')",
                "x; open('c', 'w').write('b')",
                "x; y = open('c').read()",
            ],
            None,
        ),
        (["import math", "x; open('c', 'w').write('b')", "y = math.floor(x)"], "1"),
        (["open('c', 'w').write('a')", "x; open('d', 'w')", "x; y = open('c').read()"], "'a'"),
        (["rows = []", "rows.extend([never])", "y = x"], "1"),
    ],
)
def test_no_cell_is_healed_ahead_of_one_that_it_may_depend_on(fresh, cells, expected, has_ids):
    for number, code in enumerate([*cells, "x = 1\ndef fill(): rows.append(1)"]):
        fresh.cell(f"cell{number}" * has_ids, code)
    result = fresh.run("y")
    if expected:
        assert result.value == expected
    else:
        assert (result.ename, "Run them in order" in result.stderr) == ("NameError", True)


def run_edited(kernel, cells):
    for name, code in zip("ABCDE", ["x = 1", *cells], strict=False):
        kernel.cell(name, code)
    kernel.cell("A", "x = 5")
    return kernel.cell("R", "%redoubt refresh")


def test_refresh_covers_cells_that_only_show_or_write(fresh):
    result = run_edited(fresh, ["y = x * 2", "print(y)", "open('y.txt', 'w').write(str(y))"])
    assert (result.stdout, (fresh.folder / "y.txt").read_text()) == ("10\nStale: none\n", "10")


@pytest.mark.parametrize(("later", "expected"), [("z = 99", "(10, 99)"), ("del z", "(10, None)")])
def test_refresh_leaves_a_newer_binding(fresh, later, expected):
    run_edited(fresh, ["y = x * 2; z = 0", later])
    for _ in range(2):
        assert fresh.value("y, globals().get('z')") == expected
        fresh.crash()


def test_refresh_only_suggests_a_cell_whose_input_a_later_one_has_changed(fresh):
    result = run_edited(fresh, ["k = 2", "y = x * k", "k = 100"])
    assert ("Not re-running execution 3" in result.stderr, result.details["stale"]) == (True, ["y"])
    assert fresh.value("y") == "2"


@pytest.mark.parametrize(
    "cells",
    [
        ["import os; os.environ['M'] = 'a'", "y = x * os.environ['M']", "os.environ['M'] = 'b'"],
        ["open('c', 'w').write('a')", "y = x * open('c').read()", "open('c', 'w').write('b')"],
        ["import random; random.seed(0)", "y = x * random.random()"],
    ],
)
def test_refresh_only_suggests_a_cell_whose_surroundings_have_changed(fresh, cells):
    result = run_edited(fresh, cells)
    assert ("Not re-running execution 3" in result.stderr, result.details["stale"]) == (True, ["y"])


def test_refresh_repeats_a_whole_sequence_of_draws(fresh):
    run_edited(fresh, ["import random", "random.seed(x)\ny = x", "z = y * random.random()"])
    assert fresh.value("z == 5 * random.Random(5).random()") == "True"


def test_refresh_repeats_the_draws_after_a_stale_cell_that_seeds(fresh):
    draws = "random.seed(0); y = random.sample(range(9), x)", "z = random.random()"
    run_edited(fresh, ["import random", *draws])
    assert fresh.value("old = z; " + "; ".join(draws) + "; old == z") == "True"


def test_refresh_follows_a_value_through_a_file(fresh):
    result = run_edited(
        fresh, ["open('c', 'w').write(str(x))", "y = open('c').read()", "z = y * 2"]
    )
    assert (fresh.value("z"), result.details["stale"]) == ("'55'", [])


@pytest.mark.parametrize(
    ("write", "read"),
    [
        ("own.table['x'] = x", "own.table['x']"),
        ("os.environ['X'] = str(x)", "int(os.environ['X'])"),
        ("open(f'{x}.out', 'w').close()", "int(max(glob.glob('*.out'))[0])"),
        ("with open('log', 'a') as log: log.write(str(x))", "int(open('log').read()[-1])"),
        ("random.seed(x)", "5 * (random.random() == random.Random(5).random())"),
    ],
)
def test_refresh_follows_a_value_that_no_name_carries(fresh, write, read):
    (fresh.folder / "own.py").write_text("table = {}")
    result = run_edited(fresh, ["import glob, os, random, own", write, f"y = {read}"])
    assert (fresh.value("y"), result.details["stale"]) == ("5", [])


def test_a_listing_of_another_folder_is_not_stale(fresh):
    (fresh.folder / "data").mkdir()
    cells = ["import os", "open('out', 'w').write(str(x))", "y = os.listdir('data')"]
    assert "Re-running execution 3 to" in run_edited(fresh, cells).stderr


def test_a_refresh_that_was_interrupted_can_be_given_again(fresh):
    fresh.cell("a", "m = 1")
    fresh.cell(
        "b", "import os, time\nwhile os.path.exists('wait'): print('go'); time.sleep(9)\nn = m + 1"
    )
    fresh.cell("a", "m = 2")
    (fresh.folder / "wait").touch()
    request = fresh.submit("%redoubt refresh")
    fresh.await_text(request, "go")
    fresh.interrupt()
    assert fresh.collect(request).ename == "KeyboardInterrupt"
    (fresh.folder / "wait").unlink()
    assert fresh.value("%redoubt refresh\nn") == "3"
