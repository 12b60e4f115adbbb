"""The requests that run no cell: the editing aids, the history, and a program's own."""

import re
from typing import Any

from ..analysis.known_names import IDENTIFIER
from ..api import files, processes, values
from ..protocol.encoding import Json, mend_text
from ..protocol.request import Request
from ..tracking.tracker import Tracker


def awaited(request: Request, waiting: set[str]) -> set[str]:
    """The waiting names on the cursor's line whose values matter."""
    content, verb = request.message()["content"], request.options["do"]
    if verb == "redoubt_value_request":
        return waiting & {content["name"]}
    code, cursor = content.get("code"), content.get("cursor_pos")
    if verb not in ("complete_request", "inspect_request") or not isinstance(code, str):
        return set()
    start = code.rfind("\n", 0, cursor if isinstance(cursor, int) else None) + 1
    line = code[start:].partition("\n")[0]
    pattern = IDENTIFIER if verb == "inspect_request" else re.compile(r"(\w+)[.\[(]")
    return waiting.intersection(pattern.findall(line))


def serve(request: Request, kernel: Any, tracker: Tracker) -> Json:
    content, verb = request.message()["content"], request.options["do"]
    if verb == "history_request":
        return dict(kernel.do_history(**content))
    if verb == "redoubt_file_request":
        return files.serve(content)
    if verb == "redoubt_process_request":
        return processes.serve(content)
    if verb == "redoubt_value_request":
        return values.serve(content, tracker)
    code = content.get("code")
    if not isinstance(code, str):
        raise TypeError('"code" is missing or not a string')
    code = mend_text(code)
    if verb == "is_complete_request":
        return dict(kernel.do_is_complete(code))
    if verb == "complete_request":
        return dict(kernel.do_complete(code, content.get("cursor_pos")))
    if verb != "inspect_request":
        raise NotImplementedError(verb)
    detail = content.get("detail_level", 0), content.get("omit_sections", ())
    return dict(kernel.do_inspect(code, content.get("cursor_pos"), *detail))
