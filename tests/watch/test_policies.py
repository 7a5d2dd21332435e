"""Every metric and every form of criterion in a watch."""

import pickle

import numpy as np
import pytest
from coverage_checks import assert_caught, assert_covers
from populations import classification
from sklearn.linear_model import LogisticRegression

import riskcert as rc

Y, OLD, MODELS = classification()
NEW, ROW, ALPHA = MODELS["better"], np.arange(4000), 0.3
UNIT = {"target_range": (0, 1)}
WEIGHTED = {"sample_weight": 1 + ROW % 3, "max_weight": 3}
COLUMNS = ("groups", "slices", "sample_weight", "per")


def watched(y, old, new, cuts=(1, 40, 2000), **options):
    columns = {name: options.pop(name) for name in COLUMNS if name in options}
    watch = rc.Watch(**options)
    for rows in np.split(np.arange(len(old)), cuts):
        cut = {name: values[rows] for name, values in columns.items()}
        decision = watch.update(None if y is None else y[rows], old[rows], new[rows], **cut)
    return decision


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "rmse", **UNIT},
        {"metric": "rmse", "relative_margin": 0.01, **UNIT, **WEIGHTED},
        {"metric": "rmse", "margin": 0.005, "slice_margin": -0.02, "slices": ROW % 2, **UNIT},
        {"metric": "wape", **UNIT},
        {"metric": "mae", "per": 1.0 + ROW % 4, "max_per": 4, "margin": 0.001, **UNIT},
        {"metric": "recall", "threshold": {"incumbent": 0.5, "candidate": 0.3}},
        {"metric": "cost:1,5", "threshold": 0.3, "show": ["f1", "auc", "log"]},
        {"metric": "precision", **WEIGHTED},
        {
            "metric": "f2",
            "margin": -0.03,
            "groups": ROW // 2,
            "average": "rows",
            "max_group_size": 2,
        },
        {"metric": "f1", "groups": ROW // 2, "relative_margin": -0.01},
        {"metric": "balanced_accuracy", "margin": -0.02},
        {"metric": "macro_f1", "margin": -0.02},
        {
            "metric": "gini",
            "require": ["auc >= 0.7", "auc >= incumbent * 0.99 for each slice"],
            "slices": ROW % 2,
        },
        {"metric": "ndcg@3", "groups": ROW // 8, "margin": -0.01},
        {
            "require": ["accuracy >= 0.6 for each slice", "brier <= incumbent * 1.01"],
            "slices": ROW % 3,
        },
    ],
    ids=lambda options: str(options.get("metric")),
)
def test_a_watch_measures_what_the_gate_does_and_releases_a_clear_gain(options):
    cuts = (40, 2000) if "groups" in options else (1, 40, 2000)
    decision, gated = watched(Y, OLD, NEW, cuts, **options), rc.gate(Y, OLD, NEW, **options)
    assert (decision.outcome, gated.released, decision.threshold) == (
        "better",
        True,
        gated.threshold,
    )
    for ours, theirs in zip(decision.criteria, gated.criteria, strict=True):
        close = {"abs": 0.01 if ours.metric in ("auc", "gini") else 1e-9}
        for own, other in zip(ours.slices or [ours], theirs.slices or [theirs], strict=True):
            assert (own.demand, own.n, own.met) == (other.demand, other.n, True)
            assert (own.incumbent, own.candidate) == pytest.approx(
                (other.incumbent, other.candidate), **close
            )
            assert own.lower < own.change < own.upper
    for title, values in decision.estimates.items():
        assert values == pytest.approx(gated.estimates[title], abs=0.01)
    assert str(pickle.loads(pickle.dumps(decision))) == str(decision)


@pytest.mark.parametrize(
    "require",
    ["recall >= 0.99", "f1 >= incumbent * 1.9", "auc >= 0.99", "brier <= incumbent * 0.2"],
)
def test_a_requirement_that_is_proved_to_fail_ends_the_watch(require):
    decision = watched(Y, OLD, NEW, metric="brier", require=require)
    assert (decision.outcome, [each.met for each in decision.criteria]) == ("worse", [True, False])
    assert require in " ".join(decision.verdict().findings)


def test_perplexity_takes_a_relative_margin():
    words = 5.0 + ROW % 5
    old, new = words * (1 + OLD), words * (0.9 + OLD)
    options = {"metric": "perplexity", "per": words, "max_per": 9, "support": (0, 18)}
    assert watched(None, old, new, relative_margin=0.02, **options).outcome == "better"
    assert watched(None, old, new, relative_margin=0.3, **options).outcome == "worse"


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"metric": "mae", "trim": True}, "trim"),
        ({"metric": "recall@fpr:0.1"}, "a watch"),
        ({"metric": "brier", "show": "ks"}, "a watch"),
        ({"metric": "auc", "groups": ROW}, "groups"),
        ({"metric": "auc", **WEIGHTED}, "sample_weight"),
    ],
)
def test_what_has_no_valid_bound_is_refused_by_name(options, named):
    with pytest.raises(rc.AssumptionError, match=f"No valid bound .*{named}"):
        watched(Y, OLD, NEW, **options)


def test_an_average_over_classes_refuses_a_class_that_comes_late():
    watch, labels = rc.Watch("macro_f1"), np.arange(12) % 3
    watch.update(labels, labels[::-1], labels)
    with pytest.raises(rc.InputError, match="`classes`"):
        watch.update([3], [0], [3])


