"""The answers to getpass, so that none is written down, by whatever way it has gone."""

import re

from .encoding import encode_text

_MIN_SIZE = 4  # as in kernel/output/passwords.h
_patterns: list[re.Pattern[bytes]] = []


def add(answer: str) -> None:
    if len(data := encode_text(answer.strip())) >= _MIN_SIZE:
        _patterns.append(re.compile(re.escape(data)))


def are_in(data: bytes | memoryview) -> bool:
    return any(pattern.search(data) for pattern in _patterns)


def hide(data: bytes) -> bytes:
    for pattern in _patterns:
        data = pattern.sub(b"<password>", data)
    return data
