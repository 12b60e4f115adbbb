"""`get_ipython().kernel`: the editing aids, and what libraries and VS Code call on ipykernel's."""

import importlib.util
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

from IPython.utils.tokenutil import token_at_cursor

from ..output import comms, parents
from ..output.prompts import Prompts
from ..output.publishing import publish
from ..protocol.encoding import Json
from . import magics
from .compiler import CELL_FOLDER

_LAST_WORD = re.compile(r"(?<![\w.])\w*$")
_MAX_WORD = 500
_HAS_DEBUGPY = bool(importlib.util.find_spec("debugpy"))


class Kernel:
    iopub_socket = None  # only ever handed back to send_response

    def __init__(self, shell: Any, prompts: Prompts) -> None:
        self.shell = shell
        self.comm_manager = comms.manager
        self.list_waiting: Callable[[], list[str]] = list
        self._prompts = prompts

    def info(self) -> Json:
        python_docs = "https://docs.python.org/{}.{}".format(*sys.version_info)
        return {
            "language_info": {
                "name": "python",
                "version": sys.version.split()[0],
                "mimetype": "text/x-python",
                "file_extension": ".py",
                "codemirror_mode": {"name": "ipython", "version": 3},
                "pygments_lexer": "ipython3",
                "nbconvert_exporter": "python",
            },
            # IPython's whole banner has a tip, which it draws from the cells' own `random`.
            "banner": self.shell.banner1
            + self.shell.banner2
            + "\nCells run in Redoubt's sandbox.\n",
            "debugger": _HAS_DEBUGPY,
            "threads": sys.platform != "emscripten",
            "cell_folder": CELL_FOLDER,
            "help_links": [
                {"text": "Python Reference", "url": python_docs},
                {"text": "IPython Reference", "url": "https://ipython.readthedocs.io/en/stable/"},
            ],
        }

    def get_parent(self, channel: str | None = None) -> Json:
        return parents.current()

    @property
    def _parent_header(self) -> Json:
        return parents.current()

    @property
    def _parent_ident(self) -> dict[str, list[bytes]]:
        """Routing is the kernel's, so this too is only ever handed back."""
        return {"shell": [], "control": []}

    def set_parent(self, ident: object, parent: Json, channel: str = "shell") -> None:
        parents.pin(parent)

    def send_response(
        self, stream: object, msg_type: str, content: Json | None = None, **options: Any
    ) -> None:
        publish(msg_type, content or {}, options.get("metadata"), options.get("buffers"))

    def raw_input(self, prompt: object = "") -> str:
        return self._prompts.ask(prompt, password=False)

    def getpass(self, prompt: object = "", stream: object = None) -> str:
        return self._prompts.ask(prompt, password=True)

    def do_shutdown(self, restart: bool = False) -> Json:
        """The kernel ends after the cell. Jupyter starts it again, as it does ipykernel."""
        self.shell.keepkernel_on_exit = False
        self.shell.ask_exit()
        self.shell.payload_manager.clear_payload()
        return {"status": "ok", "restart": restart}

    def _complete_waiting(self, before: str, found: list[Json]) -> list[Json]:
        """The names that have yet to be restored, without their values."""
        word = _LAST_WORD.search(before[-_MAX_WORD:])
        start = len(before) - len(word[0]) if word else 0
        if not word or any(item["start"] != start for item in found):
            return []
        names = {name for name in self.list_waiting() if name.isidentifier()}
        fields = {"start": start, "end": len(before), "type": "variable", "signature": ""}
        return [
            fields | {"text": name}
            for name in sorted(names - {item["text"] for item in found})
            if name.startswith(word[0])
        ]

    def do_complete(self, code: str, cursor_pos: int | None = None) -> Json:
        from IPython.core.completer import provisionalcompleter, rectify_completions

        cursor = len(code) if cursor_pos is None else max(0, min(cursor_pos, len(code)))
        line = code[:cursor].rpartition("\n")[2]
        if line.lstrip().startswith("%redoubt ") and (words := magics.list_words(line)):
            start = cursor - len(line.rpartition(" ")[2])
            return {
                "status": "ok",
                "matches": words,
                "cursor_start": start,
                "cursor_end": cursor,
                "metadata": {},
            }
        with provisionalcompleter():
            found = list(rectify_completions(code, self.shell.Completer.completions(code, cursor)))
        fields = ("start", "end", "text", "type", "signature")
        types = [{field: getattr(item, field) for field in fields} for item in found]
        types += self._complete_waiting(code[:cursor], types)
        return {
            "status": "ok",
            "matches": [item["text"] for item in types],
            "cursor_start": types[0]["start"] if types else cursor,
            "cursor_end": types[0]["end"] if types else cursor,
            "metadata": {"_jupyter_types_experimental": types},
        }

    def do_inspect(
        self,
        code: str,
        cursor_pos: int | None = None,
        detail_level: int = 0,
        omit_sections: Iterable[str] = (),
    ) -> Json:
        name = token_at_cursor(code, len(code) if cursor_pos is None else cursor_pos)
        try:
            data = self.shell.object_inspect_mime(
                name, detail_level=detail_level, omit_sections=set(omit_sections)
            )
        except KeyError:
            return {"status": "ok", "found": False, "data": {}, "metadata": {}}
        if not self.shell.enable_html_pager:
            data.pop("text/html", None)
        return {"status": "ok", "found": True, "data": data, "metadata": {}}

    def do_is_complete(self, code: str) -> Json:
        status, indent = self.shell.input_transformer_manager.check_complete(code)
        if status == "incomplete":
            return {"status": status, "indent": " " * indent}
        return {"status": status}

    def do_history(
        self, hist_access_type: str, output: bool = False, raw: bool = True, **query: Any
    ) -> Json:
        history = self.shell.history_manager
        style = {"raw": raw, "output": output}
        if hist_access_type == "tail":
            lines = history.get_tail(query.get("n") or 10, include_latest=True, **style)
        elif hist_access_type == "range":
            bounds = query.get("session") or 0, query.get("start") or 0, query.get("stop")
            lines = history.get_range(*bounds, **style)
        elif hist_access_type == "search":
            pattern, unique = query.get("pattern") or "*", query.get("unique", False)
            lines = history.search(pattern, n=query.get("n"), unique=unique, **style)
        else:
            raise ValueError(f"hist_access_type is {hist_access_type!r}, not tail, range or search")
        # For a range, IPython calls the current session 0; everywhere else it gives its number.
        numbered = [(session or history.session_number, *rest) for session, *rest in lines]
        return {"status": "ok", "history": numbered}
