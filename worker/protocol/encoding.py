"""Turns whatever cells produce into valid UTF-8 and JSON."""

import base64
import datetime
import json
import math
import numbers
import re
from collections.abc import Iterable, Mapping
from typing import Any

Json = dict[str, Any]

_SURROGATE = re.compile("[\ud800-\udfff]")
_LONG_TEXT = 1 << 16
_PLAIN_BYTES = bytes(range(32, 256)).translate(None, b'"\\')


def mend_text(text: str) -> str:
    """With U+FFFD for each half of a surrogate pair, which UTF-8 has no form for."""
    return text if str.isascii(text) else _SURROGATE.sub("\ufffd", text)


def encode_text(text: str) -> bytes:
    try:
        return str.encode(text)
    except UnicodeEncodeError:
        return mend_text(text).encode()


def _convert(value: object) -> object:
    if isinstance(value, (bytes, bytearray, memoryview)):
        return base64.b64encode(value).decode()
    if isinstance(value, datetime.datetime):
        return (value if value.tzinfo else value.astimezone()).isoformat().replace("+00:00", "Z")
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable):
        return list(value)
    raise ValueError(f"Can't clean for JSON: {value!r}")


def _clean(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, dict):
        return {_clean_key(key): _clean(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_clean(item) for item in value]
    return _clean(_convert(value))


def _clean_key(key: object) -> object:
    return key if key is None or isinstance(key, (str, int)) else str(key)


class _NeedsCleaningError(Exception):
    pass


def _convert_unless_spent(value: object) -> object:
    # A first attempt that failed later on would have used an iterator up.
    if hasattr(type(value), "__next__"):
        raise _NeedsCleaningError
    return _convert(value)


_loads = json.JSONDecoder().decode
_dumps = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_convert_unless_spent
).encode


def encode_json(value: object) -> bytes:
    """NaN and infinities become null, bytes become base64, and iterables become lists."""
    try:
        text = _dumps(value)
    except (TypeError, ValueError, _NeedsCleaningError):
        text = _dumps(_clean(value))
    return encode_text(text)


def _encode_long_text(text: str) -> bytes:
    """With json alone, a display of 8 MB takes 24 ms more, and so longer than on ipykernel."""
    data = encode_text(text)
    for special in sorted(set(data.translate(None, _PLAIN_BYTES)), reverse=True):  # backslash first
        data = data.replace(bytes([special]), _dumps(chr(special))[1:-1].encode())
    return data


def encode_output(content: Json) -> list[bytes]:
    """As encode_json, in pieces. Its bundle may hold images of many megabytes."""
    bundle = content.get("data") if type(content) is dict else None
    if type(bundle) is not dict or not any(map(_is_long_text, bundle.values())):
        return [encode_json(content)]
    pieces = [encode_json({**{k: v for k, v in content.items() if k != "data"}, "data": {}})[:-2]]
    for kind, value in bundle.items():
        if _is_long_text(value):
            pieces += encode_json({kind: ""})[1:-2], _encode_long_text(value), b'"', b","
        else:
            pieces += encode_json({kind: value})[1:-1], b","
    return [*pieces[:-1], b"}}"]


def _is_long_text(value: object) -> bool:
    return type(value) is str and len(value) > _LONG_TEXT


def decode_json(data: bytes | memoryview) -> Any:
    return {} if data == b"{}" else _loads(str(data, "utf-8", "replace"))
