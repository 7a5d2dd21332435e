"""A gate's picture: an interval per candidate or slice, and the band over the blend weight."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from riskcert.core.types import Floats
from riskcert.report.plots.style import BETTER, INK, NEUTRAL, WORSE, label, new_figure, tidy

MOST_WHISKERS = 80


class Whisker(NamedTuple):
    """Unless `proved` says otherwise, an interval is shown as proved if it clears the threshold."""

    name: str
    lower: float
    estimate: float
    upper: float
    proved: bool | None = None


class BandCurve(NamedTuple):
    toward: str
    weights: Floats
    lower: Floats
    estimate: Floats
    upper: Floats
    released: float | None

    @classmethod
    def of(cls, toward: str, lines: Sequence[Sequence[float]], released: float | None) -> Self:
        weights, lower, estimate, upper = np.array(lines)
        return cls(toward, weights, lower, estimate, upper, released)


def draw_gate(
    candidates: Sequence[Whisker],
    curve: BandCurve | None,
    slices: Sequence[Whisker],
    threshold: float,
    quantity: str = "risk",
    higher_is_better: bool = False,
) -> Figure:
    """The bounds are on the change in risk; they are drawn in the metric's own direction."""
    sign = -1 if higher_is_better else 1
    change = f"change in {label(quantity, 60)}"
    lists = [("Candidates", candidates), ("Slices", slices)][: 1 + bool(slices)]
    heights = [1.0 + 0.24 * min(len(whiskers), MOST_WHISKERS) for _, whiskers in lists]
    heights = [3.4] * bool(curve) + heights
    figure = new_figure(8.0, sum(heights))
    # Subfigures keep one panel's long names from squeezing the others.
    parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    panels = [tidy(part.subplots()) for part in parts]
    if curve:
        _draw_curve(panels[0], curve, threshold, sign)
        panels.pop(0).set_ylabel(change)
    for axes, (title, whiskers) in zip(panels, lists, strict=True):
        defined = [each for each in whiskers if not np.isnan(each.estimate)]
        _draw_whiskers(axes, title, defined, threshold if whiskers is candidates else 0.0, sign)
        axes.set_xlabel(f"{change} ({'positive' if higher_is_better else 'negative'} is better)")
    return figure


def _draw_curve(axes: Axes, curve: BandCurve, threshold: float, sign: int) -> None:
    weights, estimate = curve.weights, sign * curve.estimate
    ends = sign * curve.lower, sign * curve.upper
    axes.fill_between(weights, *ends, color=NEUTRAL, alpha=0.22, lw=0, label="certified band")
    axes.plot(weights, estimate, color=INK, lw=1.5, label="holdout estimate")
    proved = np.where(curve.upper <= threshold, sign * curve.upper, np.nan)
    if np.isfinite(proved[1:]).any():
        axes.plot(weights, proved, color=BETTER, lw=2.5, marker=".", label="proved")
    if curve.released is not None:
        height = np.interp(curve.released, weights, estimate)
        axes.plot(curve.released, height, "o", color=BETTER, ms=9, mec="white", label="released")
    axes.axhline(sign * threshold, color=INK, lw=0.8, ls=":")
    axes.xaxis.set_major_formatter(PercentFormatter(1.0))
    axes.set_title("Band over the blend weight", loc="left")
    axes.set_xlabel(f"weight moved from the incumbent to {label(curve.toward, 70)}")
    axes.legend(frameon=False, fontsize="small")


def _draw_whiskers(
    axes: Axes, title: str, whiskers: Sequence[Whisker], threshold: float, sign: int
) -> None:
    if not whiskers:
        return
    if len(whiskers) > MOST_WHISKERS:
        title += f" (the {MOST_WHISKERS // 2} best and worst of {len(whiskers):,})"
        # What is proved goes to the ends, or noisy small slices would crowd it out.
        ranked = sorted(whiskers, key=lambda w: (w.lower > 0, w.upper > threshold, w.estimate))
        whiskers = ranked[: MOST_WHISKERS // 2] + ranked[-MOST_WHISKERS // 2 :]
    names, *columns, stated = zip(*whiskers, strict=True)
    lower, estimate, upper = bounds = np.array(columns)
    # A few very wide intervals, such as those of tiny slices, run off the edge.
    widths = (upper - lower)[np.isfinite(upper - lower)]
    span = 4 * float(np.median(widths)) if widths.size else 1.0
    seen = np.append(np.clip(bounds, estimate - span, estimate + span), [0.0, threshold])
    pad = 0.04 * float(np.ptp(seen)) or 1.0
    left, right = seen.min() - pad, seen.max() + pad
    proved = np.where([each is None for each in stated], upper <= threshold, np.array(stated, bool))
    colours = np.where(proved, BETTER, np.where(lower > 0, WORSE, NEUTRAL)).tolist()
    places = np.arange(len(names))
    ends = sign * np.maximum(lower, left), sign * np.minimum(upper, right)
    axes.hlines(places, *ends, colors=colours, lw=3)
    axes.scatter(sign * estimate, places, color=INK, s=14, zorder=3)
    axes.axvline(sign * threshold, color=INK, lw=0.8, ls=":")
    axes.set_yticks(places, [label(name) for name in names])
    axes.set(xlim=sorted([sign * left, sign * right]), ylim=(len(names) - 0.4, -0.6))
    axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.set_title(title, loc="left")
