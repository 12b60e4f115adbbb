"""The tensors that `backward` would reach from a result, and whose gradients it would change."""

from collections.abc import Iterator
from typing import Any

_RAW = "_raw_saved_"
_slots: dict[type, list[str]] = {}


def _is_spent(node: Any) -> bool:
    """Whether `backward` has freed what the node needs, or a step has changed it."""
    if (kind := type(node)) not in _slots:
        _slots[kind] = [name for name in dir(kind) if name.startswith(_RAW)]
    try:
        for name in _slots[kind]:
            # A hook for unpacking it is code of the user's.
            if getattr(getattr(node, name), "unpack_hook", None) is None:
                getattr(node, name.removeprefix("_raw"))
    except RuntimeError:
        return True
    return False


def walk(tensor: Any, seen: set[Any]) -> Iterator[Any]:
    """For each node that `backward` could still reach: its leaf, or None."""
    pending = [tensor.grad_fn]
    while pending:
        node = pending.pop()
        if node is None or node in seen or _is_spent(node):
            continue
        seen.add(node)
        yield getattr(node, "variable", None) if not node.next_functions else None
        pending += [following for following, _ in node.next_functions]
