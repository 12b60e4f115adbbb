"""The magics that ipykernel adds to IPython's, for clients that have no terminal."""

import os
import re
import shlex
import subprocess
import sys
from typing import Any

from IPython.core import page
from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_magic, magics_class
from IPython.display import SVG, Javascript, clear_output, display
from IPython.utils.openpy import read_py_file

from redoubt_protocol import Call

from ..analysis import continuation
from ..output import streams
from ..protocol import calls, channel
from ..protocol.encoding import Json, encode_json, encode_text
from ..runtime.background import is_beside_cell

_MAX_LINE_SIZE = 16 << 10
_HELP = [
    ("status", "", "which variables are alive, waiting, lost or stale"),
    ("history", "", "what each execution has read and written"),
    ("why", "NAME", "where a variable comes from, or why it is lost"),
    ("graph", "", "draw which executions depend on which"),
    ("stale", "", "the variables that are out of date"),
    ("refresh", "", "run their cells again"),
    ("restore", "[--rerun] [NAME...]", "bring variables back, also after a restart"),
    ("undo", "[N]", "take back the last cell, or all from execution N"),
    ("redo", "", "reverse the last undo"),
    ("snapshot", "[--delete] [NAME]", "keep the present state"),
    ("snapshots", "", "list those"),
    ("rollback", "NAME", "return to one"),
    ("changes", "[diff | apply | discard] [PATH...]", "review the changes to files that are held"),
    ("context", "[--json] [--budget N] [--cell ID]", "what an assistant should know"),
]


def list_words(line: str) -> list[str]:
    """Those that can end a line that starts with `%redoubt `."""
    *before, last = re.split(r" +", line.strip() + " " * line.endswith(" "))[1:]
    usages = {word: usage for word, usage, _ in _HELP}
    words = re.findall(r"[a-z-]{2,}", usages.get(before[0], "")) if before else usages
    return [word for word in words if word.startswith(last) and word not in before]


def show(result: Json) -> None:
    """The kernel's answer to a `%redoubt`."""
    if "error" in result:
        raise UsageError(result["error"].rstrip())
    if "svg" in result:
        display(SVG(result["svg"]))
    else:
        print(result.get("text") or "", end="")


def _check_size(line: bytes) -> None:
    if len(line) > _MAX_LINE_SIZE:
        raise UsageError(f"that line is longer than {_MAX_LINE_SIZE} bytes")


def _review(line: str) -> None:
    """The kernel shows the result, and asks the user itself."""
    try:
        action, *paths = shlex.split(line)[1:] or ["list"]
    except ValueError as error:
        raise UsageError(f"`%redoubt changes`: {error}") from None
    parts = [encode_text(word) for word in (action, *map(os.path.abspath, paths))]
    _check_size(channel.join_parts(parts))
    streams.flush()
    show(calls.call(Call.REVIEW, 0, *parts))


@magics_class
class KernelMagics(Magics):
    shell: Any

    @line_magic
    def redoubt(self, line: str) -> None:
        """Show or mend the session's state. `%redoubt` alone lists its words."""
        if (words := line.split()) in ([], ["help"], ["--help"]):
            print(*(f"%redoubt {' '.join(row[:2]):<42}{row[2]}" for row in _HELP), sep="\n")
            return
        _check_size(text := encode_text(" ".join(words)))
        if is_beside_cell() and words[0] in ("changes", *continuation.VERBS):
            raise UsageError(f"`%redoubt {words[0]}` cannot be used while another cell runs")
        if words[0] == "changes":
            _review(line)
            return
        if words[0] not in continuation.VERBS:
            values = self.shell.list_variables() if words[0] == "context" else {}
            show(calls.call(Call.QUERY, 0, text, encode_json(values)))
            return
        if words[0] == "restore" and "--rerun" in words:
            words = ["restore", "--rerun", *(word for word in words[1:] if word != "--rerun")]
        if words[1:] == ["--rerun"]:
            raise UsageError("`%redoubt restore --rerun` takes the names to accept")
        if words[0] in ("redo", "refresh") and words[1:]:
            raise UsageError(f"`%redoubt {words[0]}` takes no arguments")
        self.shell.progress.stop_for(
            words, continuation.find_line(sys._getframe(), self.shell.user_ns)
        )

    @line_magic
    def edit(self, line: str = "") -> None:
        """Ask the client to open a file, an object's source or past input in its editor."""
        from IPython.core.magics.code import CodeMagics, MacroToEdit

        options, target = self.parse_options(line, "prn:")
        try:
            path, number, _ = CodeMagics._find_edit_target(self.shell, target, options, ["", ""])
        except MacroToEdit:
            raise UsageError("a macro cannot be edited from a notebook") from None
        if path:
            self.shell.payload_manager.write_payload(
                {"source": "edit_magic", "filename": os.path.abspath(path), "line_number": number}
            )

    @line_magic
    def clear(self, line: str) -> None:
        """Clear the cell's output."""
        clear_output()

    @line_magic
    def less(self, line: str) -> None:
        """Show a file in the pager."""
        if not line:
            raise UsageError("Missing filename.")
        if line.endswith(".py"):
            page.page(self.shell.pycolorize(read_py_file(line, skip_encoding_cookie=False)))
        else:
            with open(line) as file:
                page.page(file.read())

    @line_magic
    def more(self, line: str) -> None:
        """Show a file in the pager."""
        self.shell.run_line_magic("less", line)

    @line_magic
    def man(self, line: str) -> None:
        """Show a manual page in the pager."""
        page.page(subprocess.getoutput(f"man {line} | col -b"))

    @line_magic
    def autosave(self, line: str) -> None:
        """Set the classic notebook's autosave interval, in seconds; 0 turns it off."""
        if not line.strip().isdigit():
            raise UsageError(f"%autosave requires an integer, got {line!r}")
        seconds = int(line)
        script = Javascript(f"IPython.notebook.set_autosave_interval({seconds * 1000})")
        display(script, include=["application/javascript"])
        print(f"Autosaving every {seconds} seconds" if seconds else "Autosave disabled")

    @line_magic
    def connect_info(self, line: str) -> None:
        """Say how to connect another client."""
        print(
            "The connection file and its key are kept out of the sandbox. To connect another "
            "client, run `jupyter console --existing` outside it."
        )
