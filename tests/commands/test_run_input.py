"""`redoubt run`: notebooks as people save them, and bad ones."""

import json
import os

import pytest

from harness import redoubt
from runs import Folder

MARKDOWN = """\
  {
   "attachments": {
    "a.png": {
     "image/png": "AAAA"
    }
   },
   "cell_type": "markdown",
   "id": "first",
   "metadata": {
    "numbers": [
     1.10,
     1e400,
     123456789012345678901234567890,
     NaN
    ]
   },
   "source": "\\u00e9 é \\ud83d \\u0000 \\/"
  }"""
OLD_OUTPUT = {
    "output_type": "display_data",
    "data": {"application/json": [float("nan"), float("-inf"), 10**400]},
    "metadata": {},
}


def text_of(*cells, minor=4, **members):
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": minor}
    return json.dumps(notebook | members, indent=1)


def cell_of(source, **members):
    cell = {"cell_type": "code", "execution_count": 1, "metadata": {}, "outputs": []}
    return cell | {"source": source} | members


GOOD = text_of(cell_of("1"), cell_of("2", outputs=[OLD_OUTPUT]))
BAD = {
    "it is empty": "",
    "nbformat 3": json.dumps({"nbformat": 3, "worksheets": []}),
    "nbformat 5": text_of(nbformat=5),
    "its language is R": text_of(metadata={"kernelspec": {"language": "R"}}),
    "its language is julia": text_of(metadata={"language_info": {"name": "julia"}}),
    "merge conflict marker in line 3": GOOD.replace("[\n", "[\n<<<<<<< HEAD\n=======\n", 1),
    "truncated": GOOD[:-30],
    "truncated: its JSON breaks off in line 4": GOOD[: GOOD.index("code")],
    "not valid JSON: line 2": GOOD.replace('"cells":', '"cells"'),
    "not valid JSON: line 1, column 26": '{"cells":[],"nbformat":4,}',
    "not valid JSON: line 1": "print('a script')\n",
    "UTF-16": GOOD.encode("utf-16"),
    "is not UTF-8": GOOD.replace('"2"', '"é"').encode("latin-1"),
    "Git LFS": "version https://git-lfs.github.com/spec/v1\n",
    "more follows its end": GOOD + "\0\0\0",
    "a line break cannot stand there": '{"cells": "a\nb", "nbformat": 4}',
    "it is a web page": "\n<!doctype html>",
    "a JSON list": "[]",
    "no notebook": '{"name": "package"}',
    "nested more than 900": '{"a":' + "[" * 1000 + "]" * 1000 + "}",
    'no list "cells"': text_of(cells={}),
    'cell 1: its "source"': text_of(cell_of(""), cell_of([1])),
    'cell 0: it has no "cell_type"': text_of(7),
}


@pytest.fixture
def folder(base):
    return Folder(base)


def test_what_is_not_run_is_written_as_it_was(folder):
    text = text_of("MARKDOWN", cell_of("1", id="second"), minor=5, metadata={"z": "N", "a": {}})
    folder.input.write_text(text.replace('  "MARKDOWN"', MARKDOWN).replace('"N"', "-0.50"))
    run = folder.run()
    assert MARKDOWN in run.text
    assert '"z": -0.50' in run.text
    assert (run.cells[1].id, run.shown[1], run.notebook.metadata.a) == ("second", "1", {})


def test_a_bom_crlf_lists_and_odd_numbers_in_old_outputs_run_alike(folder):
    cells = cell_of(["x = '''a\r\n", "b'''\r\n"], outputs=[OLD_OUTPUT]), cell_of("print(x)")
    folder.input.write_bytes(text_of(*cells).replace("\n", "\r\n").encode("utf-8-sig"))
    run = folder.run()
    assert (run.status, run.shown) == (0, ["", "a\nb\n"])
    assert '"id"' not in run.text


def test_what_the_format_demands_is_added(folder):
    bare = {"cell_type": "code", "source": ""}
    folder.input.write_text(text_of(bare, *[cell_of("1", id="cell-0-0")] * 2))
    ids = [cell["id"] for cell in json.loads(folder.run().text)["cells"]]
    assert (ids[1], len(set(ids))) == ("cell-0-0", 3)


def test_a_notebook_without_cells_ends_well(folder):
    run = folder.write().run()
    assert (run.status, run.cells) == (0, [])


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_notebook_is_refused_with_the_cause(folder, cause):
    text = BAD[cause]
    folder.input.write_bytes(text if isinstance(text, bytes) else text.encode())
    run = folder.run()
    assert (run.status, run.text) == (1, None)
    assert cause in run.stderr
    assert "in.ipynb" in run.stderr


@pytest.mark.parametrize("link", [None, os.symlink, os.link], ids=["itself", "symbolic", "hard"])
def test_the_input_is_refused_as_the_output(folder, link):
    folder.write("1")
    if link:
        link(folder.input, folder.output)
    run = folder.run() if link else folder.run("-o", "work/../work/in.ipynb")
    assert run.status == 1
    assert "is the notebook itself" in run.stderr


@pytest.mark.parametrize(
    "path", ["missing/out.ipynb", "work", "new/", "work/in.ipynb/x", "x" * 300]
)
def test_an_output_that_cannot_be_written_is_found_before_running(folder, path):
    run = folder.write("open('ran.txt', 'w').close()").run("-o", path)
    assert run.status == 1
    assert f"cannot write {path}" in run.stderr
    assert not (folder.path / "ran.txt").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give one notebook"),
        (["a.ipynb", "b.ipynb"], "the output after -o"),
        (["a.ipynb", "-p", "x"], "-p needs two words"),
        (["a.ipynb", "-p", "x = 1; y", "1"], "not a name"),
        (["a.ipynb", "-p", "class", "1"], "not a name"),
        (["a.ipynb", "-p", "x", "\udcff"], "not UTF-8"),
        (["a.ipynb", "--attempts=many"], "--attempts"),
        (["a.ipynb", "--repair="], "the command is empty"),
        (["a.ipynb", "--repair-timeout=soon"], "--repair-timeout"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    result = redoubt("run", *arguments)
    assert result.returncode == 2
    assert cause in result.stderr
