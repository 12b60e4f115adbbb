"""Which request an output belongs to.

As on ipykernel 7, an asyncio task stays with the cell that made it, and a thread follows the newest
request unless `set_parent` has pinned it.
"""

from contextvars import ContextVar, Token

from ..protocol.encoding import Json

_REMEMBERED = 8192

Pin = tuple[int, Json | None]

# Request 0 leaves the choice to the kernel.
pinned: ContextVar[Pin] = ContextVar("redoubt_parent", default=(0, None))
_ids: dict[str, int] = {}
_newest: Json = {}


def _message_id(message: Json) -> str:
    return str(message.get("header", message).get("msg_id"))


def enter_aside(request: int, message: Json) -> Token[Pin]:
    """Make `message` the parent in this context."""
    _ids[_message_id(message)] = request
    if len(_ids) > _REMEMBERED:
        del _ids[next(iter(_ids))]
    return pinned.set((request, message))


def enter(request: int, message: Json) -> Token[Pin]:
    """The same, and make it the newest request."""
    set_newest(message)
    return enter_aside(request, message)


def set_newest(message: Json) -> None:
    global _newest
    _newest = message


def newest() -> Json:
    return _newest


def pin(message: Json) -> Token[Pin]:
    """`message` is a request that `current` gave earlier, or its header."""
    whole = message if "header" in message or not message else {"header": message}
    return pinned.set((_ids.get(_message_id(whole), 0), whole))


def current() -> Json:
    return pinned.get()[1] or _newest


def current_header() -> Json:
    header: Json = current().get("header", {})
    return header


def options() -> Json:
    """The present request's `metadata.redoubt`."""
    found = current().get("metadata", {}).get("redoubt")
    return found if isinstance(found, dict) else {}


def is_for_program() -> bool:
    return bool(options().get("keep_alive"))


def is_unattended() -> bool:
    return current_header().get("msg_id") == "replay" or is_for_program()
