"""Scales images down for a client that has limits. It takes Pillow, which made most of them."""

import base64
import contextlib
import importlib
import io
from typing import Any

from ..protocol.encoding import Json
from ..runtime.warning_filter import ignoring_warnings
from ..tracking import audit
from . import parents

_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_LEAST_SIDE = 64


def _encode(image: Any, kind: str) -> bytes:
    image.save(out := io.BytesIO(), kind)
    return out.getvalue()


def _scale(data: bytes, size: int, side: int | None) -> bytes | None:
    pillow: Any = importlib.import_module("PIL.Image")
    bound, pillow.MAX_IMAGE_PIXELS = pillow.MAX_IMAGE_PIXELS, None  # --memory is the bound
    try:
        image = pillow.open(io.BytesIO(data))
    finally:
        pillow.MAX_IMAGE_PIXELS = bound
    side = min(side or max(image.size), max(image.size))
    if len(data) <= size and side == max(image.size):
        return None
    image = image if image.mode in ("L", "RGB", "RGBA") else image.convert("RGBA")
    while side >= _LEAST_SIDE:
        image.thumbnail((side, side))
        if len(scaled := _encode(image, "PNG")) <= size:
            return scaled
        if image.mode != "RGBA" and len(scaled := _encode(image, "JPEG")) <= size:
            return scaled
        side = side * 3 // 4
    return None


def fit(data: bytes, size: int, side: int | None) -> bytes | None:
    """Returns None if it fits as it is, or cannot be made to."""
    with contextlib.suppress(Exception), audit.unobserved(), ignoring_warnings():
        return _scale(data, size, side)
    return None


def fit_bundle(bundle: Json) -> Json:
    """To the limits that the request has named, if any."""
    options = parents.options()
    kind = next((each for each in _TYPES if each in bundle), None)
    if not kind or "image_limit" not in options:
        return bundle
    with contextlib.suppress(TypeError, ValueError):
        given = bundle[kind]
        data = given if isinstance(given, bytes) else base64.b64decode(given)
        if scaled := fit(data, options["image_limit"], options.get("image_side")):
            rest = {key: value for key, value in bundle.items() if key not in _TYPES}
            return rest | {"image/png" if scaled[1:4] == b"PNG" else "image/jpeg": scaled}
    return bundle
