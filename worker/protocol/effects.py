"""Lists of facts about keys, both ways. kernel/history/effects.h has the form and the same tags."""

from collections.abc import Iterator

from . import channel, passwords
from .encoding import encode_text

READ, BOUND, MUTATED, ASSUMED, DELETED, GROUPED, STATE = "rbmadgs"
PROMISED, LACKED, WOULD_CHANGE, SAVED, ANCHOR, FLAG, ACCESS = "plwunfi"
FILES, INITIAL, FINGERPRINT, LOST, COMMAND, WHOLE_GROUP, DENIED = "jqheCcD"
FRESH, BORROWED, ABSENT, LOAD, KEEP, WAITING, SOURCE = "FBALKWS"

UNKNOWN, LITERAL = "?", "-"
MAX_KEY_SIZE = 1000


class Effects:
    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def add(self, tag: str, key: str, data: str | bytes = b"", number: int = 0) -> None:
        data = encode_text(data) if isinstance(data, str) else data
        name = encode_text(key)
        if tag in (ACCESS, DENIED):  # which have paths
            name, data = passwords.hide(name), passwords.hide(data)
        self._parts += f"{tag}{number or ''}".encode(), name, data

    def encode(self) -> bytes:
        return channel.join_parts(self._parts)


def decode(payload: memoryview) -> Iterator[tuple[str, str, bytes]]:
    parts = channel.split_parts(payload)
    for tag, key, data in zip(parts, parts, parts, strict=True):
        yield chr(tag[0]), str(key, "utf-8"), bytes(data)
