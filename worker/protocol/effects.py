"""Writes and reads lists of effects; common/protocol.h has their form and their tags."""

from collections.abc import Iterator

from redoubt_protocol import Effect

from . import channel, passwords
from .encoding import encode_text

UNKNOWN, LITERAL = "?", "-"
MAX_KEY_SIZE = 1000


class Effects:
    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def add(self, tag: str, key: str, data: str | bytes = b"", number: int = 0) -> None:
        data = encode_text(data) if isinstance(data, str) else data
        name = encode_text(key)
        if tag in (Effect.ACCESS, Effect.DENIED):  # which have paths
            name, data = passwords.hide(name), passwords.hide(data)
        self._parts += f"{tag}{number or ''}".encode(), name, data

    def encode(self) -> bytes:
        return channel.join_parts(self._parts)


def decode(payload: memoryview) -> Iterator[tuple[str, str, bytes]]:
    parts = channel.split_parts(payload)
    for tag, key, data in zip(parts, parts, parts, strict=True):
        yield chr(tag[0]), str(key, "utf-8"), bytes(data)
