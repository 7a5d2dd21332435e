"""`gate`, for columns held in Python."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from riskcert.gating.decision import GateDecision
from riskcert.gating.gate_table import gate_table
from riskcert.gating.holdout import question
from riskcert.metrics.as_metric import MetricLike


def gate(
    y: Any,
    incumbent: Any,
    candidates: Any,
    loss: MetricLike | None = None,
    *,
    metric: MetricLike | None = None,
    X: Any = None,
    require: str | Sequence[str] = (),
    show: str | Sequence[str] = (),
    threshold: float | Mapping[str, float] | None = None,
    alpha: float = 0.05,
    margin: float = 0.0,
    relative_margin: float | None = None,
    blend: bool = False,
    groups: Any = None,
    average: Literal["rows", "groups"] | None = None,
    slices: Any = None,
    slice_margin: float | None = None,
    sample_weight: Any = None,
    per: Any = None,
    strata: Any = None,
    proxy: tuple[Any, Any] | None = None,
    trim: bool = False,
    guard: bool | None = None,
    support: Sequence[float] | None = None,
    max_change: float | None = None,
    target_range: Sequence[float] | None = None,
    max_weight: float | None = None,
    max_per: float | None = None,
    max_group_size: int | None = None,
    classes: Sequence[object] | None = None,
    positive: object = None,
    accept: str | Sequence[str] = (),
) -> GateDecision:
    """Release the best update that the holdout proves to meet every criterion, if any.

    Parameters
    ----------
    y : array-like or None
        The true values or labels; None for the metrics "loss", "score" and "perplexity".
    incumbent : array-like
        Today's predictions: a column, or a matrix of class probabilities.
    candidates : mapping, data frame or array-like
        The new models' predictions by name, or those of one model.
    loss, metric : str, Metric, Loss or callable
        Two names for one option: the main metric, which must be proved better and which ranks
        the candidates. A name such as "auc", "log", "rmse" or "pinball:0.9", or a function of the
        targets and the predictions that returns each row's loss.
    X : array-like or data frame, optional
        The holdout's features. `incumbent` and `candidates` are then fitted models from
        scikit-learn, XGBoost, LightGBM or MLflow, or functions of `X`.
    require : str or sequence of str
        Further demands, such as "recall >= incumbent - 0.01", "brier <= incumbent * 1.02" or
        "auc >= 0.7 for each region". Without a main metric, no gain is needed.
    show : str or sequence of str
        Metrics to show as estimates, with no bound.
    threshold : float or mapping of str to float
        A row is positive when its score exceeds this; 0.5 by default, for probabilities. A
        mapping gives one for "incumbent" and one for each candidate.
    alpha : float
        The probability that the guarantee fails.
    margin : float
        The gain to prove, in the main metric's units. A negative one allows that much harm.
    relative_margin : float, optional
        The same as a share of the incumbent's value: -0.01 allows 1% harm.
    blend : bool
        Also consider weighted averages of the candidates and the incumbent.
    groups : array-like, optional
        The sampling unit of each row, such as its user, where rows are not independent.
    average : {"groups", "rows"}, optional
        Whether groups weigh equally or all their rows are pooled. By default groups weigh
        equally, and the gate stops to ask if pooling would point the other way.
    slices : array-like or mapping, optional
        A column, or columns by name, that divide the rows. A slice that looks worse in the main
        metric blocks a release, and requirements can be "for each" of its values.
    slice_margin : float, optional
        A margin in the main metric that every slice must be proved to meet.
    sample_weight : array-like, optional
        Each row's weight.
    per : array-like, optional
        Each row's size, such as its words. The metric is then the values' sum over its sum.
    strata : array-like, optional
        Parts of fixed size that weigh equally, such as the tasks of a suite.
    proxy : (array-like, mapping), optional
        A judge's scores of the incumbent and of the candidates on every item. The models' own
        columns then hold people's scores on a random few, and NaN elsewhere. The claim is about
        people's scores, however biased the judge is.
    trim : bool
        Do without a range, by leaving the worst 5/n or so of the population out of the claim.
    guard : bool, optional
        Do without a range, by serving the incumbent wherever the models disagree more than they
        did in the holdout. By default it is on for a blend that has no declared range.
    support : (float, float), optional
        The range of a row's loss or score.
    max_change : float, optional
        The most that one row's loss can change.
    target_range : (float, float), optional
        The range of the target and, without the guard, of the predictions.
    max_weight, max_per, max_group_size : float, optional
        Limits that no row's weight, no row's `per` and no group's size can exceed.
    classes : sequence, optional
        The class labels in the order of the predictions. For two, pass [negative, positive].
    positive : label, optional
        Of two classes, the one whose probability or score the predictions are.
    accept : str or sequence of str
        Checks that the data is known to fail for a harmless reason, by name.

    Returns
    -------
    GateDecision

    Notes
    -----
    With probability at least 1 - alpha, whatever is released meets every criterion on the
    population (docs/proofs/gate.md). This assumes that rows, or groups, are independent draws from
    it, and that the models and these settings were fixed before seeing them. A declared range
    must hold for the whole population, so never read it off the sample.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=2000)
    >>> old, new = (1 / (1 + np.exp(rng.normal(skill * (1 - 2 * y)))) for skill in (0.5, 1.0))
    >>> decision = rc.gate(y, old, {"new": new}, metric="brier", require="recall >= incumbent")
    >>> decision.released, [criterion.met for criterion in decision.criteria]
    (True, [True, True])
    """
    return gate_table(*question(**locals()))
