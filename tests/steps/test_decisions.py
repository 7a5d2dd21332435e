"""What every decision on steps shares: seeds, settings, names and outputs."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import riskcert as rc
from riskcert import paper
from riskcert.report.phrases import share_text
from riskcert.sklearn import SafeUpdateClassifier

X = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
Y = X @ [4, -1] + np.random.default_rng(1).logistic(size=3000) > 0
PROBLEM = rc.LinearProblem(X, Y, [0.0, 0.0], "log", norm_bound=1.5)
BALL = rc.Ball(0.5)


def update(model, rows=600, y=Y, rng=None, **options):
    old = model.fit(X[:40, ::-1], Y[:40])
    return (
        SafeUpdateClassifier(old, random_state=rng, **options).fit(X[-rows:], y[-rows:]).decision_
    )


SHUFFLING = {
    "step": lambda **k: rc.safe_step(PROBLEM, BALL, **k),
    "guarded step": lambda **k: rc.safe_step(PROBLEM, BALL, guard=True, **k),
    "path": lambda **k: rc.safe_path(PROBLEM, BALL, **k),
    "split gate": lambda **k: paper.split_gate(PROBLEM, 0.3, directions=1, **k),
    "sgd": lambda **k: paper.certified_sgd(PROBLEM, 0.5, 1500, **k),
    "signs": lambda **k: paper.proposal_gate(PROBLEM, [0.2, 0], 0.2, method="rademacher", **k),
    "linear estimator": lambda **k: update(LogisticRegression(), **k),
    "blending estimator": lambda **k: update(GaussianNB(), **k),
}
KINDS = SHUFFLING | {
    "band": lambda **k: rc.safe_step(PROBLEM, rc.Finite([[0.3, 0]]), method="band", **k),
    "no step": lambda **k: rc.safe_step(PROBLEM.take(slice(1)), BALL, **k),
    "stop": lambda **k: rc.safe_stop(
        Y, 0.5 + 0 * Y, [0.5 + X[:, 0] / 4, 0.5 + 0 * Y], "brier", **k
    ),
    "algorithm 2": lambda **k: paper.radius_grid_step(PROBLEM, BALL, radii=[0.3], **k),
    "nothing to certify": lambda **k: update(GaussianNB(), y=Y | True, **k),
}


@pytest.mark.parametrize("kind", SHUFFLING)
def test_the_seed_is_fresh_by_default_and_repeats_the_decision(kind, monkeypatch):
    monkeypatch.undo()
    first, second = SHUFFLING[kind](), SHUFFLING[kind]()
    again = SHUFFLING[kind](rng=first.seed)
    assert first.seed != second.seed
    assert (again.seed, again.upper, again.estimate) == (first.seed, first.upper, first.estimate)
    assert "spends alpha again" in first.verdict().assumptions[-1]
    assert "sorted rows" in again.verdict().assumptions[-1]


def test_a_generator_gives_a_seed_that_repeats_the_decision():
    first = rc.safe_step(PROBLEM, BALL, rng=np.random.default_rng(3))
    assert rc.safe_step(PROBLEM, BALL, rng=first.seed).upper == first.upper
    assert rc.safe_step(PROBLEM, BALL, rng=first.seed + 1).upper != first.upper
    with pytest.raises(rc.InputError, match="seed"):
        rc.safe_step(PROBLEM, BALL, rng=0.05)


@pytest.mark.parametrize("kind", [*KINDS, "rc.band"])
def test_a_confidence_level_given_as_alpha_is_refused(kind):
    with pytest.raises(rc.InputError, match="alpha") as caught:
        KINDS.get(kind, lambda **k: rc.band(PROBLEM, BALL, **k))(alpha=0.95)
    assert caught.value.remedies


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "estimator" not in kind])
def test_every_decision_is_plain_data_with_every_output(kind, tmp_path):
    decision = pickle.loads(pickle.dumps(KINDS[kind]()))
    expected = decision.released, decision.estimate, decision.upper
    assert [(main.met, main.change, main.upper) for main in decision.criteria] == [expected]
    saved = json.loads(json.dumps(decision.to_dict()))
    assert (saved["released"], saved["seed"]) == (decision.released, decision.seed)
    word = "RELEASE" if decision.released else "RETAIN"
    assert str(decision).startswith(word)
    assert rc.to_markdown(decision).startswith(f"### {word}")
    rc.save_report(decision, tmp_path / "report.html")
    assert word in (tmp_path / "report.html").read_text("utf-8")


def test_the_criterion_holds_both_models_risks():
    decision = rc.safe_step(PROBLEM, rc.Finite([[1.0, 0.0]]))
    assert decision.criteria[0].incumbent == pytest.approx(np.log(2))
    risk = np.logaddexp(0, np.where(Y, -1, 1) * X[:, 0]).mean()
    assert decision.criteria[0].candidate == pytest.approx(risk)


def test_the_verdict_gives_the_share_of_rows_that_fall_back():
    wild = X * np.where(np.arange(3000) % 25, 1, 1e4)[:, None]
    decision = rc.safe_step(rc.LinearProblem(wild, Y, [0, 0], "log"), BALL, guard=True)
    assert decision.fallback_share == pytest.approx(0.04, abs=0.006)
    assert share_text(decision.fallback_share) in str(decision)
    assert rc.safe_step(PROBLEM, BALL).fallback_share is None


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("decide", [rc.safe_step, rc.safe_path, paper.full_ball_step])
def test_columns_are_matched_to_coefficients_by_name(frame, decide):
    theta = pd.Series({"a": 1.0, "b": -0.3})
    plain = decide(rc.LinearProblem(X, Y, theta.to_numpy(), "log", norm_bound=1.5), BALL, rng=0)
    swapped = frame({"b": X[:, 1], "a": X[:, 0]})
    named = decide(rc.LinearProblem(swapped, Y, theta, "log", norm_bound=1.5), BALL, rng=0)
    assert named.theta.to_dict() == pytest.approx(dict(zip("ab", plain.theta, strict=True)))
    for rows in swapped, swapped[["a", "b"]], X:
        assert np.allclose(named.apply(rows), plain.apply(X))
    with pytest.raises(rc.InputError, match="'b'"):
        named.apply(frame({"a": X[:, 0], "c": X[:, 1]}))


def test_unnamed_coefficients_take_the_names_of_the_columns():
    rows = pd.DataFrame(X, columns=["a", "b"])
    decision = rc.safe_step(rc.LinearProblem(rows, Y, [1, 0], "log"), BALL, guard=True)
    assert np.allclose(decision.apply(rows[["b", "a"]]), decision.apply(X))
    with pytest.raises(rc.InputError, match="'z'"):
        rc.LinearProblem(rows, Y, pd.Series({"a": 1, "z": 0}), "log")


def test_a_frame_of_coefficients_names_its_classes():
    theta = pd.DataFrame(np.eye(3), index=list("abc"), columns=["fox", "cat", "dog"])
    problem = rc.LinearProblem(np.eye(3), ["fox", "cat", "dog"], theta, "zero_one")
    assert problem.risk() == 0


def test_text_labels_need_their_positive_class():
    labels = np.where(Y, "fraud", "legit")
    with pytest.raises(rc.InputError, match="positive"):
        rc.LinearProblem(X, labels, [1, 0], "log")
    problem = rc.LinearProblem(X, labels, [0, 0], "log", norm_bound=1.5, positive="Fraud")
    assert np.array_equal(problem.y, PROBLEM.y)
    decision = rc.safe_step(problem, BALL, proposal=(X[:99], labels[:99]))
    assert "predicts the class 'fraud'" in " ".join(decision.assumptions)
    chances = [0.5 + X[:, 0] / 4]
    with pytest.raises(rc.InputError, match="positive"):
        rc.safe_stop(labels, 0.5 + 0 * Y, chances, "brier")
    assert rc.safe_stop(labels, 0.5 + 0 * Y, chances, "brier", positive="fraud").released


def test_a_stop_on_scores_shows_its_criterion_in_their_direction():
    stop = rc.safe_stop(None, [0.2] * 200, [[0.7] * 200], "score", support=(0, 1), margin=0.1)
    (main,) = stop.criteria
    assert (main.change, main.lower, stop.upper) == pytest.approx((0.5, 0.1, -0.1))


def unequal_groups(**options):
    """Many groups of one positive row, and a few large groups of negative rows."""
    groups = np.append(np.arange(950), np.repeat(950 + np.arange(50), 60))
    return np.ones((len(groups), 1)), groups < 950, {"groups": groups, **options}


@pytest.mark.parametrize("decide", [rc.safe_step, rc.safe_path])
def test_groups_of_unequal_size_ask_which_average_is_meant(decide):
    def step(**options):
        rows, y, given = unequal_groups(**options)
        return decide(rc.LinearProblem(rows, y, [0], "log", norm_bound=1, **given), BALL).step[0]

    with pytest.raises(rc.InputError) as caught:
        step()
    assert caught.value.check == "average"
    assert step(average="rows", max_group_size=60) <= 0 < step(average="groups")
    with pytest.raises(rc.AssumptionError, match="max_group_size"):
        step(average="rows", max_group_size=59)


@pytest.mark.parametrize("challenger", [None, LogisticRegression(class_weight={True: 50})])
def test_the_estimators_ask_which_average_is_meant(challenger):
    rows, y, given = unequal_groups()
    old = LogisticRegression().fit([[1], [1]], [False, True])
    with pytest.raises(rc.InputError) as caught:
        SafeUpdateClassifier(old, challenger=challenger).fit(rows, y, **given)
    assert caught.value.check == "average"
    chosen = SafeUpdateClassifier(old, challenger=challenger, average="groups")
    assert chosen.fit(rows, y, **given).decision_.released
