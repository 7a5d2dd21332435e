import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import riskcert as rc
from riskcert.bands.envelope import Envelope
from riskcert.steps.problem import StepProblem

BALL = rc.Ball(3.0)
LOSSES = ["log", "hinge", "squared_hinge", "zero_one", "absolute", "pinball:0.8", "huber:1"]
LOSSES += ["squared", "poisson"]
CASES = [*((loss, 2) for loss in LOSSES), ("log", 3), ("zero_one", 3)]


@pytest.mark.parametrize("guard", [False, True])
@pytest.mark.parametrize(("loss", "classes"), CASES)
def test_every_loss_gets_a_real_gain_within_its_bounds(stale, loss, classes, guard):
    rows = stale(loss, classes)
    problem = rows.draw(6000, norm_bound=None if guard else 2.0)
    decision = rc.safe_step(problem, BALL, alpha=0.01, guard=guard)
    assert decision.released
    assert decision.step.shape == rows.theta.shape
    assert decision.lower <= rows.change(decision.apply(rows.X)) <= decision.upper < -0.01
    assert decision.lower <= decision.estimate <= decision.upper
    assert decision.requires_apply == (guard and loss != "zero_one")


@pytest.mark.parametrize("guard", [False, True])
@pytest.mark.parametrize(("loss", "classes"), CASES)
def test_no_row_changes_by_more_than_its_range(stale, loss, classes, guard):
    rows, rng = stale(loss, classes), np.random.default_rng(0)
    options = {"alpha": 0.05, "margin": 0.0, "proposal": None, "pilot_share": 0.1, "rng": 0}
    trial = StepProblem.arrange(rows.draw(1000), BALL, guard=guard, **options)
    for size in (1e-3, 1, 5):
        steps = size * rng.normal(size=(2, rows.theta.size))
        values = trial.values(steps)
        assert (np.abs(values).max(axis=1) <= trial.ranges(steps)).all()
        assert np.abs(values[1] - values[0]).max() <= trial.gap(*steps)


def test_a_guard_bounds_the_move_of_the_worst_row_it_holds(stale):
    guard = Envelope.around(stale("log").draw(300), 300)
    step = np.array([1.0, -2.0, 0.5, 3.0])
    worst = guard.form() @ step / np.sqrt(step @ guard.form() @ step)
    assert guard.lengths(worst[None])[0] == pytest.approx(guard.limit)
    assert worst @ step <= guard.moves(step[None])[0] <= 1.001 * (worst @ step)


REGIONS = {
    "small ball": rc.Ball(0.05),
    "subspace": rc.Ball(1.0, basis=[[1, 0], [1, 0], [0, 0], [0, 1]]),
    "hull": rc.Hull([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, -0.5], [-1, 0, 0, 1]]),
    "list": rc.Finite([[-1, 0, 0, 0], [0.1, 0, 0, 0], [1, 0, 0, -0.5], [0, 0, 0, 0]]),
    "one sign": rc.Ball(2.0, feasible=lambda V: (V >= 0).all(axis=1)),
    "one entry": rc.Ball(2.0, feasible=lambda V: np.count_nonzero(V, axis=1) <= 1),
    "cut hull": rc.Hull(np.eye(4), feasible=lambda V: V[:, 0] <= 0.3),
    "cut list": rc.Finite([[0.1, 0, 0, 0], [1, 0, 0, 0]], feasible=lambda V: V[:, 0] < 0.5),
}


@pytest.mark.parametrize("guard", [False, True])
@pytest.mark.parametrize("name", REGIONS)
def test_the_step_lies_in_the_region_and_is_near_its_best(stale, name, guard):
    rows, region = stale("log"), REGIONS[name]
    decision = rc.safe_step(rows.draw(4000), region, guard=guard)
    assert region.contains(decision.step[None])[0]
    rng = np.random.default_rng(0)
    tries = rng.normal(size=(600, 4)) * (rng.random((600, 4)) < 0.4) * region.radius / 2
    tries = np.vstack([tries, getattr(region, "vertices", tries[:0])])
    best = min(map(rows.change_at, tries[region.contains(tries)]))
    assert rows.change(decision.apply(rows.X)) < 0.7 * best < 0


def test_a_multiclass_step_stays_in_a_subspace(stale):
    rows, region = stale("log", 3), rc.Ball(2.0, basis=np.eye(12)[:, [1, 5, 10]])
    decision = rc.safe_step(rows.draw(2000), region)
    assert np.flatnonzero(np.abs(decision.step) > 1e-12).tolist() == [1, 5, 10]
    assert rows.change_at(decision.step) < -0.1


