"""`plan`: the rows needed for a release, in each way that a gate can make one."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import Any

from riskcert.core.errors import InputError
from riskcert.data.columns import Columns
from riskcert.data.table import Table
from riskcert.gating.gate import holdout
from riskcert.gating.planning.forecast import Forecast
from riskcert.gating.planning.pilot import Pilot
from riskcert.gating.planning.result import Option, Plan
from riskcert.gating.settings import Settings
from riskcert.metrics.losses import Loss, as_loss

MOST_VALUES = 20_000_000
"""The most rows times models of a pilot, which is held in memory."""

_ERRORS = NormalDist().inv_cdf(0.95)


def plan(
    y: Any,
    incumbent: Any,
    candidates: Any,
    loss: str | Loss,
    *,
    power: float = 0.8,
    blend: bool = False,
    alpha: float = 0.05,
    margin: float = 0.0,
    relative_margin: float | None = None,
    guard: bool | None = None,
    support: Sequence[float] | None = None,
    max_change: float | None = None,
    target_range: Sequence[float] | None = None,
    groups: Any = None,
    slices: Any = None,
    slice_margin: float | None = None,
    sample_weight: Any = None,
    max_weight: float | None = None,
    classes: Sequence[object] | None = None,
) -> Plan:
    """From a pilot sample, the rows at which `gate` would release with probability `power`.

    The other arguments are those of `riskcert.gate`. The plan covers every way to release that
    they allow; `blend` and `guard` only say which of them `Plan.rows` reports.
    """
    settings = Settings.among(locals())
    table, columns = holdout(y, incumbent, candidates, groups, slices, sample_weight)
    return plan_table(table, columns, settings, power, len(incumbent))


def plan_table(table: Table, columns: Columns, settings: Settings, power: float, rows: int) -> Plan:
    """`riskcert.plan` for a pilot of that many rows from any source."""
    if not 0.01 <= power <= 0.999:
        raise InputError(f"`power` must lie in [0.01, 0.999], as 0.8 does, not {power!r}.")
    if rows > (most := MOST_VALUES // len(columns.models)):
        raise InputError(
            f"A pilot of {len(columns.models):,} models may have {most:,} rows, not {rows:,}. "
            "Use a random sample of them, or gate them all."
        )
    settings.check(columns)
    ways: dict[str, dict[str, Any]] = {"as_is": {"blend": False, "guard": False}}
    if as_loss(settings.loss).guardable:
        ways["guarded"] = {"blend": False, "guard": True}
    if as_loss(settings.loss).target != "none":
        ways["blend"] = {"blend": True, "guard": settings.guard}
    asked = "blend" if settings.blend else "guarded" if settings.guard else "as_is"
    pilots, errors = {}, {}
    for name, way in ways.items():
        try:
            pilots[name] = Pilot.of(table, columns, replace(settings, **way))
        except InputError as error:
            errors[name] = error
    if not pilots or (asked in errors and asked != "as_is"):
        raise errors.get(asked) or errors["as_is"]
    measured = next(iter(pilots.values())).measured
    return Plan(
        options={name: _option(pilot, power) for name, pilot in pilots.items()},
        unavailable={name: _brief(str(error)) for name, error in errors.items()},
        chosen=asked if asked in pilots else next(iter(pilots)),
        power=power,
        alpha=settings.alpha,
        n=measured.rows,
        units=measured.units,
    )


def _option(pilot: Pilot, power: float) -> Option:
    forecast, per_unit = Forecast(pilot), pilot.measured.rows / pilot.measured.units
    units = forecast.units_needed(power)
    low, high = (Forecast(pilot, shift).units_needed(power) for shift in (-_ERRORS, _ERRORS))

    def in_rows(count: float) -> float:
        return math.ceil(count * per_unit) if math.isfinite(count) else math.inf

    return Option(
        rows=in_rows(units),
        units=units,
        low=in_rows(min(low, units)),
        high=in_rows(max(high, units)),
        chance=forecast.power(units, doubting=True) if math.isfinite(units) else math.nan,
        _forecast=forecast,
    )


def _brief(message: str) -> str:
    """An error as one line, with its first remedy if it lists several."""
    first, *remedies = message.split("\n  - ")
    return f"{first} {remedies[0].splitlines()[0]}." if remedies else message
