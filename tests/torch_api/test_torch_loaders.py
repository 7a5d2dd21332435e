"""However the rows arrive, the same ones search and the same ones certify."""

import pandas as pd
import pytest
import torch
from networks import base_and_tunes, rows
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
)

import riskcert as rc
from riskcert.torch import certify_merge
from riskcert.torch.batches import to_model

X, Y = rows(301)
X, Y = X[Y.argsort()], Y.sort().values
ROWS = TensorDataset(X, Y)
PADDED = TensorDataset(torch.cat([X, -X]), torch.cat([Y, Y]))


class Stream(IterableDataset):
    def __iter__(self):
        return zip(X, Y, strict=True)


class OwnWay(DataLoader):
    def __iter__(self):
        return ((x.double(), y) for x, y in super().__iter__())


def refilled():
    x, y = X[:7].clone(), Y[:7].clone()
    for start in range(0, 301, 7):
        yield x.copy_(X[start : start + 7]), y.copy_(Y[start : start + 7])


LOADERS = {
    "dataset": lambda: ROWS,
    "arrays": lambda: (X.double().numpy(), Y.numpy()),
    "frames": lambda: (pd.DataFrame(X.numpy()), pd.Series(Y.numpy())),
    "shuffled": lambda: DataLoader(ROWS, 50, shuffle=True),
    "drop_last": lambda: DataLoader(ROWS, 200, drop_last=True),
    "replacement": lambda: DataLoader(ROWS, 50, sampler=RandomSampler(ROWS, True, 5000)),
    "repeats": lambda: DataLoader(ROWS, 50, sampler=list(range(301)) * 3),
    "some rows": lambda: DataLoader(PADDED, 50, sampler=SubsetRandomSampler(range(301))),
    "subset": lambda: DataLoader(Subset(PADDED, range(301)), 50, shuffle=True),
    "own batches": lambda: DataLoader(ROWS, batch_sampler=[range(150, 301), range(160)]),
    "batched by index": lambda: DataLoader(
        ROWS, None, sampler=BatchSampler(SequentialSampler(ROWS), 64, drop_last=True)
    ),
    "rows of batches": lambda: DataLoader(list(DataLoader(ROWS, 50)), None, shuffle=True),
    "one shot": lambda: iter(DataLoader(ROWS, 50)),
    "subclass": lambda: OwnWay(ROWS, 50),
    "workers": lambda: DataLoader(Subset(ROWS, range(301)), 50, shuffle=True, num_workers=1),
    "refilled buffer": refilled,
    "stream": lambda: DataLoader(Stream(), 200, drop_last=True, num_workers=2),
    "dicts": lambda: DataLoader(
        [{"image": x, "label": y, "id": "text"} for x, y in ROWS], 50, shuffle=True
    ),
    "streamed dicts": lambda: [{"input": X, "labels": Y, "id": ["text"] * 301}],
}


@pytest.mark.parametrize("kind", LOADERS)
def test_every_loader_gives_the_same_decision(kind):
    expected, found = (
        certify_merge(*base_and_tunes(), data, rng=0) for data in ((X, Y), LOADERS[kind]())
    )
    assert (found.n, found.search_rows) == (240, 61)
    assert (found.weights, found.upper) == (expected.weights, expected.upper)


def test_the_parts_are_disjoint_and_fair_on_sorted_rows():
    seen = []

    def forward(model, batch):
        seen.append(batch[0].tolist())
        return model(X[batch[0]]), batch[1]

    loader = DataLoader(TensorDataset(torch.arange(301), Y), 301, shuffle=True)
    certify_merge(*base_and_tunes(), loader, forward=forward)
    *searches, before, after = seen[2:]  # After the two runs of the probe.
    assert before == after
    assert all(search == searches[0] for search in searches)
    assert sorted(searches[0] + after) == list(range(301))
    assert Y[searches[0]].bincount().min() > 10


def test_other_search_rows_leave_the_whole_holdout_to_certify():
    found = certify_merge(*base_and_tunes(), ROWS, search=rows(100, seed=1))
    assert (found.released, found.n, found.search_rows) == (True, 301, 100)
    first, second = Subset(ROWS, range(0, 301, 2)), Subset(ROWS, range(1, 301, 2))
    assert certify_merge(*base_and_tunes(), first, search=second).n == 151
    with pytest.raises(rc.InputError, match="shares rows"):
        certify_merge(*base_and_tunes(), first, search=Subset(ROWS, [1, 2]))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DataLoader(ROWS, sampler=WeightedRandomSampler(Y + 1, 301)), "not a fair sample"),
        (iter(DataLoader(ROWS, 50, drop_last=True)), "repeats or drops"),
        (iter(DataLoader(ROWS, sampler=RandomSampler(ROWS, True))), "repeats or drops"),
        (OwnWay(ROWS, sampler=RandomSampler(ROWS, num_samples=900)), "repeats or drops"),
        ((pd.DataFrame(X.numpy()), pd.Series(Y.numpy())[::-1]), "order"),
        (iter([]), "no rows"),
        (X, "must be a DataLoader"),
        ((X, Y[:5]), "differ in rows"),
        (TensorDataset(X), "inputs, target"),
        ([{"input": X}], "no target"),
        ((X, Y + 1), "targets must be 0 to 2"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(rc.InputError, match=message):
        certify_merge(*base_and_tunes(), data)


def test_batches_go_to_the_models_device():
    moved = to_model(torch.nn.Linear(3, 3, device="meta"), {"x": [X, (Y.numpy(),)], "id": ["a"]})
    assert moved["x"][0].is_meta
    assert moved["x"][1][0].is_meta
    assert moved["id"] == ["a"]
