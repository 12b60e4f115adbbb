"""`redoubt run`: outputs, parameters, and how a run ends."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import sys

import nbformat
import pytest
from compare_notebooks import cell_lines
from notebook_runner import run_notebook, write_kernelspec

from folders import mode_of
from harness import REDOUBT, await_end, descendants, wait_until
from runs import Folder, code, notebook_of


@pytest.fixture
def folder(base):
    return Folder(base)


def test_outputs_are_those_of_nbclient(folder, base):
    cells = [
        "import sys; from IPython.display import *\n"
        "print('a\\r', 'é'); print('b', file=sys.stderr)",
        nbformat.v4.new_markdown_cell("text"),
        "display(HTML('<b>\\n</b>'), JSON({'big': 10**30}), metadata={'m': 1}); 6 * 7",
        " \n",
        "print('gone'); clear_output(); print('kept'); clear_output(wait=True)",
        "print('gone'); clear_output(wait=True); display(1)",
        "handle = display('first', display_id=True); display(1, display_id='other');",
        "handle.update('second'); display(2, display_id='other');",
        code("1 / 0", "raises-exception"),
        code("print('skipped')", "skip-execution"),
        "!echo child\n_",
    ]
    run = folder.write(*cells).run()
    expected = notebook_of(*cells)
    write_kernelspec(base / "spec", [REDOUBT, "kernel", f"--python={sys.executable}"])
    run_notebook(expected, base / "spec", folder.path, folder.env)
    assert (run.status, run.stderr) == (0, "")
    assert run.notebook.metadata.language_info == expected.metadata.language_info
    ours, theirs = (
        [(cell.execution_count, cell_lines(cell)) for cell in each if cell.cell_type == "code"]
        for each in (run.cells, expected.cells)
    )
    assert ours == theirs


def test_a_bundle_that_nbformat_forbids_is_saved_as_text(folder):
    run = folder.write("display({'text/plain': {'a': 1}, 'image/png': None}, raw=True)").run()
    assert json.loads(run.shown[0]) == {"a": 1}


@pytest.mark.parametrize(("status", "expected"), [("0", 0), ("", 0), ("3", 1), ("'why'", 1)])
def test_an_exit_ends_the_run_with_its_success(folder, status, expected):
    run = folder.write(f"import sys; sys.exit({status})", "print(2)").run()
    assert (run.status, run.shown) == (expected, ["SystemExit", ""])


def test_the_traces_of_a_papermill_run_go(folder):
    banner = nbformat.v4.new_markdown_cell("red", metadata={"tags": ["papermill-error-cell-tag"]})
    cell = code("print(year)")
    cell.metadata.papermill = {"exception": True}
    notebook = notebook_of(banner, code("year = 2020", "injected-parameters"), cell)
    notebook.metadata.papermill = {"parameters": {"year": 2020}, "exception": True}
    nbformat.write(notebook, folder.input)
    run = folder.run("-p", "year", "2024")
    assert run.shown == ["", "2024\n"]
    assert "papermill" not in run.text


def test_a_failure_stops_the_run_and_leaves_no_old_output(folder):
    later = code("print('later')")
    later.update(execution_count=9, outputs=[nbformat.v4.new_output("stream", text="old")])
    run = folder.write("print('one')", "input()", later).run()
    assert (run.status, run.shown) == (1, ["one\n", "StdinNotImplementedError", ""])
    assert [cell.execution_count for cell in run.cells] == [1, 2, None]
    assert "cell 1 failed: StdinNotImplementedError" in run.stderr
    assert "\x1b" not in run.stderr


def test_keep_going_outlasts_a_crash_and_a_time_limit(folder):
    folder.write("x = 1", "import os; os.abort()", "while True: pass", "x")
    run = folder.run("--keep-going", "--timeout=1s")
    assert run.status == 1
    assert [cell.outputs[-1].get("ename") for cell in run.cells[1:3]] == [
        "InterpreterCrashed",
        "TimeLimitExceeded",
    ]
    assert run.cells[3].outputs[-1].data["text/plain"] == "1"


def test_a_cell_that_ends_the_kernel_fails_the_run(folder):
    run = folder.write("print(1)", "exit()", "print(3)").run()
    assert (run.status, run.shown[0]) == (1, "1\n")
    assert "3" not in run.shown[2]
    assert "redoubt: cell " in run.stderr


def test_it_runs_in_the_notebooks_folder_with_flags_from_the_current_one(folder, base):
    (folder.path / "beside.txt").write_text("beside")
    (base / "extra.txt").write_text("extra")
    folder.write(
        "print(open('beside.txt').read(), open('/extra').read())",
        "open('beside.txt', 'w').close(); open('new.txt', 'w').close()",
    )
    run = folder.run("--mount=extra.txt:/extra")
    assert (run.status, run.shown[0]) == (0, "beside extra\n")
    assert (folder.path / "new.txt").exists()
    assert (folder.path / "beside.txt").read_text() == "beside"
    assert "held back, such as to beside.txt" in run.stderr


def test_parameters_are_typed_as_by_papermill_and_stay_data(folder):
    texts = [
        "",
        "'\"\\",
        "a\nimport os",
        "é\U0001f600\u2028%x\x85!y",
        "1+1",
        "true",
        "0x1",
        "--help",
    ]
    typed = {"007": 7, "-0": 0, " +1_000 ": 1000, "-1.5e3": -1500.0, ".5": 0.5, "True": True}
    typed |= {"None": None, "-Inf": float("-inf"), "9" * 30: int("9" * 30)}
    values = {text: text for text in texts} | typed
    flags = [word for i, text in enumerate(values) for word in ("-p", f"v{i}", text)]
    names = ", ".join(f"v{i}" for i in range(len(values)))
    folder.write("0", code("v0 = zip_code = 1", "parameters"), f"print([{names}, zip_code])")
    run = folder.run(*flags, "-r", "zip_code", "007")
    assert run.shown[3] == f"{[*values.values(), '007']}\n"
    assert run.cells[2].metadata.tags == ["injected-parameters"]
    folder.write(*run.cells[:3], "v0")
    again = folder.run("-p", "v0", "2")
    assert (again.cells[2].source, again.shown[3]) == ("# Parameters\nv0 = 2\n", "2")


def test_without_a_cell_of_defaults_parameters_come_first(folder):
    run = folder.write("x").run("-p", "x", "1")
    assert run.shown == ["", "1"]
    assert "no cell has the tag 'parameters'" in run.stderr


@pytest.mark.parametrize(
    ("number", "cell"),
    [
        (signal.SIGINT, "import time; time.sleep(600)"),
        (signal.SIGTERM, "sum(range(10**14))"),
    ],
    ids=["Ctrl-C", "SIGTERM in a deaf cell"],
)
def test_a_signal_saves_what_has_run_and_leaves_no_process(folder, number, cell):
    marked = f"print('begun', flush=True); open('begun', 'w'); {cell}"
    process = folder.write("1", marked, "3").start("--files=rw")
    wait_until((folder.path / "begun").exists, "the cell")
    children = descendants(process.pid)
    process.send_signal(number)
    run = folder.finish(process)
    assert (run.status, run.shown[0], run.shown[2]) == (128 + number, "1", "")
    assert run.shown[1].startswith("begun\n")
    assert f"cell 1 did not end: interrupted by {number.name}" in run.stderr
    await_end(children)


def test_a_named_session_that_was_killed_starts_empty(folder):
    folder.write("x = 1", "open('begun', 'w'); import time; time.sleep(600)")
    process = folder.start("--files=rw", "--session=s")
    wait_until((folder.path / "begun").exists, "the cell")
    children = descendants(process.pid)
    os.kill(children[0], signal.SIGKILL)
    assert "the kernel has ended" in folder.finish(process).stderr
    await_end(children)
    assert folder.write("'x' in dir()").run("--session=s").shown == ["False"]


def test_a_terminal_gets_a_progress_bar_that_is_erased(folder):
    ours, theirs = pty.openpty()
    folder.write("1", "", "2")
    run = folder.finish(folder.start(stderr=theirs, env=folder.env | {"TERM": "xterm"}))
    os.close(theirs)
    drawn = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(4096):
            drawn += chunk
    assert run.status == 0
    assert all(b"%d/2 cells" % done in drawn for done in range(3))
    assert drawn.endswith(b"\r\x1b[K")


def test_the_output_replaces_a_links_target_at_a_stroke_and_keeps_its_mode(folder, base):
    target = base / "target.ipynb"
    target.write_text("old")
    target.chmod(0o640)
    folder.output.symlink_to(target)
    with target.open() as reader:
        assert folder.write("1").run().shown == ["1"]
        assert reader.read() == "old"
    assert folder.output.is_symlink()
    assert mode_of(target) == 0o640
    assert not list(base.glob(".*"))


def test_the_output_can_be_stdout(folder):
    process = folder.write("print(1)").start("-o", "-", stdout=subprocess.PIPE)
    assert json.load(process.stdout)["cells"][0]["outputs"][0]["text"] == ["1\n"]
    assert process.wait() == 0


def test_a_kernel_that_cannot_start_says_why_and_writes_nothing(folder):
    run = folder.write("1").run("--python=missing/python")
    assert (run.status, run.text) == (1, None)
    assert "missing/python" in run.stderr
