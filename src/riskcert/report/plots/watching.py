"""A watch's picture: the bounds as the rows came in."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from riskcert.core.decision import ComparisonDecision
from riskcert.report.plots.style import BETTER, INK, NEUTRAL, WORSE, new_figure, tidy


def draw_history(
    decision: ComparisonDecision, history: Sequence[Sequence[float]], outcome: str
) -> Figure:
    """`history` has the rows, lower bound, estimate and upper bound at each earlier look.

    The change is drawn in the metric's own direction.
    """
    looks = np.array([*history, (decision.n, decision.lower, decision.estimate, decision.upper)])
    threshold = -decision.margin if math.isfinite(decision.margin) else 0.0
    if decision.higher_is_better:
        looks, threshold = looks[:, [0, 3, 2, 1]] * [1, -1, -1, -1], -threshold
    figure = new_figure(8.0, 3.6)
    axes = tidy(figure.subplots())
    rows, lower, estimate, upper = looks.T
    colour = {"better": BETTER, "worse": WORSE}.get(outcome, NEUTRAL)
    if np.isfinite(looks[-1]).all():
        # The first looks are far wider than the last, so they run off the edge.
        room = 2 * (upper[-1] - lower[-1]) or 1.0
        low, high = min(lower[-1], threshold) - room, max(upper[-1], threshold) + room
        band = np.clip([lower, upper], low - room, high + room)
        axes.fill_between(rows, *band, color=NEUTRAL, alpha=0.22, lw=0, label="bounds")
        axes.plot(rows, estimate, color=INK, lw=1.5, label="estimate")
        axes.vlines(rows[-1], lower[-1], upper[-1], color=colour, lw=3, label=outcome)
        axes.set(xlim=(0, 1.03 * rows[-1]), ylim=(low, high))
        axes.legend(frameon=False, fontsize="small")
    axes.axhline(threshold, color=INK, lw=0.8, ls=":")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    better = "positive" if decision.higher_is_better else "negative"
    axes.set(xlabel="rows", ylabel=f"change ({better} is better)")
    title = f"The leading update's {decision.quantity} at each look"
    axes.set_title(title, loc="left", parse_math=False)
    return figure
