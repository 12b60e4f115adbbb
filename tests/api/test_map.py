"""Many snippets or notebooks, on this machine."""

import contextlib
import errno
import os
from pathlib import Path

import nbformat
import pytest
import zmq

import redoubt
from harness import SEGFAULT, descendants
from redoubt import request_runner


def test_each_snippet_has_a_session_of_its_own(policy, capsys):
    snippets = ["x = 1; x", "x", SEGFAULT, "print('last')"]
    results = redoubt.Session.map(iter(snippets), **policy)
    assert [result.error and result.error.name for result in results] == [
        None,
        "NameError",
        "InterpreterCrashed",
        None,
    ]
    assert (results[0].value, results[3].stdout) == ("1", "last\n")
    assert f"[{'#' * 30}] 4/4, 2 failed" in capsys.readouterr().err.split("\r")[-1]


def test_a_snippet_that_exits_with_success_is_ok(policy):
    results = redoubt.Session.map([f"import sys; sys.exit({n})" for n in (0, 3)], **policy)
    assert [(result.ok, result.stderr) for result in results] == [(True, ""), (False, "")]


def test_the_values_of_variables_are_on_no_command_line(policy):
    with redoubt.Session(**policy | {"env": {"TOKEN": "hunter2", "PATH": "/none"}}) as session:
        assert session.run("import os; os.environ['TOKEN']").value == "'hunter2'"
        lines = []
        for pid in descendants(os.getpid()):
            with contextlib.suppress(OSError):  # a fork may have ended
                lines.append(Path(f"/proc/{pid}/cmdline").read_bytes())
    assert any(b"kernel" in line for line in lines)
    assert not any(b"hunter2" in line for line in lines)


def test_snippets_may_come_from_a_session(policy):
    with redoubt.Session(**policy) as writer:
        snippets = (writer.run(f"{number} + 1").value for number in range(2))
        assert [result.value for result in redoubt.Session.map(snippets, **policy)] == ["1", "2"]


def test_a_lack_of_descriptors_is_named(policy, monkeypatch):
    def refuse(*arguments):
        raise zmq.ZMQError(errno.EMFILE)

    monkeypatch.setattr(request_runner, "Client", refuse)
    with pytest.raises(redoubt.StartError, match="cannot start a kernel: Too many open files"):
        redoubt.Session(**policy).run("1")


def test_a_start_that_fails_is_that_snippets_result(capsys):
    (result,) = redoubt.Session.map(["1"], python="/no/python", progress=False)
    assert result.error.name == "StartError"
    assert "/no/python" in result.error.message
    assert redoubt.Session.map([]) == []
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("snippets", "given", "kind"),
    [
        ("1 + 1", {}, TypeError),
        (["1", None], {}, TypeError),
        (["1"], {"parallel": 0}, ValueError),
        (["1"], {"session": "s"}, ValueError),
        (["1"], {"timeout": "soon"}, redoubt.StartError),
    ],
)
def test_bad_input_is_refused_before_anything_runs(snippets, given, kind, base):
    with pytest.raises(kind):
        redoubt.Session.map(snippets, **given)
    assert not (base / "state").exists()


def test_notebooks_run_in_their_own_folders(policy, folder):
    for name, code in [("good", "open('data.txt').read()"), ("bad", "1 / 0")]:
        (folder / name).mkdir()
        (folder / name / "data.txt").write_text(name)
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
        nbformat.write(notebook, folder / name / "-n.ipynb")
    (folder / "torn.ipynb").write_text("{")
    paths = ["good/-n.ipynb", folder / "bad/-n.ipynb", "torn.ipynb"]
    good, bad, torn = redoubt.Session.map_notebooks(paths, **policy)
    assert (good.ok, bad.ok, torn.ok, torn.notebook) == (True, False, False, None)
    good.save("out.ipynb")
    assert nbformat.read("out.ipynb", 4).cells[0].outputs[0].data["text/plain"] == "'good'"
    assert bad.notebook["cells"][0]["outputs"][0]["ename"] == "ZeroDivisionError"
    assert "ZeroDivisionError" in bad.log
    with pytest.raises(ValueError, match="was not run"):
        torn.save("out.ipynb")
    with pytest.raises(FileNotFoundError, match="absent"):
        redoubt.Session.map_notebooks(["absent.ipynb"])
