"""Values that a program sets and gets. python/redoubt/values.py is the other side."""

import base64
import builtins
import contextlib
import os
from typing import Any

import redoubt_transfer as transfer

from ..protocol.encoding import Json
from ..tracking import audit
from ..tracking.tracker import Tracker
from ..values.namespace import MISSING

_MAX_INLINE_SIZE = 1 << 16


def _receive(form: str, text: str) -> Any:
    """`text` is the value itself, or the name of a file that is there only for now."""
    if form == "inline":
        return transfer.decode_json(text)
    audit.note_unrepeatable("received")
    with audit.unobserved():
        return transfer.read(form, f"{transfer.FOLDER}/{text}")


def install() -> None:
    vars(builtins)["_redoubt_receive"] = _receive


def _get(request: Json, tracker: Tracker) -> Json:
    name, path = request["name"], f"{transfer.FOLDER}/{request['file']}"
    if lost := tracker.lost.find_among([name]):
        raise lost
    if (value := tracker.namespace.get(name)) is MISSING:
        raise NameError(f"name {name!r} is not defined")
    form = transfer.find_form(value)
    transfer.write(value, form, path)
    if os.path.getsize(path) > _MAX_INLINE_SIZE:
        return {"form": form}
    with open(path, "rb") as file:
        os.remove(path)
        return {"form": form, "content": base64.b64encode(file.read()).decode()}


def serve(request: Json, tracker: Tracker) -> Json:
    try:
        return {"status": "ok"} | _get(request, tracker)
    except BaseException:
        with contextlib.suppress(OSError):
            os.remove(f"{transfer.FOLDER}/{request['file']}")
        raise
