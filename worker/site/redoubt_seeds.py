"""Gives each copy of a template the random generators that a Python of its own would have.

That is possible only for the generators of known packages. So there is no template if any other
code draws random bytes, uses or seeds one of those generators, or is native and may do so unseen.
"""

import os
import random
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Their import seeds no generator that users draw from, but those that `renew` seeds anew.
KNOWN = {
    *getattr(sys, "stdlib_module_names", ()),
    *("numpy", "scipy", "pandas", "pyarrow", "numexpr", "bottleneck", "sklearn", "joblib"),
    *("polars", "_polars_runtime_32", "_polars_runtime_64", "_polars_runtime_compat"),
    *("matplotlib", "kiwisolver", "contourpy", "fontTools", "PIL", "torch", "optree"),
    *("charset_normalizer", "lz4", "markupsafe", "psutil", "regex", "yaml", "zstandard"),
}


def find_loaded(name: str) -> "Any":
    module = sys.modules.get(name)
    return module if module and not getattr(module.__spec__, "_initializing", False) else None


def read_generators() -> "list[object]":
    states: list[object] = [random.getstate()]
    if numpy := find_loaded("numpy.random"):
        state = numpy.get_state(legacy=False)
        states += state["has_gauss"], state["state"].get("pos"), bytes(state["state"].get("key", 0))
    if torch := find_loaded("torch"):
        states.append(torch.get_rng_state().tolist())
    return states


class Watch:
    """From now until `stop`."""

    def __init__(self, count_draws: "Callable[[], int]") -> None:
        self._count_draws = count_draws
        self._can_renew, self._is_in_known = True, True
        self._before: object = None
        self._importing = vars(sys.modules["_frozen_importlib"])
        self._load = self._importing["_load_unlocked"]
        self._importing["_load_unlocked"] = self._load_watched
        self._enter(False)

    def _enter(self, is_known: bool) -> None:
        if is_known != self._is_in_known:
            now = self._count_draws(), read_generators()
            self._can_renew &= self._is_in_known or now == self._before
            self._before, self._is_in_known = now, is_known

    def _load_watched(self, spec: "Any") -> "Any":
        outer, is_known = self._is_in_known, spec.name.partition(".")[0] in KNOWN
        self._can_renew &= is_known or not str(spec.origin).endswith(".so")
        self._enter(is_known)
        try:
            return self._load(spec)
        finally:
            self._enter(outer)

    def stop(self) -> bool:
        """Returns whether `renew` will do."""
        self._importing["_load_unlocked"] = self._load
        self._enter(True)
        return self._can_renew


def renew() -> None:
    random.seed()
    if numpy := find_loaded("numpy.random"):
        numpy.mtrand._rand._bit_generator.__init__()  # which, unlike seed(), lets it spawn
    if torch := find_loaded("torch"):
        torch.default_generator.seed()
    if tempfile := find_loaded("tempfile"):
        tempfile._name_sequence = None
    # OpenSSL tells a fork by its pid, which a copy keeps.
    if ssl := find_loaded("_ssl"):
        ssl.RAND_add(os.urandom(48), 48.0)
    if process := find_loaded("multiprocessing.process"):
        process.current_process().authkey = os.urandom(32)