def test_a_band_can_decide(stale):
    rows = stale("hinge")
    problem, region = rows.draw(4000), rc.Ball(1.0)
    decision = rc.safe_step(problem, region, method="band")
    band = rc.band(problem, region)
    assert decision.lower == pytest.approx(band.lower(decision.step)[0])
    assert decision.upper < band.upper(decision.step)[0]
    assert rows.change_at(decision.step) <= decision.upper < -0.05


@pytest.mark.parametrize("guard", [False, True])
@pytest.mark.parametrize("features", [4, 300])
@pytest.mark.parametrize("classes", [2, 3])
def test_sparse_and_dense_features_agree(stale, features, classes, guard):
    rows = stale("log", classes, features)
    X = rows.X * ((np.abs(rows.X) > 0.97) | (np.arange(features) < 3))
    decisions = [
        rc.safe_step(
            rc.LinearProblem(form, rows.y, rows.theta, "log", norm_bound=6),
            BALL,
            rng=0,
            guard=guard,
        )
        for form in (X, sparse.coo_matrix(X))
    ]
    assert decisions[0].released
    assert np.allclose(decisions[0].apply(pd.DataFrame(X)), decisions[1].apply(sparse.csc_array(X)))


def test_a_guarded_step_does_not_depend_on_the_units_of_the_features(stale):
    rows, units = stale("log"), np.array([1e-4, 1.0, 1e3, 1e6])
    scores = [
        rc.safe_step(
            rc.LinearProblem(rows.X * scale, rows.y, rows.theta / scale, "log"),
            rc.Ball(1e9),
            rng=0,
            guard=True,
        ).apply(rows.X * scale)
        for scale in (1.0, units)
    ]
    assert rows.change(scores[0]) < -0.1
    assert np.allclose(*scores, atol=0.1)


def test_apply_leaves_unusual_rows_to_the_incumbent(stale):
    rows = stale("log")
    decision = rc.safe_step(rows.draw(2000, norm_bound=None), BALL, guard=True)
    decision = pickle.loads(pickle.dumps(decision))
    far = np.vstack([100 * rows.X[:5], np.full(4, 1e200)])
    assert np.array_equal(decision.apply(far), far @ rows.theta)
    served = decision.serves(rows.X)
    assert served.mean() > 0.99
    assert np.allclose(decision.apply(rows.X)[served], (rows.X @ decision.theta)[served])
    assert "apply(X)" in str(decision)
    with pytest.raises(rc.InputError, match="3 features"):
        decision.apply(rows.X[:, :3])


@pytest.mark.parametrize("region", [BALL, REGIONS["one sign"], REGIONS["list"]])
def test_proposal_rows_help_a_small_sample(stale, region):
    rows = stale("log")
    extra = rows.X[:2000], rows.y[:2000]
    gains = [
        sum(
            rows.change_at(rc.safe_step(rows.draw(70, s), region, proposal=p).step)
            for s in range(20)
        )
        for p in (None, extra)
    ]
    assert gains[1] < gains[0] <= 0


@pytest.mark.parametrize("decide", [rc.safe_step, rc.safe_path])
@pytest.mark.parametrize("guard", [False, True])
@pytest.mark.parametrize("n", [1, 2, 3])
@pytest.mark.parametrize("name", ["small ball", "hull", "list", "one sign"])
def test_a_few_rows_retain(stale, decide, guard, n, name):
    rows = stale("log")
    decision = decide(rows.draw(n), REGIONS[name], guard=guard)
    assert not any([decision.released, decision.step.any(), decision.requires_apply])
    assert np.array_equal(decision.apply(rows.X), rows.X @ rows.theta)
    assert str(decision).startswith("RETAIN")


@pytest.mark.parametrize("guard", [False, True])
@pytest.mark.parametrize("X", [np.zeros((50, 2)), np.ones((50, 2))], ids=["zero", "perfect"])
def test_nothing_to_gain_retains_even_where_harm_is_allowed(X, guard):
    problem = rc.LinearProblem(X, np.ones(50), [2.0, 2.0], "hinge", norm_bound=2)
    assert not rc.safe_step(problem, BALL, margin=-0.1, guard=guard).released


@pytest.mark.parametrize("method", ["progressive", "split"])
def test_huge_targets_whose_losses_round_do_not_stop_a_release(method):
    y = np.where(np.arange(2000) % 50, 5.0, -3e12)
    problem = rc.LinearProblem(np.ones((2000, 1)), y, [0.0], "absolute", norm_bound=1)
    assert rc.safe_step(problem, rc.Ball(0.3), method=method).step[0] == pytest.approx(0.3)


