"""Linear tasks whose true risk is known: a synthetic one, and real files used as populations."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import optimize, special, stats

import riskcert as rc
from riskcert.core.types import Floats


class Task(ABC):
    """A population, an incumbent `theta`, the best coefficients, and a ball that holds the step."""

    name: str
    loss: str
    theta: Floats
    optimum: Floats
    norm_bound: float
    radius: float

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Features and targets of n independent rows."""

    @abstractmethod
    def risk(self, theta: Floats) -> float:
        """The population risk of these coefficients."""

    @property
    def k(self) -> int:
        return self.theta.size

    @property
    def excess(self) -> float:
        return self.risk(self.theta) - self.risk(self.optimum)

    def problem(self, n: int, rng: np.random.Generator, theta: Floats | None = None):
        start = self.theta if theta is None else theta
        return rc.LinearProblem(*self.draw(n, rng), start, self.loss, norm_bound=self.norm_bound)

    def change(self, steps: Floats) -> Floats:
        """The true change in risk under each of these steps from the incumbent."""
        after = [self.risk(self.theta + step) for step in np.atleast_2d(steps)]
        return np.array(after) - self.risk(self.theta)


class Synthetic(Task):
    """Two Gaussian classes in k ≥ 2 dimensions with a quarter of the labels flipped; hinge loss.

    Coordinates have unit variance and rows are clipped to length 2√k. The incumbent is the optimum
    plus an offset of length 0.35 spread over the coordinates that carry no signal.
    """

    SHIFT, FLIPPED, OFFSET = 0.85, 0.25, 0.35
    SPREAD = math.hypot(1, SHIFT)
    loss = "hinge"
    radius = 0.4

    def __init__(self, k: int) -> None:
        self.name = f"synthetic, k = {k}"
        self.norm_bound = 2 * math.sqrt(k)
        self._long_rows(k)
        axis = np.eye(1, k)[0]
        best = optimize.minimize_scalar(lambda t: self.risk(t * axis), bounds=(0.1, 2)).x
        self.optimum = best * axis
        self.theta = self.optimum + self.OFFSET * (1 - axis) / math.sqrt(k - 1)

    def draw(self, n, rng):
        y = rng.choice([-1.0, 1.0], n)
        X = rng.standard_normal((n, self.k))
        X[:, 0] = (X[:, 0] + self.SHIFT * y) / self.SPREAD
        X *= np.minimum(1, self.norm_bound / np.sqrt(np.einsum("ij,ij->i", X, X)))[:, None]
        return X, np.where(rng.random(n) < self.FLIPPED, -y, y)

    def risk(self, theta):
        """Exact for unclipped rows, whose margin is normal; clipping is added by quadrature."""
        signal, noise = float(theta[0]), float(np.linalg.norm(theta[1:]))
        mean, sd = signal * self.SHIFT / self.SPREAD, math.hypot(signal / self.SPREAD, noise)
        if sd == 0:
            return 1.0
        margin = self._long @ [signal, noise]
        total = 0.0
        for sign, share in (1, 1 - self.FLIPPED), (-1, self.FLIPPED):
            z = (1 - sign * mean) / sd
            plain = sd * (z * special.ndtr(z) + math.exp(-z * z / 2) / math.sqrt(2 * math.pi))
            clipped = np.maximum(1 - sign * margin * self._shrink, 0)
            total += share * (plain + (clipped - np.maximum(1 - sign * margin, 0)).sum() / 2**18)
        return float(total)

    def _long_rows(self, k: int) -> None:
        """Those of 2¹⁸ Sobol points that get clipped: their two relevant coordinates and factor."""
        uniform = stats.qmc.Sobol(3, seed=0).random_base2(18)
        plane = special.ndtri(uniform[:, :2])
        plane[:, 0] = (plane[:, 0] + self.SHIFT) / self.SPREAD
        rest = 0.0
        if k > 2:
            levels = special.expit(np.linspace(-16, 16, 2001))
            rest = np.interp(uniform[:, 2], levels, stats.chi2.ppf(levels, k - 2))
        length = np.sqrt(np.square(plane).sum(axis=1) + rest)
        long = length > self.norm_bound
        self._long, self._shrink = plane[long], self.norm_bound / length[long]


class Real(Task):
    """A file's numeric columns and an intercept; drawing with replacement makes the risk exact.

    `scaling` is "standard" (unit variance), "maxabs" (each column within ±1, so variances differ
    a thousandfold) or "raw". The incumbent was fitted to the first `trained_on` rows, and the ball
    is 15% wider than the way from there to the optimum.
    """

    LOSSES = (("credit_default", "log"), ("bank_marketing", "log"), ("bike_hourly", "pinball:0.8"))

    def __init__(
        self, data: Path, name: str, loss: str, scaling: str = "standard", trained_on: int = 200
    ) -> None:
        import polars as pl
        import polars.selectors as cs

        frame = pl.read_parquet(data / f"{name}.parquet")
        columns = frame.drop("y").select(cs.numeric()).to_numpy().astype(float)
        y = frame["y"].to_numpy().astype(float)
        centre, spread = columns.mean(axis=0), columns.std(axis=0)
        scaled = {
            "standard": (columns - centre) / spread,
            "maxabs": columns / np.abs(columns).max(axis=0),
            "raw": columns,
        }[scaling]
        self.name, self.loss = f"{name}, {loss}, {scaling}", loss
        self.X = np.column_stack([np.ones(len(y)), scaled])
        self.y = 2 * y - 1 if loss == "log" else y / y.std()
        self.norm_bound = float(np.linalg.norm(self.X, axis=1).max())
        self._loss = rc.LinearProblem(self.X, self.y, np.zeros(self.X.shape[1]), loss).loss

        # Fitting on standardised columns gives every scaling the same two predictors.
        standard = np.column_stack([np.ones(len(y)), (columns - centre) / spread])
        fits = [self._fit(standard[:trained_on], 1 / trained_on), self._fit(standard, 0.0)]
        self.theta, self.optimum = np.linalg.lstsq(self.X, standard @ np.transpose(fits))[0].T
        self.radius = 1.15 * float(np.linalg.norm(self.optimum - self.theta))

    def draw(self, n, rng):
        rows = rng.integers(len(self.y), size=n)
        return self.X[rows], self.y[rows]

    def risk(self, theta):
        return float(self._loss.value(self.y, self.X @ theta).mean())

    def _fit(self, X: Floats, ridge: float) -> Floats:
        y = self.y[: len(X)]

        def objective(theta):
            scores = X @ theta
            value = self._loss.value(y, scores).mean() + ridge * theta @ theta / 2
            return value, X.T @ self._loss.derivative(y, scores, 1) / len(X) + ridge * theta

        return optimize.minimize(objective, np.zeros(X.shape[1]), jac=True, method="BFGS").x


def real_tasks(data: Path, scaling: str = "standard") -> Iterator[Real]:
    return (Real(data, name, loss, scaling) for name, loss in Real.LOSSES)
