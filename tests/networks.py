"""Small networks and rows for the tests of riskcert.torch."""

import copy

import torch
from torch import nn


def rows(n=600, seed=0):
    """Three classes, each the largest of three features after some noise."""
    random = torch.Generator().manual_seed(seed)
    X = torch.randn(n, 3, generator=random)
    return X, (X + 0.3 * torch.randn(n, 3, generator=random)).argmax(1)


def linear(weight):
    model = nn.Linear(3, 3)
    model.load_state_dict({"weight": weight, "bias": torch.zeros(3)})
    return model


def base_and_tunes():
    """A base that leans the wrong way, two fine-tunes that cure it, and one that is ruined."""
    right, wrong = 3 * torch.eye(3), 3 * torch.eye(3).roll(1, 0)
    tunes = {"a": right + 0.2 * wrong, "b": right - 0.2 * wrong, "bad": 4 * wrong - right}
    return linear(right + wrong), {name: linear(weight) for name, weight in tunes.items()}


def jittered(model, seed, size=0.1):
    """A copy with every saved tensor changed, counters included."""
    other, random = copy.deepcopy(model), torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for value in [*other.parameters(), *other.buffers()]:
            if value.is_floating_point():
                value += size * torch.rand(value.shape, generator=random).to(value.dtype)
            elif not value.ndim:
                value += seed
    return other


def snapshot(model):
    return {name: value.clone() for name, value in model.state_dict().items()}


def same(one, other):
    return one.keys() == other.keys() and all(
        one[name].dtype == other[name].dtype and torch.equal(one[name], other[name]) for name in one
    )
