"""The examples in notebooks/ do what their text says, when run as JupyterLab runs them."""

import ast
import re
import socket

import nbformat
import pytest

from examples import Reader
from folders import contents
from harness import ROOT

NOTEBOOKS = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("notebooks/*.ipynb"))


def strings_in_tests():
    for path in ROOT.glob("tests/*/test_*.py"):
        for test in ast.parse(path.read_text()).body:
            if isinstance(test, ast.FunctionDef) and test.name.startswith("test_"):
                yield from (node.value for node in ast.walk(test) if isinstance(node, ast.Constant))


def test_each_notebook_has_a_test_that_runs_it():
    """Such a test names it by its path from the root."""
    assert NOTEBOOKS
    assert set(NOTEBOOKS) - set(strings_in_tests()) == set()


@pytest.mark.parametrize("path", NOTEBOOKS)
def test_a_notebook_is_valid_for_its_kernel_and_has_no_outputs(path):
    notebook = nbformat.read(ROOT / path, as_version=4)
    nbformat.validate(notebook)
    uses_api = any("import redoubt" in cell.source for cell in notebook.cells)
    assert notebook.metadata.kernelspec.name == ("python3" if uses_api else "redoubt")
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_a_mistake_is_undone_and_a_generator_outlasts_a_crash(fresh):
    results = Reader(fresh, "notebooks/undo.ipynb").run()
    assert results["mistake"].value == "{}"
    assert results["scores-again"].value == "{'Ada': 91, 'Ben': 78, 'Cleo': 85}"

    first, _ = ast.literal_eval(results["tickets"].value)
    assert results["crash"].ename == "InterpreterCrashed"
    assert results["next-ticket"].value == repr(first.removesuffix("-1") + "-3")
    assert results["next-ticket"].details["restored"] == ["checkpoint"]

    assert re.findall(r"^\[(\d+)\]", results["why"].stdout, re.M) == ["1", "2"]
    history = results["history"].stdout
    assert re.search(r"scores\.clear\(\).*\(undone;.*reads scores; writes scores", history)
    assert re.search(r"next\(tickets\).*\(fatal;", history)
    assert contents(fresh.folder) == {}


def test_an_early_cell_is_healed_and_stale_names_are_refreshed(fresh):
    reader = Reader(fresh, "notebooks/healing.ipynb")
    results = reader.run("total")
    assert results["net"].ename == "NameError"
    assert (results["healed"].value, results["healed"].details["healed"]) == ("100", [1])
    assert "Re-running execution 1" in results["healed"].stderr
    assert results["total"].value == "125.0"

    (edit,) = re.findall(r"`(rate = .*?)`", reader.text)
    assert "stale: tax, total" in fresh.cell("rate", edit).stderr
    reader.run()
    assert results["stale"].stdout.startswith("Stale: tax, total.")
    assert "Re-running executions 5-6 " in results["refresh"].stderr
    assert (results["refresh"].value, results["refresh"].details["stale"]) == ("150.0", [])
    assert contents(fresh.folder) == {}


def test_a_csv_is_published_other_changes_are_held_and_there_is_no_network(fresh):
    reader = Reader(fresh, "notebooks/files.ipynb")
    results = reader.run("publish")
    folder = ast.literal_eval(results["publish"].value)
    script, table = f"{folder}/hello.py", f"{folder}/squares.csv"
    published = {folder: None, table: "1,1\n2,4\n3,9\n"}
    assert contents(fresh.folder) == published

    reader.run("look")
    assert f"Held back from the real folder. New: {script}." in results["hold"].stderr
    assert results["look"].value == "['hello.py', 'squares.csv']"
    assert contents(fresh.folder) == published

    listing, diff, *_ = reader.type_commands()
    assert listing.split() == ["new", script]
    assert "+print('hello')" in diff
    reader.run()
    assert results["look-again"].value == "['hello.py', 'squares.csv']"
    assert contents(fresh.folder) == published | {script: "print('hello')\n"}

    assert (results["routes"].value, results["loopback"].stdout) == ("[]", "connected\n")
    with socket.create_server(("127.0.0.1", 0)) as outside:
        attempt = fresh.run(f"socket.create_connection({outside.getsockname()})")
    assert attempt.ename == "ConnectionRefusedError"


def test_the_notebooks_that_ask_for_a_step_by_hand_also_run_without_it(start):
    assert Reader(start(), "notebooks/healing.ipynb").run()["refresh"].value == "125.0"
    assert (
        Reader(start(), "notebooks/files.ipynb").run()["look-again"].value
        == "['hello.py', 'squares.csv']"
    )
