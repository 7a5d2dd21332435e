"""What each loss declares about itself holds on random rows and random blends."""

import numpy as np
import pytest
from sklearn import metrics

from riskcert.core.types import Interval
from riskcert.metrics.losses import as_loss

TARGETS = Interval(1.0, 9.0)
N = 5000
CASES = [
    *[(name, 0) for name in ("absolute", "pinball:0.8", "huber:1.5", "squared", "poisson")],
    *[(name, 0) for name in ("hinge", "squared_hinge")],
    *[(name, classes) for name in ("log", "log:0.01", "brier") for classes in (0, 2, 5)],
]


def rows(loss, classes, rng):
    """Targets, and the predictions of an incumbent and three candidates."""
    if loss.target == "class":
        predictions = rng.dirichlet(np.full(classes or 2, 0.2), (4, N))
        predictions[:, :200] = np.eye(classes or 2)[rng.integers(classes or 2, size=(4, 200))]
        return rng.integers(classes or 2, size=N), predictions if classes else predictions[..., 1]
    if loss.target == "sign":
        return rng.choice([-1.0, 1.0], N), rng.normal(0, 2, (4, N))
    return rng.uniform(*TARGETS, N), rng.uniform(*TARGETS, (4, N))


@pytest.mark.parametrize(("name", "classes"), CASES)
def test_ranges_and_convexity(name, classes):
    rng = np.random.default_rng(0)
    loss = as_loss(name).for_classes(classes or 2)
    y, (old, *new) = rows(loss, classes, rng)
    targets = Interval(-1.0, 1.0) if loss.target == "sign" else TARGETS
    values = np.array([loss.value(y, p) for p in (old, *new)])
    low, high = loss.bounds(targets)
    assert low - 1e-12 <= values.min() <= values.max() <= high + 1e-12

    reaches = np.array([loss.max_loss_change(old, p, targets) for p in new])
    changes = values[1:] - values[0]
    assert (np.maximum(changes, -changes / loss.gain_factor) <= reaches + 1e-9).all()
    weights = rng.dirichlet(np.ones(4))
    blend = sum(w * loss.focus(y, p) for w, p in zip(weights, (old, *new), strict=True))
    blended = loss.focused_value(y, blend)
    assert (blended <= weights @ values + 1e-12).all()
    for row in range(0, N, 7):
        low, high = loss.change_range(weights[1:], reaches[:, row])
        assert low - 1e-9 <= blended[row] - values[0, row] <= high + 1e-9


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("absolute", metrics.mean_absolute_error),
        ("squared", metrics.mean_squared_error),
        ("pinball:0.8", lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.8)),
        ("poisson", lambda y, p: metrics.mean_poisson_deviance(y, p) / 2),
        ("hinge", metrics.hinge_loss),
    ],
)
def test_values_match_scikit_learn(name, reference):
    loss = as_loss(name)
    y, predictions = rows(loss, 0, np.random.default_rng(1))
    assert loss.value(y, predictions[0]).mean() == pytest.approx(reference(y, predictions[0]))
    assert as_loss(loss.name).name == name
