"""A classifier's picture: the ROC and calibration curves of two models on the holdout."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from riskcert.core.verdict import ScoreCurves
from riskcert.report.plots.style import BETTER, INK, NEUTRAL, label, new_figure, tidy


def draw_curves(models: Mapping[str, ScoreCurves]) -> Figure:
    """The incumbent comes first. Scores that are not probabilities have no calibration curve."""
    calibrated = all(curves.predicted for curves in models.values())
    figure = new_figure(8.0, 3.6)
    roc, *others = map(tidy, figure.subplots(1, 1 + calibrated, squeeze=False)[0])
    for (name, curves), colour in zip(models.items(), (NEUTRAL, BETTER), strict=True):
        roc.plot(curves.false_positive_rates, curves.recalls, color=colour, label=label(name))
        for axes in others:
            axes.plot(curves.predicted, curves.observed, color=colour, marker="o", ms=4)
    roc.set(xlabel="false-positive rate", ylabel="recall", xlim=(0, 1), ylim=(0, 1.01))
    roc.set_title("ROC curve", loc="left")
    roc.legend(frameon=False, fontsize="small", loc="lower right")
    for axes in others:
        axes.set(xlabel="mean prediction in each tenth of the rows", ylabel="share of positives")
        axes.set_title("Calibration", loc="left")
    for axes in (roc, *others):
        axes.axline((0, 0), slope=1, color=INK, lw=0.8, ls=":")
    return figure
