"""Three years of monthly retraining: ship every refit, or only what riskcert proves.

Run `python examples/monthly_retraining.py [PICTURE]`. The population is simulated, so the true
risk of each model is known. It changes twice; in the other months a refit mostly learns noise.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from riskcert.sklearn import SafeUpdateClassifier

FEATURES, ROWS_PER_MONTH, MONTHS, SHIFTS = 30, 1000, 36, (12, 24)
NORM_BOUND = FEATURES**0.5  # Every feature lies in [-1, 1].


def draw(coefficients, rows, rng):
    X = rng.uniform(-1, 1, (rows, FEATURES))
    return X, rng.random(rows) < expit(X @ coefficients)


def true_risk(model, coefficients, X):
    """Expected log loss, with the labels averaged out, on many rows X."""
    chance, predicted = expit(X @ coefficients), model.predict_proba(X)[:, 1]
    return -np.mean(chance * np.log(predicted) + (1 - chance) * np.log1p(-predicted))


def certified(model, X, y):
    """The simulated rows come in random order, so a fixed seed is safe."""
    return SafeUpdateClassifier(model, norm_bound=NORM_BOUND, random_state=0).fit(X, y)


POLICIES = {
    "Never update": lambda model, X, y: model,
    "Always ship": lambda model, X, y: LogisticRegression().fit(X, y),
    "riskcert": certified,
}


def simulate(seed=0):
    """For each policy, each month's true risk before and after its update: shape (months, 2)."""
    rng = np.random.default_rng(seed)
    coefficients = rng.normal(0, 0.5, FEATURES)
    everyone = draw(coefficients, 20_000, rng)[0]
    models = dict.fromkeys(POLICIES, LogisticRegression().fit(*draw(coefficients, 10_000, rng)))
    risks = {name: [] for name in POLICIES}
    for month in range(1, MONTHS + 1):
        if month in SHIFTS:
            coefficients = 0.85 * coefficients + rng.normal(0, 0.27, FEATURES)
        X, y = draw(coefficients, ROWS_PER_MONTH, rng)
        for name, update in POLICIES.items():
            pair = models[name], update(models[name], X, y)
            risks[name].append([true_risk(model, coefficients, everyone) for model in pair])
            models[name] = pair[1]
    return {name: np.array(pairs) for name, pairs in risks.items()}


def plot(risks):
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    months = np.arange(1, MONTHS + 1)
    for (name, pairs), colour in zip(risks.items(), ["gray", "C1", "C0"], strict=True):
        before, after = pairs.T
        harmful = after > before
        axes.plot(months, after, color=colour, label=f"{name} ({harmful.sum()} harmful updates, ×)")
        axes.plot(months[harmful], after[harmful], "x", color=colour)
    for month in SHIFTS:
        axes.axvline(month - 0.5, color="black", linestyle=":", linewidth=1)
    axes.set(xlabel="Month (dotted: the population changes)", ylabel="True log loss in service")
    axes.legend(loc="center right")
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", default="monthly_retraining.png")
    picture = parser.parse_args().picture
    risks = simulate()
    for name, pairs in risks.items():
        harmful = np.count_nonzero(pairs[:, 1] > pairs[:, 0])
        print(f"{name:13} mean true risk {pairs[:, 1].mean():.4f}, {harmful} harmful updates")
    plot(risks).savefig(picture, dpi=150)
    print(f"Wrote {picture}")
