"""Miss rates of certify_merge on finite populations, whose true risk is exact."""

import sys

import numpy as np
import pytest
import torch
from coverage_checks import assert_caught, assert_covers
from torch import nn
from torch.utils.data import DataLoader, RandomSampler, TensorDataset

from riskcert.bands.shuffle import Shuffle
from riskcert.metrics import mean_evidence
from riskcert.torch import certify_merge, holdout
from riskcert.torch.evaluator import HoldoutPart

ITEMS, ALPHA = 2000, 0.2
X = torch.arange(ITEMS)


def table(values):
    return nn.Embedding.from_pretrained(values[:, None])


def noise(count):
    """Models that output each item's loss, at random, so a search can only fit its own rows."""
    random = torch.Generator().manual_seed(0)
    models = [table(torch.rand(ITEMS, generator=random).round()) for _ in range(count)]
    return table(torch.full((ITEMS,), 0.5)), models


def misses(trials, n, tunes=6, wrap=lambda *columns: columns, **options):
    """Holdouts arrive sorted by the first fine-tune's loss."""
    base, tunes = noise(tunes)
    changes = {f"fine_tune_{i}": t.weight.mean().item() - 0.5 for i, t in enumerate(tunes)}
    rng, count = np.random.default_rng(0), 0
    for _ in range(trials):
        drawn = X[rng.integers(ITEMS, size=n)]
        drawn = drawn[tunes[0](drawn)[:, 0].argsort()]
        data = wrap(drawn, 0 * drawn)
        found = certify_merge(base, tunes, data, "absolute", cap=1, alpha=ALPHA, **options)
        count += sum(w * changes[name] for name, w in found.considered.items()) > found.upper
    return count


def test_the_search_is_paid_for():
    assert_covers(misses(200, 1000), 200, ALPHA)


def test_the_split_is_fresh_by_default_and_its_seed_repeats_it():
    """With one fixed deal of the ranks, some seeds would bias every sorted holdout alike."""

    def dealt(**options):
        seen = []

        def forward(model, batch):
            seen[:] = batch[0].tolist()
            return model(batch[0]), batch[1]

        data = X[:50], 0 * X[:50]
        return certify_merge(*noise(2), data, "absolute", cap=1, forward=forward, **options), seen

    (first, rows), (second, others) = dealt(), dealt()
    assert first.seed != second.seed
    assert rows != others
    again, same_rows = dealt(rng=first.seed)
    assert (again.seed, again.upper, same_rows) == (first.seed, first.upper, rows)
    assert Shuffle(first.seed, fresh=True).assumption in first.assumptions
    assert Shuffle(first.seed, fresh=False).assumption in again.assumptions
    assert dealt(weights=[[1, 0]])[0].seed is None


def test_certifying_on_the_search_rows_would_be_caught(monkeypatch):
    def leaky(data, units, search, shuffle):
        return HoldoutPart(data, units), units, units

    monkeypatch.setattr(sys.modules[certify_merge.__module__], "divide", leaky)
    assert_caught(misses(80, 1000), 80, ALPHA)


def test_a_narrowed_bound_would_be_caught(monkeypatch):
    honest = mean_evidence.dirichlet_upper

    def narrowed(summary, high, alpha):
        return summary.mean + 0.1 * (honest(summary, high, alpha) - summary.mean)

    monkeypatch.setattr(mean_evidence, "dirichlet_upper", narrowed)
    assert_caught(misses(100, 300, tunes=1, search=0.2), 100, ALPHA)


def test_listed_merges_share_alpha():
    assert_covers(misses(60, 200, tunes=6, weights=np.eye(6)), 60, ALPHA)


@pytest.mark.parametrize("counted_once", [True, False])
def test_a_loader_that_repeats_rows(counted_once, monkeypatch):
    def repeating(*columns):
        rows = TensorDataset(*columns)
        random = torch.Generator().manual_seed(0)
        return DataLoader(rows, 4000, sampler=RandomSampler(rows, True, 4000, random))

    if not counted_once:
        monkeypatch.setattr(holdout, "_distinct", lambda sampler: np.sort(list(sampler)))
    check = assert_covers if counted_once else assert_caught
    check(misses(70, 60, tunes=1, wrap=repeating, search=0.2), 70, ALPHA)


def test_rare_large_harm_is_not_released():
    """The fine-tune gains 0.003 on most rows and loses 1 on 0.4% of them."""
    base, tune = table(torch.full((ITEMS,), 0.003)), table((X < 8).float())
    rng = np.random.default_rng(0)
    for _ in range(30):
        drawn = rng.integers(ITEMS, size=300)
        found = certify_merge(base, tune, (X[drawn], 0 * drawn), "absolute", cap=1)
        assert not found.released


@pytest.mark.parametrize("average", ["tokens", "rows"])
def test_the_average_over_tokens_is_covered_only_when_it_is_asked_for(average):
    """The fine-tune mends the one token of short rows, and spoils the 20 of the rare long ones."""
    base = nn.Embedding.from_pretrained(torch.tensor([[-1.0, 1.0], [1.0, -1.0]]))
    tune, share = nn.Embedding.from_pretrained(-base.weight), 0.05
    truth = (20 * share - (1 - share)) / (20 * share + 1 - share)
    options = {"average": "tokens", "max_tokens": 20} if average == "tokens" else {}
    rng, count = np.random.default_rng(0), 0
    for _ in range(80):
        long = torch.tensor(rng.random((60, 1)) < share)
        data = long.long().expand(60, 20), torch.where(long | (torch.arange(20) == 0), 0, -100)
        count += truth > certify_merge(base, tune, data, weights=[1], alpha=ALPHA, **options).upper
    (assert_covers if average == "tokens" else assert_caught)(count, 80, ALPHA)
