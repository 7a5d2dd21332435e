"""`plan`: the rows needed for a release, in each way that a gate can make one."""

import math
from dataclasses import replace
from numbers import Integral
from statistics import NormalDist
from typing import Any

from riskcert.core.errors import InputError
from riskcert.data.columns import Columns
from riskcert.data.table import Table
from riskcert.gating.decision_parts import (
    demand_of,
)
from riskcert.gating.holdout import question
from riskcert.gating.planning.forecast import Forecast
from riskcert.gating.planning.pilot import Pilot
from riskcert.gating.planning.result import Option, Plan
from riskcert.gating.policy import Policy
from riskcert.gating.requirements import Requirement
from riskcert.gating.selection.forecast import DEFAULT_POOL, labels_needed, scored_rows
from riskcert.gating.settings import Settings
from riskcert.metrics.as_metric import MetricLike, as_metric
from riskcert.metrics.mean_loss import MeanLoss
from riskcert.report import planning as wording

MOST_VALUES = 20_000_000
"""The most rows times models of a pilot, which is held in memory."""

_FLAGS = {"blend": "blend", "guarded": "guard", "trimmed": "trim"}
_ERRORS = NormalDist().inv_cdf(0.95)


def plan(
    y: Any,
    incumbent: Any,
    candidates: Any,
    loss: MetricLike | None = None,
    *,
    power: float = 0.8,
    pool: int = DEFAULT_POOL,
    **options: Any,
) -> Plan:
    """From a pilot sample, the rows at which `gate` would release with probability `power`.

    Parameters
    ----------
    y, incumbent, candidates, loss
        The pilot's columns and the main metric, as for `riskcert.gate`.
    power : float
        The chance of a release to plan for.
    pool : int
        The unlabelled rows, or groups, that `select` or a judge would have, for `Plan.labels`.
    **options
        Any other argument of `riskcert.gate`, which documents them. The plan covers every way to
        release that they allow; `blend`, `guard` and `trim` say which one `Plan.rows` reports.

    Returns
    -------
    Plan

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> old, new = np.random.default_rng(0).random((2, 2000)) < [[0.70], [0.76]]
    >>> 300 < rc.plan(None, old, {"new": new}, "score", support=(0, 1)).rows < 3000
    True
    """
    table, columns, settings = question(y, incumbent, candidates, loss=loss, **options)
    return plan_table(table, columns, settings, power, len(incumbent if y is None else y), pool)


def plan_table(
    table: Table,
    columns: Columns,
    settings: Settings,
    power: float,
    rows: int,
    pool: int = DEFAULT_POOL,
) -> Plan:
    """`riskcert.plan` for a pilot of that many rows from any source."""
    if not 0.01 <= power <= 0.999:
        raise InputError(f"`power` must lie in [0.01, 0.999], as 0.8 does, not {power!r}.")
    if rows > (most := MOST_VALUES // len(columns.models)):
        raise InputError(
            f"A pilot of {len(columns.models):,} models may have {most:,} rows, not {rows:,}. "
            "Use a random sample of them, or gate them all."
        )
    settings.check(columns)
    if not (isinstance(pool, Integral) and pool > 1):
        raise InputError(f"`pool` must be a whole number of rows above 1, not {pool!r}.")
    whole, judged = table, columns
    if columns.proxies:  # Every other forecast is of the rows that people scored.
        table, columns = scored_rows(table, Policy.of(table, columns, settings))
    asked = next((name for name, flag in _FLAGS.items() if getattr(settings, flag)), "as_is")
    pilots, errors = {}, {}
    for name, way in _ways(settings).items():
        try:
            pilots[name] = Pilot.of(table, Policy.of(table, columns, replace(settings, **way)))
        except InputError as error:
            if error.check:
                raise
            errors[name] = error
    if not pilots or (asked in errors and asked != "as_is"):
        raise errors.get(asked) or errors["as_is"]
    first = next(iter(pilots.values()))
    chosen = asked if asked in pilots else next(iter(pilots))
    way = replace(settings, **_ways(settings)[chosen])
    return Plan(
        options={name: _option(pilot, power) for name, pilot in pilots.items()},
        unavailable={name: wording.reason(error) for name, error in errors.items()},
        chosen=chosen,
        labels=labels_needed(whole, judged, way, power, int(pool)),
        pool=int(pool),
        power=power,
        alpha=settings.alpha,
        n=first.rows,
        units=first.units,
        candidates=len(columns.candidates),
        differing=max((p.cutoffs.differing for p in pilots.values() if p.cutoffs), default=None),
    )


def _ways(settings: Settings) -> dict[str, dict[str, Any]]:
    """The changes to the settings for each way to release that suits the main metric."""
    metric = as_metric(settings.metric or Requirement.parse(settings.require[0]).metric)
    plain = {"blend": False, "guard": False, "trim": False}
    ways = {"as_is": plain}
    if settings.guard or (metric.loss and metric.loss.guardable):
        ways["guarded"] = plain | {"guard": True}
    if settings.blend or not (metric.loss and metric.loss.target == "none"):
        ways["blend"] = {"blend": True}
    if settings.trim or isinstance(metric, MeanLoss):
        ways["trimmed"] = plain | {"trim": True}
    return ways


def _option(pilot: Pilot, power: float) -> Option:
    forecast, per_unit = Forecast(pilot), pilot.rows / pilot.units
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
        obstacle=None if math.isfinite(units) else _obstacle(pilot),
        _forecast=forecast,
    )


def _obstacle(pilot: Pilot) -> str:
    """Why no size will do."""
    assessment, policy = pilot.assessment, pilot.assessment.policy
    for index, criterion in enumerate(policy.criteria):
        scopes = assessment.scopes(index)
        if criterion.binds and not any(
            all(assessment.evidence(choice, index, scope).shortfall < 0 for scope in scopes)
            for choice in pilot.choices
        ):
            return wording.missed(criterion, demand_of(policy, criterion))
    return wording.BLOCKED if policy.columns.slices else wording.TOO_WIDE
