"""VS Code's hidden requests, its restarts, and the notebooks that offers belong to."""

import json

import pytest

import vscode
from harness import SEGFAULT


def journal_size(kernel):
    return sum(path.stat().st_size for path in kernel.state.glob("folders/*/journals/*/journal"))


@pytest.fixture
def open_notebook(start, base):
    """Each kernel has a connection file of its own, and all share a folder and their state."""
    (base / "work").mkdir()

    def open_one(name, named=True):
        path = base / "work" / name
        path.touch()
        env = {"XDG_STATE_HOME": str(base / "state")}
        env |= {"JPY_SESSION_NAME": str(path)} if named else {}
        kernel = start(cwd=base / "work", env=env)
        return kernel if named else vscode.greet(kernel, path)

    return open_one


@pytest.mark.no_checkpoints
def test_completion_and_the_variables_view_restore_and_record_nothing(fresh):
    vscode.greet(fresh, fresh.folder / "a.ipynb")
    for code in ("price = [1]", "b = price + [2]", "c = 3"):
        fresh.ok(code)
    fresh.crash()
    assert {"price", "print"} <= set(vscode.complete(fresh, "pri"))
    size = journal_size(fresh)
    for _ in range(3):
        vscode.complete(fresh, "pri")
        assert vscode.ask_in_background(fresh, "names = %who_ls\nreturn names") == []
        viewed = vscode.run_hidden(fresh, vscode.VARIABLE_TYPES)
        assert (viewed.stderr, viewed.details["replayed"]) == ("", [])
        assert "price" not in json.loads(viewed.stdout)
    assert journal_size(fresh) == size
    result = fresh.ok("c")
    assert (result.value, result.details["replayed"]) == ("3", [3])


@pytest.mark.no_checkpoints
def test_hidden_code_that_uses_the_users_names_is_tracked(fresh):
    fresh.ok("items = [1]")
    fresh.crash()
    vscode.run_hidden(fresh, "items.append(2)\nnames = %who_ls")
    fresh.crash()
    assert fresh.value("items") == "[1, 2]"


def test_a_restart_keeps_the_offer_and_the_held_files(open_notebook):
    first = open_notebook("a b.ipynb", named=False)
    first.ok("import os; x = 41; token = os.urandom(4); open('m.py', 'w').write('y = 1')")
    token = first.value("token")
    first.await_saves()
    first.kill()
    other = open_notebook("other.ipynb", named=False)
    assert "restore" not in other.run("x").traceback
    again = open_notebook("a b.ipynb", named=False)
    assert "%redoubt restore" in again.run("x").traceback
    again.ok("%redoubt restore")
    assert again.value("import m; x + m.y") == "42"
    assert again.value("token") == token


@pytest.mark.parametrize("named", [True, False])
def test_the_offer_follows_a_renamed_notebook(open_notebook, named):
    first = open_notebook("Untitled.ipynb", named)
    first.ok("x = 41")
    first.stop()
    (first.folder / "Untitled.ipynb").rename(first.folder / "study.ipynb")
    assert open_notebook("Untitled.ipynb", named).run("%redoubt restore\nx").ename == "NameError"
    assert open_notebook("study.ipynb", named).value("%redoubt restore\nx") == "41"


def test_a_restart_after_a_rename_keeps_to_its_notebook(open_notebook):
    first = open_notebook("Untitled.ipynb")
    first.ok("x = 41")
    (first.folder / "Untitled.ipynb").rename(first.folder / "study.ipynb")
    (first.folder / "Untitled.ipynb").touch()
    first.manager.restart_kernel()
    first.wait_for_ready().ok("%redoubt restore")
    first.stop()
    assert open_notebook("Untitled.ipynb").run("%redoubt restore\nx").ename == "NameError"
    assert open_notebook("study.ipynb").value("%redoubt restore\nx") == "41"


def test_the_offer_stays_with_a_notebook_that_git_has_replaced(open_notebook):
    first = open_notebook("study.ipynb")
    first.ok("x = 41")
    first.stop()
    (first.folder / "new").touch()
    (first.folder / "new").replace(first.folder / "study.ipynb")
    assert open_notebook("study.ipynb").value("%redoubt restore\nx") == "41"


@pytest.mark.parametrize("checkpoints", ["auto", "off"])
def test_the_interactive_windows_cell_names_outlast_a_crash(start, checkpoints):
    kernel = start(f"--checkpoints={checkpoints}")
    vscode.greet(kernel, kernel.folder / "a.py", vscode.CELL_NAMING)
    kernel.ok("def f(): pass")
    name = kernel.value("f.__code__.co_filename")
    assert name.startswith("'<ipython-input-1-")
    assert "at line 2, `ctypes" in kernel.run(SEGFAULT).evalue
    assert kernel.value("(lambda: 0).__code__.co_filename").startswith("'<ipython-input-4-")
    assert kernel.value("f.__code__.co_filename") == name
