"""What `plan` returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from riskcert.core.types import Floats
from riskcert.core.verdict import Verdict
from riskcert.gating.planning.forecast import Forecast
from riskcert.report import planning as wording
from riskcert.report.selection import labels_listing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False)
class Option:
    """One way to release. Sizes are in rows, and are infinite where none will do.

    `rows` would do if the pilot were the population; they form `units` groups, or rows. `low` and
    `high` are the sizes at the two ends of a 90% interval for the true change. `chance` is the
    chance of a release with `rows` once that uncertainty is counted too. `obstacle` says why no
    size will do, if none will.
    """

    rows: float
    units: float
    low: float
    high: float
    chance: float
    obstacle: str | None
    _forecast: Forecast = field(repr=False)

    def power(self, rows: float) -> float:
        """The chance of a release with that many rows, if the pilot were the population."""
        pilot = self._forecast.pilot
        return self._forecast.power(max(rows * pilot.units / pilot.rows, 1.0))


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """The result of `riskcert.plan`: forecasts, not guarantees.

    Attributes
    ----------
    options : mapping of str to Option
        The forecast for each way to release: "as_is", "guarded", "blend" and "trimmed".
    unavailable : mapping of str to str
        The ways that these settings rule out, each with the reason.
    chosen : str
        The way that `gate` would use with the same arguments or, if it would refuse them, the
        first that is available.
    labels : mapping of str to float
        The labels needed for the `chosen` way if they need not be a plain sample: with "select",
        with a judge as "proxy", or for a benchmark in an "order" that may stop early. It holds
        those that suit the metric. They count groups if there are any, and leave slices aside.
    pool : int
        The size of the pool that `labels` assumes.
    power, alpha : float
        As they were asked for.
    n, units, candidates : int
        The pilot's rows, its groups or rows, and its candidates.
    differing : int or None
        On how many units the most promising update changes a metric that is a mean.

    Examples
    --------
    >>> import riskcert as rc
    >>> plan = rc.plan([0, 1] * 50, [0.5] * 100, {"new": [0.4, 0.7] * 50}, "brier")
    >>> plan.chosen, list(plan.rows_needed)
    ('as_is', ['as_is', 'guarded', 'blend', 'trimmed'])
    """

    options: Mapping[str, Option]
    unavailable: Mapping[str, str]
    chosen: str
    labels: Mapping[str, float]
    pool: int
    power: float
    alpha: float
    n: int
    units: int
    candidates: int
    differing: int | None

    @property
    def rows(self) -> float:
        """The rows needed by the `chosen` option."""
        return self.options[self.chosen].rows

    @property
    def rows_needed(self) -> dict[str, float]:
        return {name: option.rows for name, option in self.options.items()}

    def curve(self, name: str) -> tuple[Floats, Floats]:
        """Sizes that span all the options, and one option's power at each."""
        found = [rows for rows in self.rows_needed.values() if math.isfinite(rows)]
        low, high = min(found, default=self.n) / 10, max(found, default=30 * self.n) * 4
        sizes = np.geomspace(max(low, 1), high, 40).round()
        return sizes, np.array(list(map(self.options[name].power, sizes)))

    def to_dict(self) -> dict[str, Any]:
        shown = ("rows", "units", "low", "high", "chance")
        return {
            "rows": self.rows,
            "rows_needed": self.rows_needed,
            **{name: getattr(self, name) for name in ("chosen", "power", "alpha", "n", "units")},
            "options": {
                name: {key: getattr(option, key) for key in shown}
                for name, option in self.options.items()
            },
            "labels": dict(self.labels),
            "pool": self.pool,
            "unavailable": dict(self.unavailable),
        }

    def plot(self) -> "Figure":
        """Each option's chance of a release against the number of rows."""
        from riskcert.report.plots.power import PowerCurve, draw_power

        curves = [
            PowerCurve(wording.WAYS[name], *self.curve(name), option.rows, option.low, option.high)
            for name, option in self.options.items()
        ]
        return draw_power(curves, self.power)

    def verdict(self) -> Verdict:
        """The plan in plain language; `print` shows it."""
        sizes = {
            name: wording.Sizes(o.rows, o.units, o.low, o.high, o.chance, o.obstacle)
            for name, o in self.options.items()
        }
        pilot = wording.PilotFacts(self.n, self.units, self.candidates, self.differing)
        verdict = wording.verdict(sizes, self.unavailable, pilot, self.power, self.alpha)
        if not (self.labels and math.isfinite(self.rows)):
            return verdict
        listing = labels_listing(
            self.labels, wording.WAYS[self.chosen], self.pool, self.units != self.n
        )
        return replace(verdict, listings=[*verdict.listings, listing])

    def __str__(self) -> str:
        return str(self.verdict())
