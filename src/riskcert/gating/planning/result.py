"""What `plan` returns, and how it reads."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from riskcert.core.types import Floats
from riskcert.core.verdict import Listing, Verdict
from riskcert.gating.planning.forecast import MOST_UNITS, Forecast
from riskcert.gating.verdict import demand

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WORDS = {"as_is": "as it is", "guarded": "behind the guard", "blend": "as a blend"}
_FEW = 30
_UNSETTLED = 4.0
"""A range of sizes wider than this factor is called out."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Option:
    """One way to release. Sizes are in rows, and are infinite where none will do.

    `rows` would do if the pilot were the population; they form `units` groups, or rows. `low` and
    `high` are the sizes at the two ends of a 90% interval for the true change. `chance` is the
    chance of a release with `rows` once that uncertainty is counted too.
    """

    rows: float
    units: float
    low: float
    high: float
    chance: float
    _forecast: Forecast = field(repr=False)

    def power(self, rows: float) -> float:
        """The chance of a release with that many rows, if the pilot were the population."""
        measured = self._forecast.pilot.measured
        return self._forecast.power(max(rows * measured.units / measured.rows, 1.0))


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """The result of `riskcert.plan`: forecasts, not guarantees.

    `options` holds "as_is", "guarded" and "blend", except those in `unavailable`, which gives the
    reason. `chosen` names the one that `gate` would use with the same arguments or, if it would
    refuse them, the first available. `n` and `units` count the pilot's rows and groups.
    """

    options: Mapping[str, Option]
    unavailable: Mapping[str, str]
    chosen: str
    power: float
    alpha: float
    n: int
    units: int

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
            "unavailable": dict(self.unavailable),
        }

    def plot(self) -> "Figure":
        """Each option's chance of a release against the number of rows."""
        from riskcert.report.plots.power import PowerCurve, draw_power

        curves = [
            PowerCurve(_WORDS[name], *self.curve(name), option.rows, option.low, option.high)
            for name, option in self.options.items()
        ]
        return draw_power(curves, self.power)

    def verdict(self) -> Verdict:
        """The plan in plain language; `print` shows it."""
        found = {name: o for name, o in self.options.items() if math.isfinite(o.rows)}
        sizes = [f"{_size(option.rows)} rows {_WORDS[name]}" for name, option in found.items()]
        headline = f"PLAN about {', or '.join(sizes)}" if found else "NO SIZE WILL DO"
        findings = []
        if found:
            findings.append(
                f"The chance of a release is then {100 * self.power:g}%, at alpha {self.alpha:g}, "
                f"if the pilot's {self.n:,} rows show the population just as it is."
            )
        findings += [self._obstacle(name) for name in self.options if name not in found]
        findings += self._doubts(found)
        findings += [
            f"Not possible {_WORDS[name]}: {why}" for name, why in self.unavailable.items()
        ]
        assumed = [
            "The holdout will be drawn like the pilot, for the same models.",
            "The pilot's rows stay out of the holdout, since they guide the choice of its size.",
            "These are forecasts. Only the gate gives a guarantee.",
        ]
        return Verdict(headline, findings, [self._listing()], assumed)

    def __str__(self) -> str:
        return str(self.verdict())

    def _obstacle(self, name: str) -> str:
        pilot = self.options[name]._forecast.pilot
        trial, opening = pilot.trial, f"No size will do {_WORDS[name]}"
        asked = trial.settings.margin
        if trial.settings.relative_margin:
            asked = trial.settings.relative_margin * abs(trial.incumbent_risk)
        if min(trial.evidence[update].estimate for update in pilot.updates) >= -asked:
            return f"{opening}: on the pilot no update is {demand(asked, None)}."
        if not trial.reader.columns.slices:
            return f"{opening}: the bound stays too wide with {MOST_UNITS:,.0f} rows."
        if trial.settings.slice_margin is None:
            return f"{opening}: a slice would be proved worse, and block the release, too often."
        return f"{opening}: on the pilot some slice misses the `slice_margin`."

    def _doubts(self, found: Mapping[str, Option]) -> list[str]:
        def listed(names: list[str]) -> str:
            return " or ".join(_WORDS[name] for name in names)

        doubts = []
        if rough := [name for name, o in found.items() if o.high > _UNSETTLED * o.low]:
            endless = any(math.isinf(found[name].high) for name in rough)
            doubts.append(
                f"The pilot is too small to settle the size {listed(rough)}: see the range below. "
                + "It cannot rule out that there is no gain to prove. " * endless
                + "Plan for more, enlarge the pilot, or use a watch, which needs no size."
            )
        differing = max(option._forecast.pilot.differing for option in self.options.values())
        if differing < _FEW:
            doubts.append(
                f"The models' losses differ on only {differing:,} of the pilot's "
                f"{'rows' if self.units == self.n else 'groups'}, too few to trust even the range."
            )
        open_ = [n for n, o in self.options.items() if n not in found and math.isfinite(o.low)]
        if open_:
            doubts.append(f"The pilot is too small to rule out a gain {listed(open_)}, though.")
        if found and len(next(iter(found.values()))._forecast.pilot.trial.names) > 1:
            doubts.append("The best of several candidates tends to look better than it is.")
        return doubts

    def _listing(self) -> Listing:
        grouped = self.units != self.n
        rows = [
            [
                _WORDS[name],
                _size(option.rows),
                *[_size(option.units)] * grouped,
                f"{_size(option.low)} to {_size(option.high)}" if math.isfinite(option.low) else "",
                f"{option.chance:.0%}" if math.isfinite(option.rows) else "",
                "the model itself" if name == "as_is" else "through apply",
            ]
            for name, option in self.options.items()
        ]
        header = ["release", "rows", *["groups"] * grouped, "90% range", "chance", "serve"]
        return Listing(
            "Rows needed; the range and the chance allow for the pilot's error", header, rows
        )


def _size(rows: float) -> str:
    return f"{float(f'{rows:.3g}'):,.0f}" if math.isfinite(rows) else "never"
