"""The result that every procedure returns. Keeping the incumbent is a result too."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, eq=False)
class Decision:
    """Bounds on candidate risk minus incumbent risk; negative favours the update.

    `estimate`, `lower` and `upper` describe the released update or, if none is released, the one
    that came closest. `n` counts rows. `assumptions` lists, in plain words, what the guarantee
    takes on trust. Each procedure's subclass adds the update itself and how to `apply` it.
    """

    released: bool
    estimate: float
    lower: float
    upper: float
    alpha: float
    margin: float
    n: int
    assumptions: tuple[str, ...]

    def __post_init__(self) -> None:
        if self.released and not self.upper <= -self.margin:  # Written so that NaN fails.
            raise ArithmeticError(f"An upper bound of {self.upper} cannot release an update.")
