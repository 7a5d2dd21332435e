"""Finite populations, whose true risk is exact, and holdouts drawn from them."""

from dataclasses import dataclass, field

import numpy as np

import riskcert as rc
from riskcert.metrics.losses import as_loss


@dataclass
class Population:
    y: np.ndarray
    incumbent: np.ndarray
    candidates: dict
    loss: str
    columns: dict = field(default_factory=dict)

    def gate(self, n, rng, repeats=1, **options):
        rows = np.repeat(rng.integers(len(self.y), size=n), repeats)
        options |= {name: column[rows] for name, column in self.columns.items()}
        candidates = {name: column[rows] for name, column in self.candidates.items()}
        return rc.gate(self.y[rows], self.incumbent[rows], candidates, self.loss, **options)

    def decisions(self, trials, n, **options):
        rng = np.random.default_rng(0)
        return [self.gate(n, rng, **options) for _ in range(trials)]

    def change(self, predictions):
        value = as_loss(self.loss).value
        changes = value(self.y, predictions) - value(self.y, self.incumbent)
        return np.average(changes, weights=self.columns.get("sample_weight"))

    def served_change(self, decision):
        weights = self.columns.get("sample_weight")
        return self.change(decision.apply(self.incumbent, self.candidates, weights))

    def misses(self, decisions):
        return sum(d.released and self.served_change(d) > d.upper for d in decisions)


def classification(n=4000, seed=0):
    """Labels, a noisy incumbent, and candidates that are better, as good, and worse."""
    rng = np.random.default_rng(seed)
    logit = rng.normal(0, 1.5, n)
    y = (rng.random(n) < 1 / (1 + np.exp(-logit))).astype(int)

    def model(noise):
        return 1 / (1 + np.exp(-(logit + rng.normal(0, noise, n))))

    return y, model(1.0), {"better": model(0.2), "equal": model(1.0), "worse": model(3.0)}
