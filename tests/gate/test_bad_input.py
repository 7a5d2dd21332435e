import numpy as np
import pandas as pd
import pytest

import riskcert as rc
from riskcert.metrics.losses import as_loss

GOOD = {"y": [0, 1, 1], "incumbent": [0.2, 0.6, 0.7], "candidates": {"new": [0.1, 0.8, 0.9]}}
REAL = {"loss": "absolute", "y": [0.0, 1.0, 5.0]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"candidates": {"new": [0.1, np.nan, 0.9]}}, "'new' is missing at row 1"),
        ({"candidates": {"new": [0.1, None, 0.9]}}, "'new' is missing at row 1"),
        ({"incumbent": np.ma.array([0.1, 0.2, 0.3], mask=[0, 0, 1])}, "missing at row 2"),
        ({"incumbent": [0.1, 0.2, np.inf]}, "incumbent is infinite at row 2"),
        ({"incumbent": [10, 60, 70]}, r"is 10 at row 0, outside \[0, 1\].*percentages"),
        ({"incumbent": [0.1, "n/a", 0.3]}, "holds 'n/a' at row 1"),
        ({"incumbent": [0.1, 0.2]}, "incumbent has 2 rows but y has 3"),
        ({"incumbent": np.full((3, 2), 0.5)}, "same form"),
        (
            {"incumbent": np.full((3, 2), 0.4), "candidates": np.full((3, 2), 0.5)},
            "sum of incumbent",
        ),
        ({"y": [0, np.nan, 1]}, "y is missing at row 1"),
        ({"y": pd.array(["a", None, "b"])}, "y is missing at row 1"),
        ({"y": [0, 1, 2]}, "for 2 classes, but y holds 3"),
        ({"y": [-1, 0, 1]}, "for 2 classes, but y holds 3"),
        ({"y": ["spam"] * 3}, "Give `positive`"),
        ({"y": None}, "needs the true values"),
        ({"y": [], "incumbent": [], "candidates": {"new": []}}, "no rows"),
        ({"candidates": {}}, "from 1 to 10,000 candidates"),
        ({"candidates": {j: [0.5] * 3 for j in range(65)}, "blend": True}, "from 1 to 64"),
        ({"loss": "mea"}, "Unknown metric"),
        ({"loss": "pinball:2"}, r"must lie in \(0, 1\)"),
        ({"alpha": 0.95}, "For 95% confidence use 0.05"),
        ({"alpha": 5}, "above 0 and at most 0.5"),
        ({"margin": np.nan}, "finite number"),
        ({"margin": -0.1, "blend": True}, "must demand a gain"),
        ({"margin": 0.1, "relative_margin": 0.1}, "not both"),
        ({"slice_margin": 0.0}, "needs `slices`"),
        ({"groups": ["a", None, "b"]}, "groups is missing at row 1"),
        ({"sample_weight": [1, 1, 1]}, "Declare `max_weight`"),
        ({"sample_weight": [1, 9, 1], "max_weight": 2}, "is 9 at row 1"),
        ({"sample_weight": [1, -1, 1], "max_weight": 2}, "is -1 at row 1"),
        ({"sample_weight": [0, 0, 0], "max_weight": 2}, "zero"),
        ({"y": None, "loss": "score"}, "Declare `support`"),
        ({"y": None, "loss": "score", "support": (0, 0.8)}, "is 0.9 at row 2"),
        ({"y": None, "loss": "score", "support": (0, 1), "blend": True}, "cannot be blended"),
        (REAL, "(?s)max_change.*target_range.*guard=True"),
        ({**REAL, "max_change": 0.15}, "change in loss .* at row 1"),
        ({**REAL, "target_range": (0, 2)}, "y is 5 at row 2"),
        ({**REAL, "target_range": (0, 5), "incumbent": [1, -1, 1]}, "hold the predictions too"),
        ({**REAL, "support": (0, 2)}, "loss of incumbent is 4.3 at row 2"),
        ({**REAL, "guard": True, "relative_margin": 0.1}, "limit on one row's value"),
        ({**REAL, "loss": "squared", "blend": True}, "target_range.*absolute or huber"),
        ({"loss": "poisson", "y": [0, -1, 2], "max_change": 9}, "Poisson loss must be defined"),
    ],
)
def test_errors_name_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        rc.gate(**{**GOOD, "loss": "log", **arguments})


def test_too_many_slices_are_refused():
    x = np.linspace(0, 1, 2000)
    with pytest.raises(ValueError, match="limit is 1,000"):
        rc.gate(None, x, x, "loss", support=(0, 1), slices=x)


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        ({}, "needs the predictions of 'new'"),
        ({"new": [0.5]}, "shape"),
        ({"new": [1, np.nan]}, "row 1"),
    ],
)
@pytest.mark.parametrize("weight", [0.5, 1.0])
def test_apply_checks_its_input(candidates, message, weight):
    release = rc.Release(as_loss("log"), {"new": weight})
    with pytest.raises(ValueError, match=message):
        release.apply([0.5, 0.5], candidates)
