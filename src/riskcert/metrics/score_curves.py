"""The ROC and calibration curves of a classifier's scores, small enough to keep in a decision."""

import numpy as np

from riskcert.core.types import Floats
from riskcert.core.verdict import ScoreCurves
from riskcert.metrics.held_rows import HeldRows
from riskcert.metrics.setup import Mixture
from riskcert.metrics.uncertified import RocPoints

_POINTS, _BINS = 200, 10


def score_curves(rows: HeldRows, update: Mixture | None) -> ScoreCurves:
    """The curves of what an update serves, or for None of the incumbent. Both classes occur."""
    setup, positive = rows.metric.setup, rows.y == 1
    scores, weights = rows.served_scores(update), rows.weights(setup.pooled)
    roc = RocPoints.of(positive, scores, weights)
    kept = np.unique(np.linspace(0, roc.weights.size - 1, _POINTS).round().astype(np.intp))
    false_rates, true_rates = (
        (0.0, *rates[:, kept].T.ravel().tolist(), 1.0)
        for rates in (roc.false_rates, roc.true_rates)
    )
    predicted = observed = np.empty(0)
    if scores.min() >= 0 and scores.max() <= 1:
        predicted, observed = _calibration(scores, positive, weights)
    return ScoreCurves(false_rates, true_rates, tuple(predicted.tolist()), tuple(observed.tolist()))


def _calibration(
    scores: Floats, positive: np.ndarray, weights: Floats | None
) -> tuple[Floats, Floats]:
    """The mean score and the share of positives in each tenth of the rows."""
    bins = np.quantile(scores, np.arange(1, _BINS) / _BINS).searchsorted(scores)
    weights = np.ones(scores.size) if weights is None else weights
    sizes, predicted, observed = (np.bincount(bins, weights * x) for x in (1, scores, positive))
    filled = sizes > 0
    return predicted[filled] / sizes[filled], observed[filled] / sizes[filled]
