"""A decision reads rightly as data, as words and as a picture."""

import json
import re

import numpy as np
import polars as pl
import pytest
from populations import classification
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

import riskcert as rc
from riskcert.cli import run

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
    words = " ".join(str(rc.gate(Y, OLD, {"same": OLD.copy()}, "zero_one", margin=-0.01)).split())
    assert "(0) on the holdout" in words
    assert " 0.3083 0.3083 0 " in words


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


def test_a_report_holds_what_a_committee_signs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    region = np.where(np.arange(len(Y)) % 2, "north", "south")
    new = np.where(region == "south", (OLD + NEW["better"]) / 2, NEW["better"])
    pl.DataFrame({"y": Y, "old": OLD, "new": new, "region": region}).write_csv("holdout.csv")
    command = "gate holdout.csv --target y --incumbent old --candidate new --metric auc"
    assert run([*command.split(), "--slice", "region", "--report", "report.html"]) == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    facts = dict(re.findall(r"<dt>(.*?)</dt><dd.*?>(.*?)</dd>", page))
    assert facts["Command"].startswith(f"riskcert {command}")
    assert f"{Y.sum():,} are positive" in facts["Holdout"]
    assert (facts["Incumbent"], facts["Candidates"]) == ("old", "new")
    assert all(facts[name] for name in ("Date", "Data fingerprint"))
    assert page.index("region = south") < page.index("region = north")
    assert page.count("<img") == 2


def test_the_curves_agree_with_the_numbers():
    decision = rc.gate(Y, OLD, NEW["better"], "log", blend=True)
    areas = [np.trapezoid(c.recalls, c.false_positive_rates) for c in decision.curves.values()]
    served = decision.apply(OLD, NEW["better"])
    assert decision.estimates["AUC"] == pytest.approx([roc_auc_score(Y, p) for p in (OLD, served)])
    assert areas == pytest.approx(decision.estimates["AUC"], abs=1e-3)
    observed, predicted = calibration_curve(Y, served, n_bins=10, strategy="quantile")
    curves = list(decision.curves.values())[1]
    np.testing.assert_allclose([curves.predicted, curves.observed], [predicted, observed])
