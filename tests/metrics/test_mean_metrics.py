"""The metrics that are means: their values against scikit-learn's, and their bounds' coverage."""

import itertools
import math

import numpy as np
import pytest
from coverage_checks import assert_caught, assert_covers
from populations import classification
from sklearn import metrics

import riskcert as rc
from riskcert.bounds import trimming
from riskcert.bounds.summary import Summary
from riskcert.metrics import mean_evidence

Y, OLD, NEW = classification()
RNG = np.random.default_rng(0)
SALES = RNG.gamma(4, 5, 3000)
FORECASTS = [SALES * np.exp(RNG.normal(0, noise, 3000)) for noise in (0.3, 0.2)]
WEIGHTS = RNG.uniform(0, 2, len(Y))


def values(decision, index=0):
    return decision.criteria[index].incumbent, decision.criteria[index].candidate


def cost(y, flagged, sample_weight=None):
    return np.average(np.array([[0, 1], [5, 0]])[y, 1 * flagged], weights=sample_weight)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "score"),
    [
        ("accuracy", metrics.accuracy_score),
        ("zero_one", metrics.zero_one_loss),
        ("recall", metrics.recall_score),
        ("specificity", lambda y, p, **kw: metrics.recall_score(y, p, pos_label=0, **kw)),
        ("fpr", lambda y, p, **kw: 1 - metrics.recall_score(y, p, pos_label=0, **kw)),
        ("cost:1,5", cost),
    ],
)
def test_rates_at_a_threshold_for_each_model(name, score, weighted):
    weights = {"sample_weight": WEIGHTS} if weighted else {}
    logit, thresholds = np.log(NEW["better"] / (1 - NEW["better"])), {"incumbent": 0.3, "new": -0.2}
    limit = {"max_weight": 2} if weighted else {}
    decision = rc.gate(Y, OLD, {"new": logit}, name, threshold=thresholds, **weights, **limit)
    expected = score(Y, OLD > 0.3, **weights), score(Y, logit > -0.2, **weights)
    assert values(decision) == pytest.approx(expected)
    result = decision.criteria[0]
    assert result.lower < result.change < result.upper
    assert decision.threshold == (-0.2 if decision.released else 0.3)


@pytest.mark.parametrize(
    ("name", "score"),
    [
        ("mae", metrics.mean_absolute_error),
        ("neg_mean_squared_error", metrics.mean_squared_error),
        ("rmse", metrics.root_mean_squared_error),
        ("mape", metrics.mean_absolute_percentage_error),
        ("wape", lambda y, p: np.abs(p - y).sum() / y.sum()),
        (lambda y, p: np.abs(y - p), metrics.mean_absolute_error),
        (lambda y, p: y - p if y > p else p - y, metrics.mean_absolute_error),
    ],
)
def test_errors_of_a_forecast(name, score):
    decision = rc.gate(SALES, *FORECASTS, metric=name, trim=True)
    assert values(decision) == pytest.approx([score(SALES, each) for each in FORECASTS])
    assert decision.released
    assert decision.estimate < decision.upper < 0
    assert decision.criteria[0].left_out == pytest.approx(1 - 0.005 ** (1 / 3000))
    assert "0.18%" in decision.verdict().headline


@pytest.mark.parametrize(
    "function", [metrics.mean_absolute_error, lambda y, p: (p - y.mean()) ** 2]
)
def test_a_function_that_is_no_loss_of_one_row_is_refused(function):
    with pytest.raises(rc.InputError, match="The function"):
        rc.gate(SALES, *FORECASTS, metric=function, trim=True)


def test_ratios_of_sums():
    words = RNG.integers(5, 200, 400)
    old = words * RNG.normal(3, 0.2, 400)
    new = old + words * RNG.normal(0.002, 0.02, 400)
    options = {"per": words, "trim": True}
    rate = rc.gate(None, old, new, "loss", margin=-0.01, **options)
    assert values(rate) == pytest.approx([old.sum() / words.sum(), new.sum() / words.sum()])
    assert rate.released
    close = rc.gate(None, old, new, "perplexity", relative_margin=-0.01, **options)
    assert values(close) == pytest.approx(np.exp(values(rate)))
    assert close.released
    assert not rc.gate(None, old, new, "perplexity", relative_margin=-0.001, **options).released
    assert rc.gate(None, old, new, "perplexity", margin=-0.2, **options).released
    assert not rc.gate(None, old, new, "perplexity", margin=-0.02, **options).released


