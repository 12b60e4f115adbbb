"""Runs the examples in notebooks/ as JupyterLab does."""

import os
import re
import subprocess
from pathlib import Path

import nbformat

from harness import PATIENCE, REDOUBT, ROOT, doubts


class Reader:
    """Goes through a notebook from the top, and keeps each cell's result by its id."""

    def __init__(self, kernel, path):
        self.kernel, self.results = kernel, {}
        cells = nbformat.read(ROOT / path, as_version=4).cells
        self.text = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        self._ahead = [cell for cell in cells if cell.cell_type == "code"]

    def run(self, last=None):
        """Up to the cell with that id, or to the end. Only the tagged cells fail."""
        while self._ahead and last not in self.results:
            cell = self._ahead.pop(0)
            result = self.results[cell.id] = self.kernel.cell(cell.id, cell.source)
            fails = "raises-exception" in cell.metadata.get("tags", ())
            assert result.status == ("error" if fails else "ok"), (cell.id, result.evalue)
            assert doubts(result) == {}, (cell.id, doubts(result))
        return self.results

    def type_commands(self):
        """Runs the text's block of commands in the kernel's folder. Returns what each printed."""
        (block,) = re.findall(r"```sh\n(.*?)```", self.text, re.DOTALL)
        env = os.environ | {
            "PATH": f"{Path(REDOUBT).parent}:{os.environ['PATH']}",
            "XDG_STATE_HOME": str(self.kernel.state.parent),
        }
        options = {"cwd": self.kernel.folder, "env": env, "text": True, "timeout": PATIENCE}
        return [subprocess.check_output(line, shell=True, **options) for line in block.splitlines()]
