"""A watch's picture: the bounds as the rows came in."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from riskcert.core.types import Floats
from riskcert.report.plots.style import BETTER, INK, NEUTRAL, WORSE, new_figure, tidy


def draw_history(looks: Floats, threshold: float, outcome: str) -> Figure:
    """`looks` has a row for each look: the rows so far, lower bound, estimate and upper bound."""
    figure = new_figure(8.0, 3.6)
    axes = tidy(figure.subplots())
    rows, lower, estimate, upper = looks.T
    colour = {"better": BETTER, "worse": WORSE}.get(outcome, NEUTRAL)
    if np.isfinite(looks[-1]).all():
        # The first looks are far wider than the last, so they run off the edge.
        reach = 2 * (upper[-1] - lower[-1]) or 1.0
        low, high = min(lower[-1], threshold) - reach, max(upper[-1], threshold) + reach
        band = np.clip([lower, upper], low - reach, high + reach)
        axes.fill_between(rows, *band, color=NEUTRAL, alpha=0.22, lw=0, label="bounds")
        axes.plot(rows, estimate, color=INK, lw=1.5, label="estimate")
        axes.vlines(rows[-1], lower[-1], upper[-1], color=colour, lw=3, label=outcome)
        axes.set(xlim=(0, 1.03 * rows[-1]), ylim=(low, high))
        axes.legend(frameon=False, fontsize="small")
    axes.axhline(threshold, color=INK, lw=0.8, ls=":")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set(xlabel="rows", ylabel="change in risk (negative is better)")
    axes.set_title("The leading update at each look", loc="left")
    return figure
