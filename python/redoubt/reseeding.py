"""The cell that gives a fork random generators of its own."""

import secrets

# With its seed in the code, the cell can be replayed.
_CODE = """
import random, sys
seeds = random.Random({seed})
numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
random.seed(seeds.getrandbits(128))
if numpy:
    numpy.random.seed(seeds.getrandbits(32))
if torch:
    torch.manual_seed(seeds.getrandbits(63))
for _, value in sorted(names.items()):
    kind = type(value)
    if issubclass(kind, random.Random) or (numpy and kind is numpy.random.RandomState):
        value.seed(seeds.getrandbits(32))
    elif numpy and kind is numpy.random.Generator:
        value.bit_generator.__init__(seeds.getrandbits(128))
    elif torch and kind is torch.Generator:
        value.manual_seed(seeds.getrandbits(63))
"""


def make_cell() -> str:
    return f"exec({_CODE.format(seed=secrets.randbits(128))!r}, {{'names': globals()}})"
