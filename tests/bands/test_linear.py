import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from riskcert import AssumptionError, InputError, LinearProblem

rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (600, 3))
y = rng.integers(2, size=600)
theta = np.array([0.5, -1.0, 0.2])
steps = rng.normal(size=(4, 3))
signs = 2 * y - 1
expected = np.maximum(1 - signs * ((theta + steps) @ X.T), 0) - np.maximum(
    1 - signs * (X @ theta), 0
)


def changed(array, index, value):
    copy = np.array(array, dtype=float)
    copy[index] = value
    return copy


@pytest.mark.parametrize(
    "labels", [y, signs, y == 1, y * 1.0, np.where(y, "Yes", "no"), pd.Series(y), y[:, None]]
)
def test_binary_labels_in_any_form_agree(labels):
    assert_allclose(LinearProblem(X, labels, theta).changes(steps), expected, atol=1e-14)


@pytest.mark.parametrize(
    "form", [pd.DataFrame, pl.DataFrame, sparse.coo_matrix, sparse.csc_array, np.ndarray.tolist]
)
def test_features_in_any_form_agree(form):
    problem = LinearProblem(form(X), y, theta, norm_bound=2)
    assert_allclose(problem.changes(steps), expected, atol=1e-14)
    parts = [part.changes(steps) for part in problem.chunks(width=10**6)]
    assert len(parts) == 3
    assert_allclose(np.hstack(parts), expected, atol=1e-14)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("rows", [slice(5, 90, 2), np.array([7, 3, 3, 500]), y == 1])
def test_subsets_nest(form, rows):
    part = LinearProblem(form(X), y, theta).take(rows).take(slice(1, None)).take(np.array([2, 0]))
    assert_allclose(part.changes(steps), expected[:, rows][:, [3, 1]], atol=1e-14)


def test_groups_are_averaged_and_never_split():
    groups = rng.integers(150, size=600)
    weights = rng.uniform(0, 3, 600)
    problem = LinearProblem(X, y, theta, groups=groups, sample_weight=weights, max_weight=4)
    means = pd.DataFrame((expected * weights / 4).T).groupby(groups).mean().to_numpy().T
    assert problem.units == means.shape[1]
    parts = [part.changes(steps) for part in problem.chunks(width=10**6)]
    assert_allclose(np.hstack(parts), means, atol=1e-14)
    assert_allclose(problem.take(np.array([9, 2])).changes(steps), means[:, [9, 2]], atol=1e-14)


def test_multiclass_steps_are_flattened_like_theta():
    labels = rng.integers(4, size=600)
    start, step = rng.normal(size=(2, 3, 4))
    before, after = (LinearProblem(X, labels, t, "log") for t in (start, start + step))
    difference = after.loss.value(labels, after.scores) - before.loss.value(labels, before.scores)
    assert before.d == 12
    assert_allclose(before.changes(step.reshape(1, 12))[0], difference, atol=1e-13)


def test_a_mapped_file_is_not_copied(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (40_000, 200))
    mapped[:] = 0.05
    tracemalloc.start()
    problem = LinearProblem(mapped, np.arange(40_000) % 2, np.ones(200), norm_bound=1)
    rows = sum(part.n for part in problem.take(np.arange(40_000)[::-1]).chunks())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == 40_000
    assert peak < mapped.nbytes / 3


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"X": X[:, 0]}, InputError, "reshape"),
        ({"X": X[:0]}, InputError, "at least one"),
        ({"X": changed(X, (17, 1), np.nan)}, InputError, "missing.*row 17"),
        ({"X": changed(X, (17, 1), np.inf), "norm_bound": 2}, InputError, "infinite.*row 17"),
        ({"X": pd.DataFrame(X).assign(city="Oslo")}, InputError, "Encode"),
        ({"X": changed(X, 41, [3, 4, 0]), "norm_bound": 2}, AssumptionError, "5.0 at row 41"),
        ({"norm_bound": -1}, InputError, "positive"),
        ({"theta": theta[None]}, InputError, "ravel"),
        ({"theta": changed(theta, 0, np.nan)}, InputError, "theta"),
        ({"X": pd.DataFrame(X), "y": pd.Series(y)[::-1]}, InputError, "different order"),
        ({"y": y[1:]}, InputError, r"\(600,\)"),
        ({"y": changed(y, 8, np.nan)}, InputError, "row 8"),
        ({"y": changed(y, 8, 2)}, InputError, "2 classes"),
        ({"y": changed(y, 8, np.nan), "loss": "absolute"}, InputError, "row 8"),
        ({"y": changed(y, 8, -1), "loss": "poisson"}, InputError, "negative.*row 8"),
        ({"y": changed(y, 8, 9), "loss": "squared", "target_range": (0, 1)}, AssumptionError, "8"),
        ({"loss": "score"}, InputError, "lacks"),
        ({"groups": changed(y, 8, np.nan)}, InputError, "row 8"),
        ({"sample_weight": y}, AssumptionError, "max_weight"),
        ({"sample_weight": changed(y, 8, 3), "max_weight": 2}, AssumptionError, "row 8"),
        ({"sample_weight": changed(y, 8, -3), "max_weight": 2}, InputError, "row 8"),
    ],
)
def test_bad_input_is_named(arguments, error, words):
    with pytest.raises(error, match=words):
        LinearProblem(**{"X": X, "y": y, "theta": theta} | arguments)


def test_classes_can_be_named():
    problem = LinearProblem(X, np.where(y, "a", "b"), theta, classes=["b", "a"])
    assert_array_equal(problem.y, signs)
