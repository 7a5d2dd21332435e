"""The randomness that divides rows between proposing an update and certifying it."""

from dataclasses import dataclass

import numpy as np

from riskcert.core.seeds import seed_of
from riskcert.core.types import Seed
from riskcert.report.steps import seed_assumption

_STREAM = 0x7269736B


@dataclass(frozen=True)
class Shuffle:
    """The seed of a shuffle, and whether it was drawn `fresh` or given by the caller.

    The seed never depends on the rows. If it did, equal samples would be dealt alike, and on
    sorted rows with few distinct values one uneven deal would bias many samples.
    """

    seed: int
    fresh: bool

    @classmethod
    def of(cls, rng: "Seed | np.random.RandomState | Shuffle") -> "Shuffle":
        """None draws a fresh seed. Passing any shuffle's `seed` as `rng` repeats that shuffle."""
        return rng if isinstance(rng, Shuffle) else cls(seed_of(rng), fresh=rng is None)

    def generator(self, stage: int = 0) -> np.random.Generator:
        """A new generator, which is independent of those of other stages of the same call.

        It is also independent of `default_rng(seed)`, which may have made or ordered the rows.
        """
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(_STREAM, stage)))

    @property
    def assumption(self) -> str:
        """The sentence that a decision's `assumptions` must include."""
        return seed_assumption(self.seed, self.fresh)
