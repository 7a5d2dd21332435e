"""Figures 1 to 3 of the paper, drawn from our runs."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from riskcert.core.types import Floats
from riskcert.paper.experiment.calibrated import METHODS, Runs
from riskcert.paper.experiment.hinge_task import over_seeds
from riskcert.report.plots.style import BETTER, INK, WORSE, new_figure, tidy

_STYLES: dict[str, dict[str, Any]] = {
    "sgd": {"color": WORSE, "linestyle": ":"},
    "gate": {"color": INK, "linestyle": "--"},
    "full_ball": {"color": BETTER, "linestyle": "-"},
}


def batch_size_sweep(results: Mapping[int, Runs]) -> Figure:
    figure, panels = _figure(
        "Figure 1. Batch-size sweep, with standard errors",
        "Batch size",
        "Total upward variation",
        "Unsafe releases (zero by definition if gated)",
        "Harmful releases (risk up by over 0.001)",
    )
    sizes, keys = list(results), ("upward_variation", "unsafe_releases", "harmful_releases")
    for panel, key in zip(panels, keys, strict=True):
        for method, name in METHODS.items():
            mean, error = _mean(np.array([over_seeds(results[b][method])[key] for b in sizes]).T)
            panel.errorbar(sizes, mean, error, marker="o", capsize=3, label=name, **_STYLES[method])
        panel.set_xscale("log", base=2)
        panel.set_xticks(sizes, map(str, sizes))
    panels[0].legend()
    return figure


def mean_trajectories(runs: Runs, batch_size: int) -> Figure:
    figure, panels = _figure(
        f"Figure 2. Means over seeds at batch size {batch_size}",
        "Step",
        "Population risk",
        "Score of the released step (no certificate)",
    )
    for first, (panel, field) in enumerate(zip(panels, ("risks", "scores"), strict=True)):
        for method, name in METHODS.items():
            mean, error = _mean(np.array([getattr(run, field) for run in runs[method]]))
            steps, style = first + np.arange(len(mean)), _STYLES[method]
            panel.plot(steps, mean, label=name, **style)
            panel.fill_between(steps, mean - error, mean + error, color=style["color"], alpha=0.15)
    panels[0].legend()
    return figure


def pathwise(runs: Runs, batch_size: int) -> Figure:
    """The seed shown is the median one by how often Raw SGD is above the gated methods."""
    risks = {method: np.array([run.risks for run in runs[method]]) for method in METHODS}
    above = {method: risks["sgd"] > risks[method] for method in ("gate", "full_ball")}
    counts = np.sum(list(above.values()), axis=(0, 2))
    seed = np.argsort(counts, kind="stable")[len(counts) // 2]
    figure, (single, rates) = _figure(
        f"Figure 3. Pathwise comparison at batch size {batch_size}",
        "Step",
        f"Population risk, seed {seed}",
        "Share of seeds where Raw SGD is above",
    )
    for method, name in METHODS.items():
        single.plot(risks[method][seed], label=name, **_STYLES[method])
    for method, crossed in above.items():
        rates.plot(crossed.mean(axis=0), label=METHODS[method], **_STYLES[method])
    rates.set_ylim(-0.02, 1.02)
    single.legend()
    return figure


def _figure(title: str, across: str, *upright: str) -> tuple[Figure, Any]:
    figure = new_figure(max(10, 4 * len(upright)), 4)
    figure.suptitle(title)
    panels = figure.subplots(1, len(upright))
    for panel, label in zip(panels, upright, strict=True):
        tidy(panel).set(xlabel=across, ylabel=label)
    return figure, panels


def _mean(by_seed: Floats) -> tuple[Floats, Floats]:
    return by_seed.mean(axis=0), by_seed.std(axis=0, ddof=1) / math.sqrt(len(by_seed))
