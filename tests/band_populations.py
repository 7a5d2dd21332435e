"""Finite populations for the bands: a sample drawn with replacement has an exact true risk."""

import numpy as np
from scipy.special import huber, logsumexp

import riskcert as rc

KINDS = [
    *("hinge", "squared_hinge", "log", "multiclass"),
    *("absolute", "pinball:0.9", "huber:0.5", "squared", "poisson"),
]


def population(kind, features, size=2000, seed=0, **options):
    """Correlated features on unlike scales, with an incumbent that is not the optimum."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (size, features)) @ np.triu(rng.uniform(0.2, 1, (features, features)))
    X /= np.linalg.norm(X, axis=1).max() / 2
    signal, theta = X.sum(axis=1), rng.normal(size=features)
    y, ends = np.clip(signal + rng.normal(size=size) / 2, -3, 3), (-3, 3)
    if kind == "multiclass":
        kind, y, theta = "log", np.digitize(y, [-0.5, 0.5]), rng.normal(size=(features, 3))
    elif kind == "poisson":
        y, ends = np.minimum(rng.poisson(np.exp(signal / 2)), 9), (0, 9)
    elif kind in ("hinge", "squared_hinge", "log", "zero_one"):
        y, theta = y > 0, theta + 1
    return rc.LinearProblem(X, y, theta, kind, norm_bound=2, target_range=ends, **options)


def steps_in(region, d, count, seed=1):
    """Non-null steps of the region, from very short ones to the boundary."""
    rng = np.random.default_rng(seed)
    if isinstance(region, rc.Finite):
        return region.vertices
    shares = np.geomspace(1, 1e-3, count)[:, None] ** rng.uniform(0, 1, (count, 1))
    if isinstance(region, rc.Hull):
        return shares * rng.dirichlet(np.ones(len(region.vertices)), count) @ region.vertices
    steps = rng.normal(size=(count, region.dimension(d)))
    steps *= region.radius * shares / np.linalg.norm(steps, axis=1, keepdims=True)
    return steps if region.basis is None else steps @ region.basis.T


def plain_loss(name, y, scores):
    """Each row's loss from its definition, so that a true risk owes nothing to riskcert."""
    if scores.ndim == 2:
        return logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
    kind, _, number = name.partition(":")
    error, c = y - scores, float(number or 0)
    return {
        "hinge": lambda: (1 - y * scores).clip(0),
        "squared_hinge": lambda: (1 - y * scores).clip(0) ** 2,
        "log": lambda: np.logaddexp(0, -y * scores),
        "zero_one": lambda: 1.0 * ((scores > 0) != (y > 0)),
        "absolute": lambda: abs(error),
        "pinball": lambda: np.maximum(c * error, (c - 1) * error),
        "huber": lambda: huber(c, error),
        "squared": lambda: error**2,
        "poisson": lambda: np.exp(scores) - y * scores,
    }[kind]()


def true_changes(rows, steps):
    """Each row's change in loss under each step: shape (steps, rows)."""
    thetas = rows.theta + np.reshape(steps, (-1, *rows.theta.shape))
    after = [plain_loss(rows.loss.name, rows.y, rows.X @ theta) for theta in thetas]
    return np.array(after) - plain_loss(rows.loss.name, rows.y, rows.X @ rows.theta)


def tight_population(kind, features):
    """Every row has the greatest length, and nearly the steepest slope, with either sign."""
    X = np.tile(np.vstack([np.eye(features), -np.eye(features)]), (2, 1))
    first, theta, ends = np.arange(len(X)) < len(X) / 2, np.zeros(features), (-1, 1)
    y = np.where(first, 1.0, -1.0)
    if kind == "multiclass":
        kind, y, theta = "log", 1 * first, np.zeros((features, 2))
    elif kind == "poisson":
        y, ends = y + 1, (0, 2)
    elif kind in ("hinge", "squared_hinge", "log"):
        y = first
    return rc.LinearProblem(X, y, theta, kind, norm_bound=1, target_range=ends)