@pytest.mark.parametrize("method", ["progressive", "split"])
def test_rows_outside_the_guard_cannot_spoil_a_step(stale, method):
    rows = stale("poisson")
    X = rows.X * np.where(np.arange(len(rows.X)) % 200 == 7, 1e6, 1)[:, None]
    problem = rc.LinearProblem(X, rows.y, rows.theta, "poisson", target_range=(0, 6))
    decision = rc.safe_step(problem, BALL, guard=True, method=method)
    assert rows.change(decision.apply(rows.X)) < -0.05


@pytest.mark.parametrize("length", [1e-200, 1e-17, 6e-17, 1e-16, 3e-16, 1e-15])
@pytest.mark.parametrize("theta", [0.0, 1e-3])
def test_a_step_within_rounding_is_not_released_on_noise(length, theta):
    problem = rc.LinearProblem(np.ones((2000, 1)), [0, 1] * 1000, [theta], "log", norm_bound=1)
    for region in rc.Finite([[length], [-length]]), rc.Ball(max(length, 1e-100)):
        assert not rc.safe_step(problem, region).released


def test_a_negative_margin_lets_a_slightly_worse_listed_step_pass(stale):
    rows, region = stale("log"), rc.Finite([[-0.02, 0, 0, 0]])
    assert 0 < rows.change_at(region.vertices[0]) < 0.005
    assert not rc.safe_step(rows.draw(1000), region).released
    assert 0 < rc.safe_step(rows.draw(1000), region, margin=-0.01).upper < 0.01


@pytest.mark.parametrize(
    ("loss", "region", "options", "message"),
    [
        ("log", BALL, {"method": "best"}, "Unknown method"),
        ("log", BALL, {"method": "direct"}, "Finite"),
        ("log", REGIONS["list"], {"method": "split"}, "Ball or a Hull"),
        ("zero_one", BALL, {"method": "progressive"}, "convex"),
        ("log", BALL, {"method": "band", "guard": True}, "guard"),
        ("log", BALL, {"alpha": 95}, "alpha"),
        ("log", BALL, {"margin": np.nan}, "margin"),
        ("log", BALL, {"proposal": np.ones((5, 4))}, "pair"),
        ("log", 0.4, {}, "Ball, Hull or Finite"),
        ("log", rc.Hull([[1.0, 0.0]]), {}, "2 entries"),
    ],
)
def test_bad_arguments_are_named(stale, loss, region, options, message):
    with pytest.raises(rc.InputError, match=message):
        rc.safe_step(stale(loss).draw(50), region, **options)


def test_missing_declarations_offer_the_remedy(stale):
    with pytest.raises(rc.AssumptionError, match="guard=True"):
        rc.safe_step(stale("log").draw(50, norm_bound=None), BALL)
    rows = stale("squared")
    for region in BALL, REGIONS["list"]:
        with pytest.raises(rc.AssumptionError, match="target_range"):
            rc.safe_step(
                rc.LinearProblem(rows.X, rows.y, rows.theta, "squared"), region, guard=True
            )


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_the_certifying_rows_cannot_also_be_the_proposal_rows(stale, order):
    problem = stale("log").draw(50)
    with pytest.raises(rc.InputError, match="rows that would certify"):
        rc.safe_step(problem, BALL, proposal=(problem.X[order].copy(), problem.y[order]))


def test_proposal_rows_serve_a_multiclass_error_rate(stale):
    rows = stale("zero_one", 3)
    assert rc.safe_step(rows.draw(500), BALL, proposal=(rows.X, rows.y)).released


def test_a_tie_is_broken_as_apply_breaks_it():
    """The scores of the incumbent and of the step cancel, but those of their sum do not."""
    X, theta, step = np.ones((200, 2)), np.array([0.1, 0.4]), np.array([-0.2, -0.3])
    assert X[0] @ theta + X[0] @ step <= 0 < X[0] @ (theta + step)
    problem = rc.LinearProblem(X, np.zeros(200), theta, "zero_one")
    decision = rc.safe_step(problem, rc.Finite([step]))
    assert (decision.released, decision.estimate) == (False, 0)


def test_the_plot_shows_the_bounds_and_the_step(stale):
    decision = rc.safe_step(stale("log", 3).draw(1000), BALL)
    risk, coefficients = decision.plot().axes
    assert list(risk.lines[0].get_xdata()) == [decision.lower, decision.upper]
    assert abs(coefficients.patches[-1].get_width()) == np.abs(decision.step).max()
