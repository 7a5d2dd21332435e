import math

import numpy as np
import pytest
import torch
from torch.nn.functional import softplus

import riskcert as rc
from riskcert.metrics.losses.margins import Logistic
from riskcert.paper.certificates.linear import as_local
from riskcert.torch import AutogradLoss, AutogradProblem

RNG = np.random.default_rng(0)
X = RNG.uniform(-0.7, 0.7, (20_000, 2))
Y = np.where(RNG.random(20_000) < 1 / (1 + np.exp(-4 * X[:, 0])), 1.0, -1.0)
THETA, STEPS = np.array([0.1, 0.4]), np.array([[0.2, 0.0], [-0.1, 0.2], [0.0, -0.05]])
BOUNDS = (1, 0.25, 0.1, 0.125)
TRUTH = rc.LinearProblem(X, Y, THETA, "log").changes(STEPS).mean(axis=1)


def logistic(score, y):
    return softplus(-y * score)


def linear(loss, n=3000):
    return rc.LinearProblem(X[:n], Y[:n], THETA, loss, norm_bound=1)


def general(bounds=BOUNDS, n=3000, **options):
    def loss(theta, x, y):
        return logistic(x @ theta, y)

    return AutogradProblem(loss, THETA, X[:n], Y[:n], derivative_bounds=bounds, **options)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_derivatives_and_jets_match_the_formulas(order):
    own = AutogradLoss(logistic, BOUNDS, target="sign")
    with torch.no_grad():
        derivatives, jets = own.derivative(Y, X.T, order), general().jet(STEPS, order)
    assert derivatives == pytest.approx(Logistic().derivative(Y, X.T, order), abs=1e-12)
    exact = as_local(linear("log"))
    assert jets == pytest.approx(exact.jet(STEPS, order), abs=1e-12)
    assert general().change(STEPS) == pytest.approx(exact.change(STEPS), abs=1e-12)
    assert general().gradient() == pytest.approx(exact.gradient(), abs=1e-12)


def test_a_derivative_past_a_polynomials_degree_is_zero():
    square = AutogradLoss(lambda score, y: (score - y) ** 2, (math.inf, 2, 0))
    assert [square.derivative(Y[:1], Y[:1] + 1, k)[0] for k in (1, 2, 3, 4)] == [2, 2, 0, 0]


@pytest.mark.parametrize("method", ["auto", "bernstein", "rademacher", "local_rademacher"])
@pytest.mark.parametrize("convex", [True, False])
def test_bands_cover_the_truth(method, convex):
    own = linear(AutogradLoss(logistic, BOUNDS, target="sign", convex=convex))
    for problem in own, general():
        band = rc.band(problem, rc.Ball(0.3), method=method)
        assert np.all((band.lower(STEPS) < TRUTH) & (band.upper(STEPS) > TRUTH))
        assert np.all(band.upper(STEPS) - TRUTH < 0.2)


def test_a_second_order_band_proves_a_gain():
    band = rc.band(general(n=20_000), rc.Ball(0.3), order=2)
    assert TRUTH[0] < band.upper(STEPS)[0] < 0


@pytest.mark.parametrize("convex", [True, False])
def test_safe_step_takes_the_loss(convex):
    found = rc.safe_step(
        linear(AutogradLoss(logistic, BOUNDS, target="sign", convex=convex)), rc.Ball(1)
    )
    assert rc.LinearProblem(X, Y, THETA, "log").changes(found.step[None]).mean() <= found.upper < 0


def test_false_declarations_are_caught():
    with pytest.raises(rc.AssumptionError, match="derivative_bounds"):
        rc.safe_step(linear(AutogradLoss(logistic, (0.1,), target="sign", convex=True)), rc.Ball(1))
    with pytest.raises(rc.AssumptionError, match="order 2"):
        rc.safe_step(linear(AutogradLoss(lambda s, y: (s - y).cos(), [1], convex=True)), rc.Ball(1))
    for bounds in (0.1, 0.25), (1, 0.001):
        with pytest.raises(rc.AssumptionError, match="contradicts"):
            rc.band(general(bounds), rc.Ball(0.3))
    with pytest.raises(rc.AssumptionError, match="entry 3"):
        rc.band(general((1, 0.25)), rc.Ball(0.3), order=2)
    with pytest.raises(rc.AssumptionError, match="hold only within"):
        rc.band(general(radius=0.1), rc.Ball(0.3))
