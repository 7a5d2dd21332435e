"""A band's picture: a curve along one direction, or a map of a plane of steps."""

import numpy as np
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from riskcert.core.types import Floats
from riskcert.report.plots.style import BETTER, INK, NEUTRAL, WORSE, new_figure, tidy

_SHADES = LinearSegmentedColormap.from_list("change", ["#8fd0bd", "#ffffff", "#f0b79c"])


def draw_curve(title: str, lengths: Floats, bounds: Floats) -> Figure:
    """`bounds` holds the lower limit, the estimate and the upper limit at each signed length."""
    lower, estimate, upper = bounds
    figure = new_figure(7.0, 4.0)
    axes = tidy(figure.subplots())
    axes.fill_between(lengths, lower, upper, color=NEUTRAL, alpha=0.22, lw=0, label="band")
    axes.plot(lengths, estimate, color=INK, lw=1.5, label="holdout estimate")
    for curve, proved, colour, name in [
        (upper, upper < 0, BETTER, "proved better"),
        (lower, lower > 0, WORSE, "proved worse"),
    ]:
        if proved.any():
            axes.plot(lengths, np.where(proved, curve, np.nan), color=colour, lw=2.5, label=name)
    axes.axhline(0.0, color=INK, lw=0.8, ls=":")
    axes.set(xlabel="length of the step", ylabel="change in risk (negative is better)")
    axes.set_title(title, loc="left")
    axes.legend(frameon=False, fontsize="small")
    return figure


def draw_map(title: str, names: tuple[str, str], x: Floats, y: Floats, bounds: Floats) -> Figure:
    """`bounds` is as for the curve, on the grid (x, y), and NaN outside the region."""
    lower, estimate, upper = np.ma.masked_invalid(bounds)
    figure = new_figure(6.4, 5.6)
    axes = tidy(figure.subplots())
    shading = axes.contourf(x, y, estimate, 15, cmap=_SHADES, norm=CenteredNorm())
    figure.colorbar(shading, label="estimated change in risk")
    handles = axes.plot(0, 0, "+", color=INK, ms=10, label="incumbent")
    proved = []
    for margin, colour, hatch, name in [
        (-upper, BETTER, "///", "proved better"),
        (lower, WORSE, "..", "proved worse"),
    ]:
        if (margin > 0).filled(False).any():
            levels = [1e-9 * margin.max(), 2 * margin.max()]
            area = axes.contourf(x, y, margin, levels, colors="none", hatches=[hatch])
            area.set(edgecolor=colour, linewidth=1.2)
            proved.append(Patch(facecolor="none", edgecolor=colour, hatch=hatch, label=name))
    if upper.min() < 0:
        best = np.where(upper < 0, estimate, np.inf)
        at = np.unravel_index(np.ma.filled(best, np.inf).argmin(), best.shape)
        handles += axes.plot(
            x[at], y[at], "o", color=BETTER, mec="white", ms=9, label="best proved"
        )
    axes.set(xlabel=names[0], ylabel=names[1])
    axes.set_title(title, loc="left")
    figure.legend(handles=[*handles, *proved], loc="outside lower center", ncols=4, frameon=False)
    return figure
