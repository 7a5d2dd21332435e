"""A plan in plain language."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from riskcert.core.criterion import Criterion
from riskcert.core.errors import InputError
from riskcert.core.verdict import Listing, Verdict
from riskcert.metrics.base import TRIM_REMEDY
from riskcert.metrics.mean_loss import GUARD_REMEDY
from riskcert.report.phrases import about

WAYS = {
    "as_is": "as it is",
    "guarded": "behind the guard",
    "blend": "as a blend",
    "trimmed": "trimmed",
}
BLOCKED = "a slice would look worse, and block the release, too often"
TOO_WIDE = "the bound stays too wide with any number of rows"
_SERVED = {"as_is": "the model itself", "trimmed": "the model itself, on a weaker claim"}
_FEW = 30
_UNSETTLED = 4.0
"""A range of sizes wider than this factor is called out."""


class Sizes(NamedTuple):
    rows: float
    units: float
    low: float
    high: float
    chance: float
    obstacle: str | None


class PilotFacts(NamedTuple):
    rows: int
    units: int
    candidates: int
    differing: int | None


def reason(error: InputError) -> str:
    """An error as one line, with the first of its remedies that is not another way to release."""
    remedies = error.without(TRIM_REMEDY, GUARD_REMEDY).remedies
    return " ".join([error.problem, *remedies[:1]])


def missed(criterion: Criterion, demand: str) -> str:
    return f"on the pilot no update {f'meets {demand!r}' if criterion.text else f'is {demand}'}"


def verdict(
    options: Mapping[str, Sizes],
    unavailable: Mapping[str, str],
    pilot: PilotFacts,
    power: float,
    alpha: float,
) -> Verdict:
    found = {name: option for name, option in options.items() if math.isfinite(option.rows)}
    sizes = [f"{_size(option.rows)} rows {WAYS[name]}" for name, option in found.items()]
    headline = f"PLAN about {', or '.join(sizes)}" if found else "NO SIZE WILL DO"
    findings = [
        f"The chance of a release is then {100 * power:g}%, at alpha {alpha:g}, if the pilot's "
        f"{pilot.rows:,} rows show the population just as it is."
    ] * bool(found)
    findings += [
        f"No size will do {WAYS[name]}: {option.obstacle}."
        for name, option in options.items()
        if name not in found
    ]
    findings += _doubts(options, found, pilot)
    findings += [f"Not possible {WAYS[name]}: {why}" for name, why in unavailable.items()]
    assumed = [
        "The holdout will be drawn like the pilot, for the same models.",
        "The pilot's rows stay out of the holdout, since they guide the choice of its size.",
        "These are forecasts. Only the gate gives a guarantee.",
    ]
    return Verdict(headline, findings, [_listing(options, pilot.units != pilot.rows)], assumed)


def _doubts(
    options: Mapping[str, Sizes], found: Mapping[str, Sizes], pilot: PilotFacts
) -> list[str]:
    def listed(names: list[str]) -> str:
        return " or ".join(WAYS[name] for name in names)

    doubts = []
    if rough := [name for name, option in found.items() if option.high > _UNSETTLED * option.low]:
        endless = any(math.isinf(found[name].high) for name in rough)
        doubts.append(
            f"The pilot is too small to settle the size {listed(rough)}: see the range below. "
            + "It cannot rule out that there is no gain to prove. " * endless
            + "Plan for more, enlarge the pilot, or use a watch, which needs no size."
        )
    if pilot.differing is not None and pilot.differing < _FEW:
        doubts.append(
            f"The models' losses differ on only {pilot.differing:,} of the pilot's "
            f"{'rows' if pilot.units == pilot.rows else 'groups'}, too few to trust even the range."
        )
    if open_ := [
        n for n, option in options.items() if n not in found and math.isfinite(option.low)
    ]:
        doubts.append(f"The pilot is too small to rule out a gain {listed(open_)}, though.")
    if found and pilot.candidates > 1:
        doubts.append("The best of several candidates tends to look better than it is.")
    return doubts


def _listing(options: Mapping[str, Sizes], grouped: bool) -> Listing:
    rows = [
        [
            WAYS[name],
            _size(option.rows),
            *[_size(option.units)] * grouped,
            f"{_size(option.low)} to {_size(option.high)}" if math.isfinite(option.low) else "",
            f"{option.chance:.0%}" if math.isfinite(option.rows) else "",
            _SERVED.get(name, "through apply"),
        ]
        for name, option in options.items()
    ]
    header = ["release", "rows", *["groups"] * grouped, "90% range", "chance", "serve"]
    return Listing(
        "Rows needed; the range and the chance allow for the pilot's error", header, rows
    )


def _size(rows: float) -> str:
    return about(rows) if math.isfinite(rows) else "never"
