"""Which column of a table plays which role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

DRAW_COLUMN = "riskcert_draw"
"""The column that ties a file of labels to the selection that drew its rows."""


@dataclass(frozen=True, kw_only=True)
class Columns:
    """`candidates` and `slices` map the names to report to the columns that hold them.

    `proxies` holds a judge's scores for each of the `models`, if there is a judge.
    """

    target: str | None
    incumbent: str
    candidates: Mapping[str, str]
    group: str | None = None
    slices: Mapping[str, str] = field(default_factory=dict)
    weight: str | None = None
    per: str | None = None
    strata: str | None = None
    proxies: Sequence[str] = ()

    @property
    def models(self) -> tuple[str, ...]:
        return (self.incumbent, *self.candidates.values())

    @property
    def names(self) -> tuple[str, ...]:
        """Every column that is read, once each."""
        used = (self.target, *self.models, self.group, *self.slices.values(), self.weight)
        return distinct(*used, self.per, self.strata, *self.proxies)

    @property
    def judged(self) -> "Columns":
        """The same roles, with the judge's scores in place of the models' own."""
        candidates = dict(zip(self.candidates, self.proxies[1:], strict=True))
        return replace(self, incumbent=self.proxies[0], candidates=candidates, proxies=())


def distinct(*names: str | None) -> tuple[str, ...]:
    """The names that are given, once each."""
    return tuple(dict.fromkeys(name for name in names if name is not None))
