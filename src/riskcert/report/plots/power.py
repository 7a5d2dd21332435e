"""A plan's picture: the chance of a release against the number of rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter, StrMethodFormatter

from riskcert.core.types import Floats
from riskcert.report.phrases import about
from riskcert.report.plots.style import BETTER, INK, NEUTRAL, new_figure, tidy


class PowerCurve(NamedTuple):
    name: str
    rows: Floats
    power: Floats
    needed: float
    low: float
    high: float


def draw_power(curves: Sequence[PowerCurve], power: float) -> Figure:
    figure = new_figure(8.0, 4.0)
    axes = tidy(figure.subplots())
    left, right = curves[0].rows[[0, -1]]
    for place, (curve, colour) in enumerate(zip(curves, (INK, NEUTRAL, BETTER), strict=False)):
        found = math.isfinite(curve.needed)
        size = f"{about(curve.needed)} rows" if found else "no size will do"
        axes.plot(curve.rows, curve.power, color=colour, lw=2, label=f"{curve.name}: {size}")
        if found:
            axes.plot(curve.needed, power, "o", color=colour, mec="white", ms=8)
            height = 1.04 + 0.03 * place
            axes.hlines(height, curve.low, min(curve.high, right), color=colour, lw=3, alpha=0.6)
    axes.axhline(power, color=INK, lw=0.8, ls=":")
    axes.set(xscale="log", xlim=(left, right), ylim=(0, 1.13), yticks=[0, 0.2, 0.4, 0.6, 0.8, 1])
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1.0))
    axes.set(xlabel="rows in the holdout", ylabel="chance of a release")
    axes.set_title("Power; each bar is the 90% range of the rows needed", loc="left")
    figure.legend(frameon=False, fontsize="small", loc="outside lower center", ncols=len(curves))
    return figure
