"""Random combinations of options on small finite populations, where the truth is exact.

Set RISKCERT_POLICIES to try more of them.
"""

import math
import os
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

import riskcert as rc
from riskcert.data import arrays
from riskcert.data.checks import CHECKS
from riskcert.gating import gate_table
from riskcert.gating.conclusion import concluded
from riskcert.gating.decision_parts import release_of

SEEDS = int(os.environ.get("RISKCERT_POLICIES", "50"))
GROUPS, LARGEST = 3000, 3
COSTS = np.array([[-1.0, 0.5], [2.0, -3.0]])


def mean_of(rows):
    return lambda y, p, per: (rows(y, p), np.ones(len(y)))


def rate(true_class, guess):
    return lambda y, p, per: (
        1.0 * ((p > 0.5) == guess) * (y == true_class),
        1.0 * (y == true_class),
    )


TERMS = {  # Each row's numerator and denominator.
    "log": mean_of(lambda y, p: -np.log(np.where(y, p, 1 - p) + 1e-15)),
    "brier": mean_of(lambda y, p: (p - y) ** 2),
    "accuracy": mean_of(lambda y, p: 1.0 * ((p > 0.5) == y)),
    "recall": rate(1, True),
    "fpr": rate(0, True),
    "cost:-1,0.5/2,-3": mean_of(lambda y, p: COSTS[y, (p > 0.5).astype(int)]),
    "mae": mean_of(lambda y, p: abs(p - y)),
    "pinball:0.8": mean_of(lambda y, p: np.maximum(0.8 * (y - p), 0.2 * (p - y))),
    "mse": mean_of(lambda y, p: (p - y) ** 2),
    "rmse": mean_of(lambda y, p: (p - y) ** 2),
    "wape": lambda y, p, per: (abs(p - y), abs(y)),
    "score": lambda y, p, per: (p, per),
    "perplexity": lambda y, p, per: (p, per),
}
FAMILIES = [list(TERMS)[:6], list(TERMS)[6:11], ["score"], ["perplexity"]]
CURVES = {"rmse": math.sqrt, "perplexity": math.exp}
SKLEARN = {
    "log": metrics.log_loss,
    "brier": metrics.brier_score_loss,
    "recall": lambda y, p, **weights: metrics.recall_score(y, p > 0.5, **weights),
    "rmse": metrics.root_mean_squared_error,
    "pinball:0.8": lambda y, p, **weights: metrics.mean_pinball_loss(y, p, alpha=0.8, **weights),
}


@dataclass
class Population:
    """Rows in groups, and a question about them."""

    y: np.ndarray
    old: np.ndarray
    new: dict
    group: np.ndarray
    columns: dict
    options: dict

    @classmethod
    def drawn(cls, rng):
        def maybe(chance=0.35):
            return rng.random() < chance

        family = FAMILIES[rng.choice(4, p=[0.4, 0.4, 0.1, 0.1])]
        grouped, options = maybe(), {"accept": list(CHECKS)}
        group = np.repeat(np.arange(GROUPS), rng.integers(1, 1 + LARGEST**grouped, GROUPS))
        count, noises = len(group), (1.0, 0.4, 0.6)
        if "log" in family:
            y = rng.integers(2, size=count)
            models = [expit(2 * y - 1 + rng.normal(0, 1.5 * s, count)) for s in noises]
        elif "mae" in family:
            y = rng.uniform(-2, 6, count)
            models = [np.clip(y + rng.normal(0, 2 * s, count), -2, 6) for s in noises]
            options |= {"target_range": (-2, 6)} if maybe(0.8) else {}
        else:
            y, low = np.zeros(count), rng.choice([0, -3, -1]) * ("score" in family)
            models = [3 * rng.random(count) ** (s if "score" in family else 1 / s) for s in noises]
            models = [low + each for each in models]
            options |= {"support": (low, low + 3)} if maybe(0.8) else {}
        if maybe():  # Many rows then tie at the guard's limits.
            steps = 4 if "log" in family else 1
            models = [np.round(steps * each) / steps for each in models]
            models = [0.05 + 0.9 * each for each in models] if "log" in family else models
        columns = {"groups": group} if grouped else {}
        if grouped:
            pooled = {"average": "rows", "max_group_size": LARGEST}
            options |= pooled if maybe(0.5) else {"average": "groups"}
        if maybe():
            columns["sample_weight"] = rng.choice([0, 0.5, 2], count)
            options |= {"max_weight": 2} if maybe(0.7) else {}
        if len(family) == 1 and maybe(0.5):
            columns["per"] = rng.integers(1, 4, count)
            options |= {"max_per": 3} if maybe(0.8) else {}
        if maybe():
            columns["slices"] = rng.integers(2, size=count)
        population = cls(y, models[0], {"a": models[1]}, group, columns, options)
        population.new |= {"b": models[2]} if maybe() else {}
        margin = rng.choice([-0.02, 0.02])
        options |= [{}, {}, {"margin": margin}, {"relative_margin": margin}][rng.integers(4)]
        options |= [{}, {"guard": True}, {"trim": True}][rng.integers(3)]
        options |= {"metric": str(rng.choice(family)), "blend": len(family) > 1 and maybe(0.25)}
        options["require"] = [
            population.requirement(rng, str(name)) for name in rng.choice(family, rng.integers(3))
        ]
        return population

    def requirement(self, rng, name):
        higher, value = rc.as_metric(name).higher_is_better, self.value(name, self.old)
        slack = rng.choice([-0.02, 0.1]) * (-1 if higher else 1)
        limit = rng.choice([f"incumbent {slack:+}", f"incumbent * {1 + slack}", f"{value + slack}"])
        each = " for each slice" * ("slices" in self.columns and rng.random() < 0.5)
        return f"{name} {'>=' if higher else '<='} {limit}{each}"

    def unit_terms(self, name, predictions, rows):
        """The numerator and denominator of each unit that has some of these rows."""
        per = self.columns.get("per", np.ones(len(self.y)))
        weights = self.columns.get("sample_weight", 1.0)
        sizes = np.bincount(self.group[rows])
        divisor = 1 if self.options.get("average") == "rows" else sizes[sizes > 0]
        return [
            np.bincount(self.group[rows], (each * weights)[rows])[sizes > 0] / divisor
            for each in TERMS[name](self.y, predictions, per)
        ]

    def value(self, name, predictions, rows=slice(None)):
        top, bottom = self.unit_terms(name, predictions, rows)
        return CURVES.get(name, float)(top.sum() / bottom.sum())

    def gate(self, rows):
        new = {name: each[rows] for name, each in self.new.items()}
        columns = {name: each[rows] for name, each in self.columns.items()}
        y = None if self.options["metric"] in ("score", "perplexity") else self.y[rows]
        return rc.gate(y, self.old[rows], new, **columns, **self.options)

    def scopes(self, result):
        """Each part of a result, with the rows that it describes."""
        if not result.slices:
            return [(result, np.ones(len(self.y), bool))]
        return [(each, self.columns["slices"] == int(each.slice[-1])) for each in result.slices]


