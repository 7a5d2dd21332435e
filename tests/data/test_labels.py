"""One spelling for ids and groups, and one rule for the order of classes."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from riskcert.core.errors import InputError
from riskcert.data.arrays import check_aligned
from riskcert.data.frames import by_name, class_order, column_names
from riskcert.data.labels import factorize, holds_text, indices_in, ordered_classes
from riskcert.data.spelling import spelled


def class_indices(y, count, classes=None, positive=None):
    array = np.asarray(y)
    labels, text = factorize(array, "y"), holds_text(array)
    return indices_in(labels, ordered_classes(labels.levels, count, "y", classes, positive, text))


@pytest.mark.parametrize(
    "values",
    [
        ["a", " a", "A", "a\t", "é", "e\u0301", "7", "7.0", "007", "3.10", "TRUE", "true"],
        ["2024-01-01T00:00:00", "2024-01-01", "2024-01-01 10:30:00.000"],
        [1.0, -0.0, 0.25, 1e15],
        [True, False],
        [datetime.datetime(2024, 1, 1), datetime.datetime(2024, 1, 1, 10, 30)],
        [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
    ],
)
def test_python_values_are_spelled_as_a_files_cells_are(values):
    cells = pl.Series(values)
    for column in (np.array(values, dtype=object), cells.to_numpy()):
        codes, levels = factorize(column, "groups")
        assert [levels[code] for code in codes] == spelled(cells).to_list()
        assert len(set(levels)) == len(levels)


def test_ids_keep_their_case_and_blank_text_is_missing():
    assert factorize(["a", "A", " a"], "groups").codes.tolist() == [0, 1, 0]
    with pytest.raises(InputError) as caught:
        factorize(["a", "b", "  "], "groups")
    assert caught.value.where == "row 2"


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (["Yes", "no", "YES "], {}, [1, 0, 1]),
        (["TRUE", "false", True], {}, [1, 0, 1]),
        ([2, 1, 2], {}, [1, 0, 1]),
        ([1, -1, 1], {}, [1, 0, 1]),
        (["Fraud", "legit", "fraud"], {"positive": "FRAUD"}, [1, 0, 1]),
        (["legit", "legit"], {"positive": "fraud"}, [0, 0]),
        ([0, 1, 0], {"positive": 0}, [1, 0, 1]),
        (["Fraud", "legit"], {"classes": ["LEGIT", "fraud"]}, [1, 0]),
        (["a", "A"], {"classes": ["A", "a"]}, [1, 0]),
    ],
)
def test_two_classes(labels, options, expected):
    assert class_indices(np.array(labels, dtype=object), 2, **options).tolist() == expected


@pytest.mark.parametrize(
    ("labels", "count", "options"),
    [
        (["fraud", "legit"], 2, {}),
        (["y", "n"], 2, {}),
        (["fraud", "legit"], 2, {"positive": "frawd"}),
        (["fraud", "legit", "unsure"], 2, {"positive": "fraud"}),
        (["cat", "dog", "fox"], 3, {}),
        (list(map(str, range(11))), 11, {}),
        (["5", "10"], 2, {}),
        ([0, 0.5], 2, {}),
    ],
)
def test_an_order_is_never_guessed(labels, count, options):
    with pytest.raises(InputError):
        class_indices(labels, count, **options)


def test_classes_keep_the_spelling_that_ledgers_have_stored():
    assert ordered_classes(["Yes", "No"], 2, "y") == ("No", "Yes")
    assert ordered_classes(["Spam", "Ham"], 2, "y", positive="spam") == ("Ham", "Spam")


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_a_frame_is_matched_to_stored_names(make):
    frame = make({"b": [2], "a": [1]})
    assert np.asarray(by_name(frame, ["a", "b"], "X")).tolist() == [[1, 2]]
    assert column_names(make(np.eye(2))) is None
    for names in (["a"], ["a", "c"], ["a", "b", "c"]):
        with pytest.raises(InputError):
            by_name(frame, names, "X")


def test_class_columns_are_matched_whatever_their_case_and_prefix():
    assert class_order(["new_Fox", "new_Cat"], ["old_cat", "old_fox"], "new") == [1, 0]
    assert class_order(["P(fox)", "P(cat)"], ["cat", "fox"], "new") == [1, 0]
    assert class_order(["q1", "q0"], ["p0", "p1"], "new") == [1, 0]
    assert class_order(["left", "right"], ["cat", "fox"], "new") is None
    with pytest.raises(InputError):
        class_order(["cat", "dog"], ["cat", "fox"], "new")


@pytest.mark.parametrize(
    ("indexes", "pairs"),
    [
        ([[0, 1, 2], [7, 5, 9]], True),
        ([[7, 5, 9], [0, 1, 2], [7, 5, 9]], True),
        ([[0, 1, 2], [2, 0, 1]], False),
        ([[7, 5, 9], [5, 7, 9]], False),
        ([[7, 5, 9], [5, 7, 8]], False),
        ([[7, 5, 9], [0, 1, 2], [5, 7, 9]], False),
    ],
)
def test_the_rule_for_indexes(indexes, pairs):
    columns = {str(i): pd.Series(np.zeros(3), index) for i, index in enumerate(indexes)}
    if pairs:
        assert check_aligned(columns) is None
    else:
        with pytest.raises(InputError):
            check_aligned(columns)
