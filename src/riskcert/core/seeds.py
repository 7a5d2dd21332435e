"""Seeds, which are fresh unless the caller gives one, and are always recorded."""

import secrets

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Seed

_SEEDS = 2**32  # Any of them is a valid `random_state`, and is exact in JSON.


def seed_of(rng: Seed | np.random.RandomState) -> int:
    """The seed that an `rng` argument stands for. None draws a fresh one."""
    if rng is None:
        return secrets.randbelow(_SEEDS)
    if isinstance(rng, np.random.Generator | np.random.RandomState):
        return int.from_bytes(rng.bytes(4), "little")
    if isinstance(rng, int | np.integer) and rng >= 0:
        return int(rng)
    raise InputError(
        f"A seed must be a whole number from 0 up or a NumPy generator, not {rng!r}.",
        "Leave it out to draw a fresh one.",
    )
