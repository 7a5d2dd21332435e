"""A decision reads rightly as data, as words and as a picture."""

import json

import numpy as np
import pytest
from populations import classification

import riskcert as rc

Y, OLD, NEW = classification()
BETTER = {"better": NEW["better"]}


@pytest.mark.parametrize("blend", [False, True])
def test_numpy_scalars_act_as_python_numbers(blend):
    given = {"alpha": np.float32(0.05), "max_change": np.float32(30.1), "margin": np.int64(0)}
    given |= {"blend": np.bool_(blend), "guard": np.True_}
    decision = rc.gate(Y, OLD, BETTER, "log", **given)
    plain = rc.gate(Y, OLD, BETTER, "log", **{name: value.item() for name, value in given.items()})
    assert repr(decision) == repr(plain)
    assert "np." not in repr(decision)


@pytest.mark.parametrize("options", [{}, {"guard": True}, {"blend": True}])
def test_to_dict_is_plain_data(options):
    decision = rc.gate(Y, OLD, NEW, "log", slices=Y, slice_margin=-1.0, **options)
    record = json.loads(json.dumps(decision.to_dict()))
    assert record["upper"] == decision.upper
    watched = rc.Watch(loss="log", **options).update(Y, OLD, NEW, slices=Y)
    assert json.loads(json.dumps(watched.to_dict()))["upper"] == watched.upper
    assert record["band"] is None or record["band"]["upper"] == list(decision.band.upper)


def test_a_list_of_columns_is_told_to_name_them():
    with pytest.raises(rc.InputError, match="candidates by name"):
        rc.gate(Y, OLD, list(NEW.values()), "brier")
    with pytest.raises(rc.InputError, match="slices by name"):
        rc.gate(Y, OLD, NEW, "brier", slices=[Y, 1 - Y])
    rows = [[0.3, 0.7], [0.6, 0.4]]
    assert rc.gate([1, 0], rows, rows, "brier").n == 2


def test_an_equal_candidate_is_not_called_better():
    words = " ".join(str(rc.gate(Y, OLD, {"same": OLD}, "zero_one", margin=-0.01)).split())
    assert "(0) on the holdout" in words
    assert " same 0 " in words


def test_slices_are_listed_in_numeric_order_and_claim_nothing():
    month = np.arange(len(Y)) % 12 + 1
    gated = rc.gate(Y, OLD, BETTER, "brier", slices=month)
    watched = rc.Watch(loss="brier").update(Y, OLD, BETTER, slices=month)
    for decision in (gated, watched):
        assert [piece.value for piece in decision.slices] == list(map(str, range(1, 13)))
        assert str(decision).count("not proved worse") == 12


def test_a_crowded_plot_keeps_the_slice_that_blocks():
    """One large slice is slightly worse; a hundred one-row slices look far worse, or better."""
    old = np.full(20_100, 0.5)
    new = np.r_[np.full(20_000, 0.49), np.tile([0.0, 1.0], 50)]
    part = np.r_[np.zeros(20_000, int), 1:101]
    decision = rc.gate(None, old, new, "score", support=(0, 1), slices={"part": part})
    assert [piece.value for piece in decision.slices if piece.blocks] == ["0"]
    assert "part = 0" in [tick.get_text() for tick in decision.plot().axes[-1].get_yticklabels()]