@pytest.mark.parametrize("metric", ["accuracy", "f1"])
def test_it_asks_for_the_average_when_large_groups_disagree(metric):
    sizes = np.where(np.arange(400) % 20, 2, 200)
    groups = np.repeat(np.arange(400), sizes)
    y, watch = np.arange(groups.size) % 2, rc.Watch(metric, accept="no-skill")
    old, new = (np.where((sizes[groups] > 2) == large, y, 0) for large in (True, False))
    with pytest.raises(rc.InputError) as caught:
        watch.update(y, old, new, groups=groups)
    assert (caught.value.check, watch.decision) == ("average", None)
    watch.weigh_groups_equally()
    assert watch.update(y, old, new, groups=groups).released
    pooled = rc.Watch(metric, average="rows", max_group_size=200, accept="no-skill")
    assert pooled.update(y, old, new, groups=groups).estimate > 0


@pytest.mark.parametrize("weighted", [False, True])
def test_a_slice_that_looks_worse_holds_back_a_release_under_log_loss(weighted):
    small = ROW % 16 == 0
    new = np.where(small, 0.85 * OLD + 0.15 * (1 - Y), 0.1 + 0.8 * Y)
    options = (
        {"metric": "log", "guard": True, "sample_weight": 1 + ROW % 3}
        if weighted
        else {"metric": "log"}
    )
    assert watched(Y, OLD, new, **options).released
    decision = watched(Y, OLD, new, slices=small, **options)
    assert (decision.released, [each.blocks for each in decision.slices]) == (False, [False, True])


def test_a_guarded_watch_says_so_and_counts_the_rows_that_fell_outside():
    rare = ROW % 333 == 332
    old = np.where(rare, 500.0, 1.0)
    decision = watched(0 * old, old, np.where(rare, 0.0, 1.1), metric="mae", guard=True)
    assert (decision.outcome, decision.fallback_rows) == ("worse", 12)
    assert decision.fallback_share == 12 / 3900
    assert "behind the guard" in decision.verdict().headline
    assert "on 12 rows" in " ".join(decision.verdict().findings)


def test_models_go_in_and_one_model_comes_out():
    X, y = np.c_[OLD, NEW], np.array(["ham", "spam"])[Y]
    old, new = (LogisticRegression(C=C).fit(X[:500], y[:500]) for C in (0.003, 100))
    watch = rc.Watch("brier")
    watch.update(y[500:900], old, {"new": new}, X=X[500:900], ids=ROW[500:900])
    watch.update(None, old, {"new": new}, X=X[900:], ids=ROW[900:])
    decision = watch.label(ROW[900:], y[900:])
    gated = rc.gate(y[500:], old, {"new": new}, "brier", X=X[500:])
    assert (decision.released, decision.estimate) == (True, pytest.approx(gated.estimate))
    assert (decision.as_model(old, {"new": new}).predict(X) == new.predict(X)).all()


def population(metric):
    """Forty rows, and a candidate that differs much from the incumbent."""
    rng, y = np.random.default_rng(3), np.arange(40) % 2
    old, new = np.clip(0.5 + 0.1 * (2 * y - 1) + rng.normal(0, 0.25, (2, 40)), 0, 1)
    options = {"metric": metric}
    options |= UNIT if metric in ("rmse", "wape") else {"accept": "no-skill"}
    return (y, old, new), options


def looks(rows, seed, sizes, **options):
    rng, watch = np.random.default_rng(seed), rc.Watch(alpha=ALPHA, **options)
    for size in sizes:
        drawn = rng.integers(len(rows[0]), size=size)
        yield watch.update(*(column[drawn] for column in rows))


@pytest.mark.parametrize("metric", ["rmse", "wape", "recall", "f1", "balanced_accuracy", "auc"])
def test_the_bounds_cover_at_every_look_and_narrowed_ones_are_caught(metric):
    rows, options = population(metric)
    truth = rc.gate(*rows, **options).estimate
    runs = [list(looks(rows, seed, (120, 200), **options)) for seed in range(24)]
    for side in ("upper", "lower"):
        sign = 1 if side == "upper" else -1
        assert_covers(
            sum(any(sign * (truth - getattr(d, side)) > 0 for d in run) for run in runs), 24, ALPHA
        )
    narrowed = [
        any(not d.lower - d.estimate < 8 * (truth - d.estimate) < d.upper - d.estimate for d in run)
        for run in runs
    ]
    assert_caught(sum(narrowed), 24, ALPHA)


@pytest.mark.parametrize(
    ("metric", "form"),
    [
        ("recall", "{value}"),
        ("recall", "incumbent * {ratio}"),
        ("rmse", "incumbent * {ratio}"),
        ("precision", "{value}"),
        ("f1", "incumbent * {ratio}"),
        ("gini", "{value}"),
        ("auc", "incumbent * {ratio}"),
    ],
)
def test_a_requirement_at_its_edge_is_seldom_settled_and_one_beside_it_is(metric, form):
    rows, options = population(metric)
    truth = rc.gate(*rows, **options).criteria[0]
    del options["metric"]

    def outcomes(shift, runs):
        value = truth.candidate + shift * (1 if truth.higher_is_better else -1)
        limit = form.format(value=value, ratio=value / truth.incumbent)
        require = f"{metric} {'>=' if truth.higher_is_better else '<='} {limit}"
        return [
            [d.outcome for d in looks(rows, s, (100, 300), require=require, **options)]
            for s in range(runs)
        ]

    edge, far = outcomes(0, 16), 0.25 * (2 if metric == "gini" else 1)
    for outcome, shift in (("better", -far), ("worse", far)):
        assert_covers(sum(outcome in run for run in edge), 16, ALPHA)
        assert_caught(sum(outcome in run for run in outcomes(shift, 7)), 7, ALPHA)
