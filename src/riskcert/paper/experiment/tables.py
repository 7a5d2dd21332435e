"""The reproduction's results as tables, beside the figures that the paper prints."""

from collections.abc import Mapping
from typing import NamedTuple

from riskcert.core.types import Floats
from riskcert.paper.experiment.calibrated import METHODS, TABLE_BATCH_SIZE, Runs
from riskcert.paper.experiment.hinge_task import over_seeds

COLUMNS = {
    "final_risk": ("Final risk", 4),
    "upward_jumps": ("Upward jumps", 2),
    "upward_variation": ("Upward variation", 4),
    "unsafe_releases": ("Unsafe releases", 2),
    "accepted_steps": ("Accepted steps", 2),
    "harmful_releases": ("Harmful releases", 2),
}
"""Each measure's heading and decimal places."""

PUBLISHED = {
    "sgd": ((0.8408, 0.0080), (28.00, 3.13), (0.2237, 0.0610), (24.58, 3.09), (60.00, 0.00)),
    "gate": ((0.8530, 0.0170), (0.00, 0.00), (0.0000, 0.0000), (0.00, 0.00), (1.83, 0.72)),
    "full_ball": ((0.8394, 0.0051), (3.33, 2.02), (0.0160, 0.0140), (0.00, 0.00), (11.50, 3.26)),
}
"""The paper's Table 1: the mean and standard deviation of the first five measures."""

READING = (
    "Reading taken, where the paper is silent: start at θ = 0; class means ±0.6·(1, 0.5), which is "
    "a guess fitted to its final risks; mini-batches drawn without replacement, and the score "
    "computed on the mini-batch; the polar Taylor budget (71); the exact crossing term with range "
    "B‖v‖ and a list of 321 steps, for the gate too."
)
WARNING = (
    "The 0.15 multiplier is no guarantee. It shrinks the Bernstein radii far below any valid "
    "constant, and the score is reused on the rows that chose the step. The gated methods have no "
    "unsafe releases by definition, since that count needs a positive score; harmful releases "
    "counts every released step that raised the risk by more than 0.001."
)
TRUE_LEVEL = (
    "These start from θ = 0 on the same 1,200 draws, scaled by constants fixed beforehand. The "
    "chance that a method releases any harmful step is at most 5%."
)


class ResultTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def comparison(runs: Runs, batch_size: int) -> ResultTable:
    """Table 1, with the paper's figures where it has them."""
    rows = []
    for method, name in METHODS.items():
        measures = over_seeds(runs[method])
        ours = [(measures[key].mean(), measures[key].std(ddof=1)) for key in COLUMNS]
        sources = {"ours": ours}
        if batch_size == TABLE_BATCH_SIZE:
            sources["paper"] = list(PUBLISHED[method])
        for source, figures in sources.items():
            cells = [
                f"{mean:.{places}f} ({spread:.{places}f})"
                for (mean, spread), (_, places) in zip(figures, COLUMNS.values(), strict=False)
            ]
            rows.append([name, source, *cells, *[""] * (len(COLUMNS) - len(cells))])
    title = (
        f"Table 1, batch size {batch_size}: mean (standard deviation) over {len(runs['sgd'])} seeds"
    )
    return ResultTable(
        title, ["Method", "Source", *(heading for heading, _ in COLUMNS.values())], rows
    )


def by_batch_size(results: Mapping[int, Runs]) -> ResultTable:
    rows = [
        [str(size), name, *_means(over_seeds(runs[method]), *COLUMNS)]
        for size, runs in results.items()
        for method, name in METHODS.items()
    ]
    header = ["Batch", "Method", *(heading for heading, _ in COLUMNS.values())]
    return ResultTable("Means by batch size (Figure 1)", header, rows)


def at_true_level(results: Mapping[str, Mapping[str, Floats]]) -> ResultTable:
    keys = ("final_risk", "upward_jumps", "accepted_steps")
    rows = [
        [name, *_means(measures, *keys), f"{measures['gain'].mean():.0%}"]
        for name, measures in results.items()
    ]
    header = ["Method", *(COLUMNS[key][0] for key in keys), "Share of the available gain"]
    return ResultTable("The same data at a true 5% level", header, rows)


def _means(measures: Mapping[str, Floats], *keys: str) -> list[str]:
    return [f"{measures[key].mean():.{COLUMNS[key][1]}f}" for key in keys]
