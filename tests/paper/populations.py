"""Small finite populations, on which every true mean is exact."""

from dataclasses import dataclass

import numpy as np
from band_populations import plain_loss

import riskcert as rc
from riskcert.paper import ReluNetwork

LOSSES = [
    "hinge",
    "squared_hinge",
    "absolute",
    "pinball:0.8",
    "huber:0.5",
    "log",
    "squared",
    "poisson",
]
METHODS = ["bernstein", "rademacher", "local_rademacher"]
NORM_BOUND = 1.5


@dataclass
class Population:
    X: np.ndarray
    y: np.ndarray
    build: object

    @property
    def whole(self):
        return self.build(self.X, self.y)

    def sample(self, n, rng):
        rows = rng.integers(len(self.y), size=n)
        return self.build(self.X[rows], self.y[rows])


def population(loss, model="linear", size=60, d=2, seed=0):
    """Many rows have the greatest length, and for the linear model some sit exactly on a kink."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((size, d)) * 1.2
    X *= NORM_BOUND / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), NORM_BOUND)
    X[:4] = np.eye(1, d)
    declared = {"norm_bound": NORM_BOUND}
    if loss in ("hinge", "squared_hinge", "log"):
        y = np.where(X[:, -1] + rng.standard_normal(size) > 0, 1.0, -1.0)
        y[:4] = 1, 1, -1, 1
    else:
        y = rng.uniform(0, 2, size)
        y[:4] = 1, 0.5, 1.5, 1
        declared["target_range"] = (0, 2)
    if model == "linear":
        theta = np.append(1.0, np.full(d - 1, -0.25))
        return Population(X, y, lambda X, y: rc.LinearProblem(X, y, theta, loss, **declared))
    hidden, output = rng.standard_normal((d, 3)) * 0.6, rng.standard_normal(3) * 0.8
    declared |= {"hidden_bias": rng.standard_normal(3) * 0.3, "output_bias": 0.4}
    return Population(X, y, lambda X, y: ReluNetwork(X, y, hidden, output, loss, **declared))


def true_change(problem, steps):
    """The change in risk on these rows, from the model's scores and the loss's definition."""

    def risk(theta):
        linear = isinstance(problem, rc.LinearProblem)
        scores = problem.X @ theta if linear else problem.predict(problem.X, theta)
        return plain_loss(problem.loss.name, problem.y, scores).mean()

    return np.array([risk(problem.theta + step) for step in steps]) - risk(problem.theta)


def in_ball(count, d, radius, rng):
    """Steps of all scales, a quarter of them on the boundary."""
    steps = rng.standard_normal((count, d))
    lengths = np.minimum(2.0 ** rng.uniform(-3, 1, (count, 1)), 1)
    return steps * radius * lengths / np.linalg.norm(steps, axis=1, keepdims=True)


def region_and_steps(kind, d, count, rng, radius=0.4):
    if kind == "ball":
        return rc.Ball(radius), in_ball(count, d, radius, rng)
    if kind == "subspace":
        region = rc.Ball(radius, rng.standard_normal((d, 1)))
        return region, in_ball(count, 1, radius, rng) @ region.basis.T
    if kind == "hull":
        vertices = in_ball(3, d, radius, rng)
        weights = rng.dirichlet(np.full(4, 0.4), count)[:, :3]
        return rc.Hull(vertices), np.vstack([vertices, weights @ vertices])
    steps = in_ball(count, d, radius, rng)
    return rc.Finite(steps), steps
