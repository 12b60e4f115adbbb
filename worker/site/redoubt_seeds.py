"""Gives each copy of a template the random generators that a Python of its own would have.

One that the system has seeded is seeded anew. One that a module has given a seed stays as it is.
"""

import gc
import os
import random
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# torch does not say where its seed is from. Its own have 64 bits.
LEAST_SEED_OF_TORCH = 1 << 32


class Seeds:
    """It watches from now until `stop`."""

    def __init__(self) -> None:
        self._given: dict[int, random.Random] = {}
        self._drawn: set[int] = set()
        self._originals = random.Random.seed, random.Random.setstate, os.urandom
        self._reseeders: list[Callable[[], object]] = []
        seed, setstate, urandom = self._originals

        def note_seed(generator: random.Random, a: "Any" = None, version: int = 2) -> None:
            self._given.pop(id(generator), None)
            if a is not None:
                self._given[id(generator)] = generator
            seed(generator, a, version)

        def note_state(generator: random.Random, state: "Any") -> None:
            self._given[id(generator)] = generator
            setstate(generator, state)

        def note_entropy(size: int) -> bytes:
            self._drawn.add(int.from_bytes(drawn := urandom(size), "big"))
            return drawn

        self._install(note_seed, note_state, note_entropy)

    @staticmethod
    def _install(seed: "Any", setstate: "Any", urandom: "Any") -> None:
        kind: Any = random.Random
        kind.seed, kind.setstate = seed, setstate
        shared = vars(random)["_inst"]
        vars(random).update(seed=shared.seed, setstate=shared.setstate, _urandom=urandom)

    def stop(self) -> None:
        self._install(*self._originals)
        of_numpy = getattr(sys.modules.get("numpy.random"), "BitGenerator", ())
        for each in gc.get_objects():
            if issubclass(type(each), random.Random) and id(each) not in self._given:
                self._reseeders.append(each.seed)
            elif issubclass(type(each), of_numpy) and self._is_drawn(each._seed_seq):
                self._reseeders.append(each.__init__)
        torch = sys.modules.get("torch")
        if torch and torch.initial_seed() >= LEAST_SEED_OF_TORCH:
            self._reseeders.append(torch.default_generator.seed)

    def _is_drawn(self, sequence: object) -> bool:
        entropy = getattr(sequence, "entropy", None)
        return isinstance(entropy, int) and entropy in self._drawn

    def renew(self) -> None:
        for reseed in self._reseeders:
            reseed()
        # OpenSSL tells a fork by its pid, which a copy keeps.
        if ssl := sys.modules.get("_ssl"):
            ssl.RAND_add(os.urandom(48), 48.0)
        if process := sys.modules.get("multiprocessing.process"):
            process.current_process().authkey = os.urandom(32)
