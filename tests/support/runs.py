"""Writes notebooks, and runs them with `redoubt run`."""

import json
import os
import re
import subprocess
import sys

import nbformat

from harness import BLAS_FLAGS, PATIENCE, REDOUBT, assert_no_sanitizer_report, plain


def code(source, *tags):
    return nbformat.v4.new_code_cell(source, metadata={"tags": list(tags)} if tags else {})


def notebook_of(*cells):
    cells = [code(cell) if isinstance(cell, str) else cell for cell in cells]
    return nbformat.v4.new_notebook(cells=cells)


class Run:
    """The output has been checked against nbformat's schema."""

    def __init__(self, status, stderr, path):
        assert_no_sanitizer_report(stderr)
        self.status, self.stderr = status, stderr
        self.text = path.read_text() if path.exists() else None
        if self.text is None:
            return
        assert not list(nbformat.validator.iter_validate(json.loads(self.text)))
        self.notebook = nbformat.reads(self.text, as_version=4)
        self.cells = self.notebook.cells
        self.repairs = self.notebook.metadata.get("redoubt", {}).get("repairs", [])

    @property
    def shown(self):
        """The text of each cell's outputs."""
        return [
            "".join(
                output.get("text") or output.get("ename") or output.data["text/plain"]
                for output in cell.get("outputs", [])
            )
            for cell in self.cells
        ]

    @property
    def results(self):
        """All that two runs of one notebook have in common."""
        cells = [(c.source, c.get("execution_count"), c.get("outputs")) for c in self.cells]
        return json.loads(re.sub(r"ipykernel_\d+", "ipykernel", plain(json.dumps(cells))))


class Folder:
    def __init__(self, base):
        self.base, self.path = base, base / "work"
        self.path.mkdir(parents=True)
        self.input, self.output = self.path / "in.ipynb", base / "out.ipynb"
        self.env = os.environ | {"XDG_STATE_HOME": str(base / "state")}

    def write(self, *cells):
        nbformat.write(notebook_of(*cells), self.input)
        return self

    def start(self, *flags, **options):
        python = f"--python={sys.executable}"
        command = [REDOUBT, "run", self.input, "-o", self.output, python, *BLAS_FLAGS, *flags]
        self._before = self.input.read_bytes()
        options = {"stderr": subprocess.PIPE, "cwd": self.base, "env": self.env} | options
        return subprocess.Popen(command, text=True, **options)

    def finish(self, process):
        try:
            _, stderr = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
        assert self.input.read_bytes() == self._before
        return Run(process.returncode, stderr or "", self.output)

    def run(self, *flags):
        return self.finish(self.start(*flags))

    def script(self, *rounds):
        """The flag for a repair command that gives each of these edits, by index, in turn."""
        answers = (
            json.dumps({"edits": [{"cell": cell, "source": text} for cell, text in edits.items()]})
            for edits in rounds
        )
        (self.base / "answers").write_text("".join(answer + "\n" for answer in answers))
        return '--repair=cat >>requests; sed -n "$(wc -l <requests)p" answers'

    @property
    def requests(self):
        return [json.loads(line) for line in (self.base / "requests").read_text().splitlines()]