def check_ranges(population, assessment, choice, served):
    """No unit of the population may exceed the limits that the bounds were given."""
    for criterion in assessment.policy.criteria:
        if not criterion.binds:
            continue
        metric = assessment.policy.metrics[criterion.metric]
        ranges = metric.ranges(criterion, assessment.mixture(choice))
        rows = np.ones(len(served), bool)
        if metric.of_some_rows and "groups" not in population.columns:
            rows = population.y == metric.true_class
        old, sizes = population.unit_terms(criterion.metric, population.old, rows)
        new = population.unit_terms(criterion.metric, served, rows)[0]
        old, new = metric.sign * old, metric.sign * new
        assert ranges.change.low - 1e-9 <= (new - old).min()
        assert (new - old).max() <= ranges.change.high + 1e-9
        assert sizes.max() <= ranges.denominator
        assert abs(old).max() <= ranges.incumbent + 1e-9
        if demand := metric.demand_inside(criterion):
            assert (new - demand[0] * old - demand[1] * sizes).max() <= ranges.excess + 1e-9
            if "groups" not in population.columns:
                idle = (1 - demand[0]) * old - demand[1] * sizes
                assert idle.max() <= ranges.idle_excess + 1e-9


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_policy_says_only_what_is_true(seed, monkeypatch):
    rng, seen = np.random.default_rng(seed), []
    population = Population.drawn(rng)
    sample = population.group < 800
    monkeypatch.setattr(
        gate_table, "concluded", lambda *args, **more: seen.append(args) or concluded(*args, **more)
    )
    try:
        decision = population.gate(sample)
    except rc.InputError:
        assert not seen or "relative_margin" in population.options
        return
    assessment, choice = seen[0]
    assert "nan" not in str(decision).split()
    release = release_of(assessment.policy, assessment.mixture(choice))
    weights = population.columns.get("sample_weight")
    served, fell_back = release.serve(population.old, population.new, weights)
    check_ranges(population, assessment, choice, served)
    if decision.fallback_share is not None and len(decision.considered) == 1:
        assert decision.fallback_share == pytest.approx(fell_back[sample].mean())

    binding = [each for each in assessment.policy.criteria if each.binds]
    for criterion, result in zip(binding, decision.criteria, strict=True):
        name, sign = result.metric, -1 if result.higher_is_better else 1
        for each, rows in population.scopes(result):
            values = [population.value(name, p, rows & sample) for p in (population.old, served)]
            assert [each.incumbent, each.candidate] == pytest.approx(values, abs=1e-9)
            if name in SKLEARN and "groups" not in population.columns:
                given = {"sample_weight": None if weights is None else weights[rows & sample]}
                theirs = SKLEARN[name](population.y[rows & sample], served[rows & sample], **given)
                assert each.candidate == pytest.approx(theirs)
            assert each.lower <= each.change <= each.upper or each.left_out
            old, new = (sign * population.value(name, p, rows) for p in (population.old, served))
            slack = min(each.upper - each.lower, 1e9) * 0.75  # Three or so standard errors.
            assert each.lower - slack <= sign * (new - old) <= each.upper + slack or each.left_out
            if each.met:
                assert new - old <= criterion.allowed_change(old) + slack / 2
    if decision.released and (share := population.options.get("relative_margin")):
        assert -decision.estimate > share * abs(decision.incumbent_risk)

    monkeypatch.setattr(arrays, "CHUNK_ROWS", 300)
    again = population.gate(rng.permutation(np.flatnonzero(sample)))
    assert (again.released, again.guard) == (decision.released, decision.guard)
    assert again.considered == decision.considered
    for ours, theirs in zip(decision.criteria, again.criteria, strict=True):
        assert (ours.lower, ours.upper) == pytest.approx((theirs.lower, theirs.upper), 1e-5, 1e-7)
