"""Which column of a table plays which role."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Columns:
    """`candidates` and `slices` map the names to report to the columns that hold them."""

    target: str | None
    incumbent: str
    candidates: Mapping[str, str]
    group: str | None = None
    slices: Mapping[str, str] = field(default_factory=dict)
    weight: str | None = None
    per: str | None = None
    strata: str | None = None

    @property
    def models(self) -> tuple[str, ...]:
        return (self.incumbent, *self.candidates.values())

    @property
    def names(self) -> tuple[str, ...]:
        """Every column that is read, once each."""
        used = (self.target, *self.models, self.group, *self.slices.values(), self.weight)
        return distinct(*used, self.per, self.strata)


def distinct(*names: str | None) -> tuple[str, ...]:
    """The names that are given, once each."""
    return tuple(dict.fromkeys(name for name in names if name is not None))
