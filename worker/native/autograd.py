"""The tensors that `backward` would reach from a result, and whose gradients it would change."""

from collections.abc import Iterator
from typing import Any

_RAW = "_raw_saved_"
_slots: dict[type, list[str]] = {}


def _is_spent(node: Any) -> bool:
    """Whether a backward pass has freed what the node needs for another."""
    if (kind := type(node)) not in _slots:
        _slots[kind] = [name for name in dir(kind) if name.startswith(_RAW)]
    try:
        for name in _slots[kind]:
            # To unpack one that is still there could run a hook of the user's.
            if getattr(getattr(node, name), "data", None) is not None:
                return False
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