def test_metrics_of_queries_average_over_ties():
    relevance = RNG.integers(0, 3, (60, 5)) * (RNG.random((60, 5)) < 0.5)
    old, new = (np.round(skill * relevance + RNG.normal(size=(60, 5))) for skill in (0.2, 2.0))
    order = RNG.permutation(300)
    columns = [each.ravel()[order] for each in (relevance, old, new)]
    queries = np.repeat(np.arange(60), 5)[order]
    ndcg = rc.gate(*columns, "ndcg@3", groups=queries)
    assert values(ndcg) == pytest.approx(
        [metrics.ndcg_score(relevance, s, k=3) for s in (old, new)]
    )
    assert (ndcg.released, ndcg.units) == (True, 60)

    def reciprocal(hits, scores):
        orders = (sorted(p, key=lambda i: -scores[i]) for p in itertools.permutations(range(5)))
        return np.mean([1 / (1 + np.argmax(hits[each])) for each in orders]) * hits.any()

    expected = [np.mean(list(map(reciprocal, relevance > 0, each))) for each in (old, new)]
    assert values(rc.gate(*columns, "mrr", groups=queries)) == pytest.approx(expected)
    with pytest.raises(rc.InputError, match="`groups`"):
        rc.gate(*columns, "mrr")


def test_the_trimmed_bound_covers_the_mean_without_its_stated_share():
    """On the uniform law, the mean of the lowest 1 - p is (1 - p) / 2."""
    samples = [Summary.of(x) for x in np.random.default_rng(1).random((400, 110))]
    uppers = np.array([trimming.trimmed_upper(sample, 0.2) for sample in samples])
    truth = (1 - trimming.left_out(110, 0.2)) / 2
    assert_covers((uppers < truth).sum(), 400, 0.2)
    means = np.array([sample.mean for sample in samples])
    assert_caught((means - 0.3 * (uppers - means) < truth).sum(), 400, 0.2)


@pytest.mark.parametrize("count", [104, 5000])
def test_the_share_left_out_is_exact(count):
    """The largest of n values misses the top share p with probability (1 - p)ⁿ."""
    assert (1 - trimming.left_out(count, 0.05)) ** count == pytest.approx(0.005)
    assert trimming.fewest_units(0.05) == 104


def test_trimming_releases_under_rare_harm_and_says_what_it_left_out():
    change = np.where(np.arange(100_000) < 20, 1e4, -0.1 + RNG.normal(0, 0.1, 100_000))
    decision = rc.gate(None, np.zeros(500), change[20:520], "loss", trim=True)
    kept = np.sort(change)[: math.floor(len(change) * (1 - decision.criteria[0].left_out))]
    assert change.mean() > 0 > decision.upper > kept.mean()
    assert decision.lower == -math.inf
    with pytest.raises(rc.InputError, match="at least 104 rows"):
        rc.gate(None, np.zeros(50), change[20:70], "loss", trim=True)
    assert not rc.gate(SALES, FORECASTS[0], FORECASTS[0] + 0, "mae", trim=True).released


def test_a_retain_that_a_range_caused_names_trim():
    decision = rc.gate(Y[:600], OLD[:600], NEW["better"][:600], "log")
    assert not decision.released
    assert "`trim=True` would have released" in decision.notes[0]
    assert rc.gate(Y[:600], OLD[:600], NEW["better"][:600], "log", trim=True).released


def boundary_cases():
    """Populations of 2,000 rows on which the demand is missed by a hair."""
    rng = np.random.default_rng(2)
    y = np.arange(2000) % 2
    old, new = rng.uniform(0.2, 1, (2, 2000))
    sizes = rng.uniform(1, 2, 2000)
    root = math.sqrt(np.mean(new**2)) - math.sqrt(np.mean(old**2))
    ratio = (new.sum() - old.sum()) / sizes.sum()
    hits = np.mean(new[y == 1] > 0.5)
    scores, errors = {"support": (0, 1)}, {"target_range": (0, 1)}
    return {
        "relative": (
            None,
            old,
            new,
            f"loss <= incumbent * {new.mean() / old.mean() - 1e-9}",
            scores,
        ),
        "fixed": (None, old, new, f"score >= {new.mean() + 1e-9}", scores),
        "recall": (y, old, new, f"recall >= {hits + 1e-9}", {}),
        "per": (None, old, new, f"loss <= incumbent {ratio - 1e-9:+}", scores | {"per": sizes}),
        "root": (0 * old, old, new, f"rmse <= incumbent {root - 1e-9:+}", errors),
    }


@pytest.mark.parametrize("case", boundary_cases())
def test_a_requirement_that_is_just_missed_is_rarely_met(case, monkeypatch):
    y, old, new, requirement, options = boundary_cases()[case]
    options = options | ({"max_per": 2} if "per" in options else {})

    def releases():
        for rows in np.random.default_rng(3).integers(2000, size=(120, 150)):
            given = {k: v[rows] if k == "per" else v for k, v in options.items()}
            columns = (None if each is None else each[rows] for each in (y, old, new))
            yield rc.gate(
                *columns, require=requirement, alpha=0.2, accept="no-skill", **given
            ).released

    assert_covers(sum(releases()), 120, 0.2)
    exact = mean_evidence.dirichlet_upper
    monkeypatch.setattr("riskcert.gating.assessment._HOPELESS", 0.0)
    monkeypatch.setattr(
        mean_evidence, "dirichlet_upper", lambda s, *rest: s.mean + 0.1 * (exact(s, *rest) - s.mean)
    )
    assert_caught(sum(releases()), 120, 0.2)
