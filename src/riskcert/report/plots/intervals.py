"""A gate's picture: an interval per candidate or slice, and the band over the blend weight."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from riskcert.core.types import Floats
from riskcert.report.plots.style import BETTER, INK, NEUTRAL, WORSE, label, new_figure, tidy

MOST_WHISKERS = 80
_CHANGE = "change in risk (negative is better)"


class Whisker(NamedTuple):
    name: str
    lower: float
    estimate: float
    upper: float


class Curve(NamedTuple):
    toward: str
    weights: Floats
    lower: Floats
    estimate: Floats
    upper: Floats
    released: float | None


def draw_gate(
    candidates: Sequence[Whisker], curve: Curve | None, slices: Sequence[Whisker], threshold: float
) -> Figure:
    lists = [("Candidates", candidates), ("Slices", slices)][: 1 + bool(slices)]
    heights = [1.0 + 0.24 * min(len(whiskers), MOST_WHISKERS) for _, whiskers in lists]
    heights = [3.4] * bool(curve) + heights
    figure = new_figure(8.0, sum(heights))
    # Subfigures keep one panel's long names from squeezing the others.
    parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    panels = [tidy(part.subplots()) for part in parts]
    if curve:
        _draw_curve(panels.pop(0), curve, threshold)
    for axes, (title, whiskers) in zip(panels, lists, strict=True):
        _draw_whiskers(axes, title, whiskers, threshold)
    return figure


def _draw_curve(axes: Axes, curve: Curve, threshold: float) -> None:
    weights = curve.weights
    axes.fill_between(
        weights, curve.lower, curve.upper, color=NEUTRAL, alpha=0.22, lw=0, label="certified band"
    )
    axes.plot(weights, curve.estimate, color=INK, lw=1.5, label="holdout estimate")
    proved = np.where(curve.upper <= threshold, curve.upper, np.nan)
    if np.isfinite(proved[1:]).any():
        axes.plot(weights, proved, color=BETTER, lw=2.5, marker=".", label="proved")
    if curve.released is not None:
        height = np.interp(curve.released, weights, curve.estimate)
        axes.plot(curve.released, height, "o", color=BETTER, ms=9, mec="white", label="released")
    axes.axhline(threshold, color=INK, lw=0.8, ls=":")
    axes.xaxis.set_major_formatter(PercentFormatter(1.0))
    axes.set_title("Band over the blend weight", loc="left")
    axes.set_xlabel(f"weight moved from the incumbent to {label(curve.toward, 70)}")
    axes.set_ylabel("change in risk")
    axes.legend(frameon=False, fontsize="small")


def _draw_whiskers(axes: Axes, title: str, whiskers: Sequence[Whisker], threshold: float) -> None:
    if len(whiskers) > MOST_WHISKERS:
        title += f" (the {MOST_WHISKERS // 2} best and worst of {len(whiskers):,})"
        # What is proved goes to the ends, or noisy small slices would crowd it out.
        ranked = sorted(whiskers, key=lambda w: (w.lower > 0, w.upper > threshold, w.estimate))
        whiskers = ranked[: MOST_WHISKERS // 2] + ranked[-MOST_WHISKERS // 2 :]
    names, *columns = zip(*whiskers, strict=True)
    lower, estimate, upper = bounds = np.array(columns)
    # A few very wide intervals, such as those of tiny slices, run off the edge.
    widths = (upper - lower)[np.isfinite(upper - lower)]
    reach = 4 * float(np.median(widths)) if widths.size else 1.0
    seen = np.append(np.clip(bounds, estimate - reach, estimate + reach), [0.0, threshold])
    seen = seen[np.isfinite(seen)]  # An update whose metric is undefined has only its name.
    pad = 0.04 * float(np.ptp(seen)) or 1.0
    left, right = seen.min() - pad, seen.max() + pad
    colours = np.where(upper <= threshold, BETTER, np.where(lower > 0, WORSE, NEUTRAL)).tolist()
    places = np.arange(len(names))
    axes.hlines(places, np.maximum(lower, left), np.minimum(upper, right), colors=colours, lw=3)
    axes.scatter(estimate, places, color=INK, s=14, zorder=3)
    axes.axvline(threshold, color=INK, lw=0.8, ls=":")
    axes.set_yticks(places, [label(name) for name in names])
    axes.set(xlim=(left, right), ylim=(len(names) - 0.4, -0.6), xlabel=_CHANGE)
    axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.set_title(title, loc="left")
