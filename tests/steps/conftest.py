from dataclasses import dataclass

import numpy as np
import pytest

import riskcert as rc


@dataclass
class Population:
    """Rows drawn with replacement from a fixed table, which makes every true risk exact."""

    X: np.ndarray
    y: np.ndarray
    theta: np.ndarray
    loss: str
    chances: np.ndarray | None = None
    target_range: tuple[float, float] | None = None

    def __post_init__(self):
        self.whole = self._problem(slice(None))

    def _problem(self, rows, **options):
        options.setdefault("norm_bound", float(np.linalg.norm(self.X, axis=1).max()))
        return rc.LinearProblem(
            self.X[rows],
            self.y[rows],
            self.theta,
            self.loss,
            target_range=self.target_range,
            **options,
        )

    def rows(self, n, seed):
        """Sorted by label, as an unkind file would be."""
        rows = np.random.default_rng([7, seed]).choice(len(self.y), n, p=self.chances)
        return rows[np.argsort(self.y[rows], kind="stable")]

    def draw(self, n, seed=0, **options):
        return self._problem(self.rows(n, seed), **options)

    def repeated(self, groups, copies, seed):
        rows = np.repeat(self.rows(groups, seed), copies)
        return self._problem(rows, groups=np.repeat(np.arange(groups), copies))

    def change(self, scores):
        whole = self.whole
        after, before = (whole.loss.value(whole.y, s) for s in (scores, whole.scores))
        return float(np.average(after - before, weights=self.chances))

    def change_at(self, step):
        return self.change(self.X @ (self.theta + step))


def _stale(loss, classes=2, features=4):
    """An incumbent that is clearly off, for any loss."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (4000, features))
    best = np.zeros((features, classes))
    best[: classes - 1, 1:] = 3 * np.eye(classes - 1)
    theta = 0.3 * best + 0.8 * np.eye(features)[:, [-1]] * (np.arange(classes) == 1)
    if loss in ("log", "hinge", "squared_hinge", "zero_one"):
        y = (X @ best + rng.gumbel(size=(len(X), classes))).argmax(axis=1)
        return Population(X, y, theta if classes > 2 else theta[:, 1], loss)
    y = np.minimum(rng.poisson(np.exp(0.9 * X[:, 0])), 6).astype(float)
    return Population(X, y, -0.5 * theta[:, 1], loss, target_range=(0, 6))


@pytest.fixture
def stale():
    return _stale


@pytest.fixture
def population():
    return Population


@pytest.fixture
def coin():
    """Hinge loss in its linear part, with labels that are fair coins: every change is zero."""
    X = np.array([[1.0], [1.0]])
    return Population(X, np.array([-1, 1]), np.zeros(1), "hinge")


@pytest.fixture
def rare_harm():
    """Every step that helps the common rows does more harm on a rare, long one."""
    X = np.array([[0.003], [1.0]])
    return Population(X, np.array([1, -1]), np.zeros(1), "hinge", np.array([0.996, 0.004]))
