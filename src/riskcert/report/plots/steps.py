"""The picture of a step or a path in the coefficients."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from riskcert.core.types import Floats
from riskcert.report.plots.style import BETTER, INK, NEUTRAL, new_figure, tidy

_SHOWN = 10


def draw_step(
    title: str, bounds: tuple[float, float, float], margin: float, moves: Floats
) -> Figure:
    """`bounds` are lower, estimate and upper; `moves` are each stage less the incumbent."""
    figure = new_figure(7.0, 4.6)
    figure.suptitle(title)
    risk, coefficients = map(tidy, figure.subplots(2, height_ratios=[1, 4]))

    lower, estimate, upper = bounds
    colour = BETTER if upper <= -margin else NEUTRAL
    risk.plot([lower, upper], [0, 0], "|-", color=colour, linewidth=2, markersize=14)
    risk.plot(estimate, 0, "o", color=colour)
    risk.axvline(-margin, color=INK, linestyle="--", linewidth=1)
    risk.set(yticks=[], xlabel="Change in risk (released if wholly left of the dashed line)")

    flat = moves.reshape(len(moves), -1)
    largest = np.argsort(-np.abs(flat[-1]))[:_SHOWN]
    names = [f"θ{list(map(int, np.unravel_index(i, moves.shape[1:])))}" for i in largest]
    if len(moves) > 2:
        coefficients.plot(flat[:, largest], ".-", label=names)
        coefficients.legend(fontsize="small", ncols=2)
        coefficients.xaxis.set_major_locator(MaxNLocator(integer=True))
        coefficients.set(xlabel="Step", ylabel="Change in coefficient")
    else:
        coefficients.barh(names[::-1], flat[-1, largest[::-1]], color=colour)
        coefficients.set(xlabel="Change in coefficient, largest first")
    return figure
