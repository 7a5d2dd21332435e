"""What each loss declares about its derivatives, against finite differences."""

import numpy as np
import pytest
from paper.populations import LOSSES

from riskcert.core.types import REAL_LINE, Interval
from riskcert.metrics.losses import as_loss

ON_SCORES = [as_loss(name).on_scores(multiclass=False) for name in LOSSES]
each_loss = pytest.mark.parametrize("loss", ON_SCORES, ids=LOSSES)
each_order = pytest.mark.parametrize("order", [1, 2, 3, 4])
STEP = 1e-5


def targets(loss, count, rng):
    return rng.choice([-1.0, 1.0], count) if loss.target == "sign" else rng.uniform(0, 3, count)


def derivative(loss, y, scores, order):
    return loss.derivative(y, scores, order) if order else loss.value(y, scores)


def difference(loss, y, scores, order):
    ahead, behind = (derivative(loss, y, scores + h, order - 1) for h in (STEP, -STEP))
    return (ahead - behind) / (2 * STEP)


@each_loss
@each_order
def test_derivative_matches_finite_differences(loss, order):
    rng = np.random.default_rng(order)
    y, scores = targets(loss, 2000, rng), rng.uniform(-4, 4, 2000)
    clear = (np.abs(loss.kinks(y) - scores[:, None]) > 2 * STEP).all(axis=1)
    expected = difference(loss, y, scores, order)[clear]
    np.testing.assert_allclose(loss.derivative(y, scores, order)[clear], expected, atol=1e-6)


@each_order
def test_poisson_derivative_in_the_mean(order):
    rng, loss = np.random.default_rng(0), as_loss("poisson")
    y, means = rng.poisson(2, 200).astype(float), rng.uniform(0.5, 4, 200)
    expected = difference(loss, y, means, order)
    np.testing.assert_allclose(loss.derivative(y, means, order), expected, rtol=1e-6, atol=1e-6)


def test_softmax_gradient():
    rng, loss = np.random.default_rng(0), as_loss("log").on_scores(multiclass=True)
    y, scores = rng.integers(4, size=100), rng.normal(0, 3, (100, 4))
    slopes = [loss.value(y, scores + h) - loss.value(y, scores - h) for h in STEP * np.eye(4)]
    expected = np.transpose(slopes) / (2 * STEP)
    np.testing.assert_allclose(loss.derivative(y, scores, 1), expected, atol=1e-7)


@each_loss
@each_order
def test_derivative_range_holds_every_value(loss, order):
    rng = np.random.default_rng(order)
    signs = [Interval(-1, -1), Interval(1, 1), REAL_LINE]
    for _ in range(30):
        span = Interval(*np.sort(rng.uniform(-5, 5, 2)))
        scores = np.linspace(*span, 400)
        for allowed in signs if loss.target == "sign" else [Interval(0, 3), REAL_LINE]:
            y = np.clip(targets(loss, 400, rng), *allowed)
            values = loss.derivative(y, scores, order)
            for declared in (span, REAL_LINE):
                low, high = loss.derivative_range(order, declared, allowed)
                assert low - 1e-12 <= values.min() <= values.max() <= high + 1e-12


@each_loss
@pytest.mark.parametrize("order", [1, 2])
def test_derivative_range_is_no_wider_than_it_must_be(loss, order):
    y = np.array([[-1.0], [1.0]] if loss.target == "sign" else [[0.0], [3.0]])
    values = loss.derivative(y, np.linspace(-2, 2, 2001), order)
    declared = loss.derivative_range(order, Interval(-2, 2), Interval(y.min(), y.max()))
    assert declared.magnitude == pytest.approx(np.abs(values).max(), abs=1e-6)


@each_loss
def test_the_formula_changes_at_the_kinks_and_nowhere_else(loss):
    scores = np.linspace(-4, 4, 8001) + 3e-4
    for target in targets(loss, 6, np.random.default_rng(0)):
        y = np.full(len(scores), target)
        first, second = (loss.derivative(y, scores, order) for order in (1, 2))
        jumps = (np.abs(np.diff(first)) > 0.1) | (np.abs(np.diff(second)) > 0.1)
        np.testing.assert_allclose(scores[1:][jumps], loss.kinks(y)[0], atol=1e-3)


@each_loss
def test_least_at_kinks_is_declared_only_where_true(loss):
    y = targets(loss, 50, np.random.default_rng(0))
    at_kinks = loss.value(y[:, None], loss.kinks(y))
    is_least = at_kinks.size > 0 and (at_kinks == loss.bounds(REAL_LINE).low).all()
    assert loss.least_at_kinks == is_least
