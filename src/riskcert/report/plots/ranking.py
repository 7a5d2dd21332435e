"""A leaderboard's picture: each model's value, and the ranks that it may hold."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from riskcert.report.plots.style import BETTER, INK, NEUTRAL, label, new_figure, tidy


def draw_ranking(
    values: Mapping[str, float], ranks: Mapping[str, tuple[int, int]], title: str
) -> Figure:
    """`values` lists the models from the best to the worst."""
    count = len(values)
    figure = new_figure(8.0, 1.3 + 0.22 * count)
    by_value, by_rank = map(tidy, figure.subplots(1, 2, sharey=True))
    places = range(count)
    best, worst = zip(*(ranks[name] for name in values), strict=True)
    colours = [BETTER if first == 1 else NEUTRAL for first in best]

    by_value.scatter(list(values.values()), places, color=colours, s=22, zorder=3)
    by_value.grid(axis="y", color=NEUTRAL, alpha=0.2, lw=0.6)
    by_value.set_yticks(places, list(map(label, values)))
    by_value.set(ylim=(count - 0.4, -0.6), xlabel=label(title))
    by_value.xaxis.set_major_locator(MaxNLocator(5))
    by_value.set_title("On the sample", loc="left")

    widths = [last - first + 0.8 for first, last in zip(best, worst, strict=True)]
    by_rank.barh(places, widths, 0.5, [first - 0.4 for first in best], color=colours)
    by_rank.scatter(range(1, count + 1), places, color=INK, s=10, zorder=3)
    by_rank.set(xlim=(0.4, count + 0.6), xlabel="rank (green: may be the best)")
    by_rank.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    by_rank.set_title("Proved range of ranks", loc="left")
    return figure
