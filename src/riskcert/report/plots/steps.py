"""The pictures of a step, a path and a run of checkpoints."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from riskcert.core.decision import Decision
from riskcert.core.types import Floats
from riskcert.report.plots.style import BETTER, INK, NEUTRAL, label, new_figure, tidy

_SHOWN = 10


def draw_bounds(decision: Decision) -> Figure:
    """The bounds on the change in risk alone."""
    figure = new_figure(7.0, 1.8)
    _bounds(tidy(figure.subplots()), decision)
    return figure


def draw_step(decision: Decision, moves: Floats, features: Sequence[str] | None) -> Figure:
    """The bounds, and the coefficients that move most. `moves` are each stage less the first."""
    figure, axes = _below_bounds(decision)
    flat = moves.reshape(len(moves), -1)
    largest = np.argsort(-np.abs(flat[-1]))[:_SHOWN]
    places = [list(map(int, np.unravel_index(i, moves.shape[1:]))) for i in largest]
    names = [
        f"{label(features[place[0]])} {place[1:] or ''}".strip() if features else f"θ{place}"
        for place in places
    ]
    if len(moves) > 2:
        axes.legend(axes.plot(flat[:, largest], ".-"), names, fontsize="small", ncols=2)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel="Step", ylabel="Change in coefficient")
    else:
        rows = np.arange(len(names))
        axes.barh(rows, flat[-1, largest[::-1]], color=_colour(decision.released))
        axes.set_yticks(rows, names[::-1])
        axes.set(xlabel="Change in coefficient, largest first")
    return figure


def draw_checkpoints(decision: Decision, tests: Sequence[tuple[object, float, bool]]) -> Figure:
    """The bounds, and each checkpoint's estimated change in risk against its rival."""
    figure, axes = _below_bounds(decision)
    names, estimates, passed = zip(*tests, strict=True)
    places = np.arange(len(tests))
    axes.bar(places, estimates, color=list(map(_colour, passed)))
    every = 1 + len(tests) // _SHOWN
    axes.set_xticks(places[::every], [label(str(name), 12) for name in names[::every]])
    axes.set(xlabel="Checkpoint (green if proved)", ylabel="Estimated change in risk")
    return figure


def _below_bounds(decision: Decision) -> tuple[Figure, Axes]:
    figure = new_figure(7.0, 4.6)
    top, below = map(tidy, figure.subplots(2, height_ratios=[1, 4]))
    _bounds(top, decision)
    return figure, below


def _bounds(axes: Axes, decision: Decision) -> None:
    colour = _colour(decision.released)
    ends = [decision.lower, decision.upper]
    axes.plot(ends, [0, 0], "|-", color=colour, linewidth=2, markersize=14)
    axes.plot(decision.estimate, 0, "o", color=colour)
    axes.axvline(-decision.margin, color=INK, linestyle="--", linewidth=1)
    axes.set_title(label(decision.verdict().headline, 80))
    axes.set(yticks=[], xlabel="Change in risk (released if wholly left of the dashed line)")


def _colour(proved: bool) -> str:
    return BETTER if proved else NEUTRAL
