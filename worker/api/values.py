"""Values that a program sets and gets. python/redoubt/values.py is the other side."""

import base64
import builtins
import contextlib
import os
from typing import Any

import redoubt_transfer as transfer

from ..protocol.encoding import Json
from ..saving import store
from ..tracking import audit
from ..tracking.tracker import Tracker
from ..values.namespace import MISSING

_MAX_INLINE_SIZE = 1 << 16

room: int | None = None  # for saved values, unless the present cell has run before


def _receive(form: str, text: str) -> Any:
    """`text` is the value itself, or the name of a file that a replay needs too."""
    if form == "inline":
        return transfer.decode_json(text)
    audit.note_received()
    with audit.unobserved():
        try:
            value = transfer.read(form, f"{transfer.FOLDER}/{text}")
        except FileNotFoundError:  # in a replay: it has had to make room
            audit.note_unrepeatable("received")
            raise
        if room is not None and not store.admit(text, room):
            audit.note_unrepeatable("received")
    return value


def install() -> None:
    vars(builtins)["_redoubt_receive"] = _receive


def _get(request: Json, tracker: Tracker) -> Json:
    name, path = request["name"], f"{transfer.FOLDER}/{request['file']}"
    if lost := tracker.lost.find_among([name]):
        raise lost
    if (value := tracker.namespace.get(name)) is MISSING:
        raise NameError(f"name {name!r} is not defined")
    form = transfer.find_form(value)
    with open(path, "wb") as written:
        transfer.write(value, form, written)
    if not os.path.isfile(path) or os.path.getsize(path) > _MAX_INLINE_SIZE:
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
