import numpy as np
import pytest
from coverage_checks import assert_caught, assert_covers
from paper.populations import population, region_and_steps, true_change

import riskcert as rc
from riskcert.paper import (
    certified_sgd,
    full_ball_step,
    paper_band,
    proposal_gate,
    radius_grid_step,
    split_gate,
)


def sample(loss="hinge", n=4000, **shape):
    people = population(loss, **shape)
    return people, people.sample(n, np.random.default_rng(0))


def descent(problem, length=0.3):
    slope = problem.loss.derivative(problem.y, problem.scores, 1) @ problem.X
    return -length * slope / np.linalg.norm(slope)


ALGORITHMS = {
    "full ball": lambda problem, **more: full_ball_step(problem, rc.Ball(0.4), **more),
    "radius grid": lambda problem, **more: radius_grid_step(
        problem, rc.Ball(0.4), radii=[0.1, 0.4], **more
    ),
    "proposal": lambda problem, **more: proposal_gate(problem, descent, 0.4, **more),
    "split hull": lambda problem, **more: split_gate(problem, 0.4, **more),
    "split subspace": lambda problem, **more: split_gate(problem, 0.4, family="subspace", **more),
}
each_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS.values(), ids=ALGORITHMS)


@each_algorithm
@pytest.mark.parametrize("loss", ["hinge", "log"])
def test_a_real_gain_is_released_with_true_bounds(algorithm, loss):
    people, problem = sample(loss)
    decision = algorithm(problem)
    assert decision.released
    assert (decision.alpha, decision.n) == (0.05, 4000)
    assert decision.lower < true_change(people.whole, [decision.step])[0] < decision.upper < 0
    np.testing.assert_array_equal(decision.apply(people.X), people.X @ decision.theta)


@each_algorithm
def test_a_margin_that_is_not_proved_retains(algorithm):
    decision = algorithm(sample(n=500)[1], margin=0.5)
    assert not decision.released
    assert not decision.step.any()


@each_algorithm
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"expected": True}, "no error probability"),
        ({"margin": -1}, "margin"),
        ({"side": "both"}, "Drop `side`"),
    ],
)
def test_what_cannot_decide_is_refused(algorithm, options, cause):
    with pytest.raises(rc.InputError, match=cause):
        algorithm(sample(n=50)[1], **options)


@pytest.mark.parametrize("kind", ["ball", "subspace", "hull", "finite"])
@pytest.mark.parametrize("method", ["bernstein", "local_rademacher"])
def test_the_search_does_as_well_as_many_random_steps(kind, method):
    problem = sample(n=1500, d=3)[1]
    region, steps = region_and_steps(kind, 3, 600, np.random.default_rng(0), radius=1.5)
    uppers = paper_band(problem, region, method=method, side="upper").upper(steps)
    assert full_ball_step(problem, region, method=method).upper <= uppers.min() + 1e-3


def test_the_search_keeps_to_the_feasible_set():
    problem = sample()[1]
    free = full_ball_step(problem, rc.Ball(0.4)).step
    narrow = full_ball_step(problem, rc.Ball(0.4, feasible=lambda v: v[:, 0] >= 0))
    assert free[0] < 0 <= narrow.step[0]
    assert narrow.released
    with pytest.raises(rc.InputError, match="No feasible step"):
        full_ball_step(problem, rc.Ball(0.4, feasible=lambda v: v[:, 0] > 1))


def test_algorithm_2_pays_for_its_radii():
    problem = sample()[1]
    decision = radius_grid_step(problem, rc.Ball(0.4), radii=[0.4, 0.01, 0.02])
    band = paper_band(problem, rc.Ball(0.4), 0.05 / 8, side="upper", shells=1)
    assert decision.upper == band.upper(decision.step)[0]


def noise(seed, n=400, d=400):
    """Labels that ignore the features, so that θ = 0 is best and every step is harmful."""
    rng = np.random.default_rng(seed)
    X = rng.choice([-1.0, 1.0], (n, d)) / np.sqrt(d)
    return rc.LinearProblem(X, rng.random(n) < 0.5, np.zeros(d), "log", norm_bound=1)


def test_a_proposal_that_saw_the_sample_is_not_believed():
    safe = literal = split = 0
    for seed in range(20):
        problem = noise(seed, d=20) if seed % 2 else noise(seed, n=2000, d=60)
        step = descent(problem, 0.02)
        safe += proposal_gate(problem, step, 0.1).released
        split += split_gate(problem, 0.02, taylor="dirichlet", directions=1).released
        literal += full_ball_step(problem, rc.Finite(step), taylor="dirichlet").released
    assert_covers(safe, 20, 0.05)
    assert_covers(split, 20, 0.05)
    assert_caught(literal, 20, 0.05)


def test_the_gate_takes_no_region_and_no_step_beyond_its_radius():
    problem = sample(n=50)[1]
    with pytest.raises(rc.InputError, match="built around the proposal"):
        proposal_gate(problem, [0.1, 0], rc.Finite([[0.1, 0]]))
    with pytest.raises(rc.InputError, match="outside the region"):
        proposal_gate(problem, [0.5, 0], 0.4)
    assert not proposal_gate(problem, [0, 0], 0.4).released


def test_certified_sgd_only_descends_and_spends_alpha_once():
    people, problem = sample(n=40_000)
    run = certified_sgd(problem, learning_rate=1.5, batch_size=4000)
    changes = np.diff(true_change(people.whole, run.thetas - problem.theta))
    released = np.array([decision.released for decision in run.decisions])
    assert 2 <= run.accepted < 10
    assert (changes[released] < 0).all()
    assert not run.steps[~released].any()
    assert run.lower < changes.sum() < run.upper < 0
    assert sum(decision.alpha for decision in run.decisions) == pytest.approx(0.05)
    assert sum(decision.n for decision in run.decisions) == problem.n


def test_a_network_gets_a_step_that_apply_can_use():
    people, network = sample("log", n=20_000, model="relu")
    decision = split_gate(network, 0.2, directions=1)
    assert decision.released
    assert true_change(people.whole, [decision.step])[0] < decision.upper
    np.testing.assert_array_equal(
        decision.apply(people.X), network.predict(people.X, decision.theta)
    )
