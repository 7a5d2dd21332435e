"""Several criteria in one verdict: requirements, slices, averages and the file of options."""

import json
import math
import pickle

import numpy as np
import polars as pl
import pytest
from coverage_checks import assert_covers
from hypothesis import given, settings
from hypothesis import strategies as st
from populations import classification

import riskcert as rc
from riskcert.cli import run
from riskcert.gating.requirements import Requirement

Y, OLD, NEW = classification()
ROW = np.arange(len(Y))


@pytest.mark.parametrize(
    ("text", "factor", "offset", "slices"),
    [
        ("recall >= incumbent - 0.01", 1, 0.01, ()),
        ("Recall≥incumbent+.01", 1, -0.01, ()),
        ("brier <= incumbent * 1.02", 1.02, 0, ()),
        ("brier < 0.9*incumbent + 1e-3", 0.9, 0.001, ()),
        ("accuracy >= 0.4 for each sales region", 0, -0.4, ("sales region",)),
        ("neg_log_loss >= incumbent - 0.01", 1, 0.01, ()),
        ("neg_log_loss >= -0.5", 0, 0.5, ()),
    ],
)
def test_requirements_become_demands_on_the_risk(text, factor, offset, slices):
    requirement = Requirement.parse(text)
    found = requirement.criterion(rc.as_metric(requirement.metric))
    assert (found.factor, found.offset, found.slices) == (factor, offset, slices)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("brier >= incumbent", "wrong way"),
        ("recall <= 0.5", "wrong way"),
        ("recall >= incumbent - 1%", "percentage"),
        ("recall = 0.5", "cannot be read"),
        ("recall >= __import__('os')", "cannot be read"),
        ("recal >= 0.5", "Did you mean recall"),
        ("recall >= 0.5 for each region", "not among the `slices`"),
        ("mae <= incumbent", "cannot measure both"),
    ],
)
def test_bad_requirements_are_refused(text, message):
    with pytest.raises(rc.InputError, match=message):
        rc.gate(Y, OLD, NEW, "brier", require=text, target_range=(0, 1))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text("incumbet rcal<>=*+-.019%e", max_size=30))
def test_any_text_is_read_or_refused(text):
    try:
        requirement = Requirement.parse("recall >= " + text)
    except rc.InputError:
        return
    assert math.isfinite(requirement.factor + requirement.offset)


def test_the_best_update_that_meets_every_criterion_is_released():
    cautious = np.where(NEW["better"] < 0.6, np.minimum(NEW["better"], 0.5), NEW["better"])
    models = {"cautious": cautious, "fair": (OLD + NEW["better"]) / 2}
    assert rc.gate(Y, OLD, models, "brier").weights == {"cautious": 1.0}
    decision = rc.gate(Y, OLD, models, "brier", require="recall >= incumbent - 0.01")
    assert decision.weights == {"fair": 1.0}
    assert not decision.candidates["cautious"].proved
    recall = decision.criteria[1]
    assert (recall.metric, recall.met, recall.higher_is_better) == ("recall", True, True)
    assert -0.01 <= recall.lower < recall.change < recall.upper
    assert decision.upper == rc.gate(Y, OLD, models, "brier").candidates["fair"].upper
    assert pickle.loads(pickle.dumps(decision)).to_dict() == decision.to_dict()


def test_a_margin_and_the_same_requirement_agree():
    for relative in (-0.02, 0.05, 0.3):
        by_margin = rc.gate(Y, OLD, NEW, "brier", relative_margin=relative)
        by_text = rc.gate(Y, OLD, NEW, require=f"brier <= incumbent * {1 - relative}")
        assert (by_margin.weights, by_margin.upper) == (by_text.weights, by_text.upper)
        assert by_margin.released == (relative < 0.3)


def test_requirements_alone_need_no_gain_and_so_cannot_blend():
    decision = rc.gate(Y, OLD, NEW["equal"], require="accuracy >= incumbent - 0.05")
    assert decision.released
    assert (decision.margin, len(decision.criteria)) == (-0.05, 1)
    with pytest.raises(rc.InputError, match="demand a gain"):
        rc.gate(Y, OLD, NEW, require="accuracy >= incumbent - 0.05", blend=True)
    assert rc.gate(Y, OLD, NEW, require="brier <= incumbent * 0.99", blend=True).released


def test_a_requirement_for_each_slice_names_those_that_fail_or_are_undefined():
    region = np.where((Y == 0) & (ROW % 10 == 0), "none", np.where(ROW % 2, "east", "west"))
    new = np.where(region == "east", 0.7 * NEW["better"], NEW["better"])
    each = {"require": "recall >= incumbent - 0.05 for each region", "slices": {"region": region}}
    decision = rc.gate(Y, OLD, new, **each)
    found = {part.slice: part.met for part in decision.criteria[0].slices}
    assert found == {"region = east": False, "region = none": False, "region = west": True}
    assert not decision.released
    assert "not defined on region = none" in " ".join(str(decision).split())


@pytest.mark.parametrize(
    "options",
    [{"loss": "log", "blend": True}, {"loss": "log", "guard": True, "sample_weight": 1 + OLD}],
)
def test_a_harmed_slice_blocks_though_the_range_is_wide(options):
    small, odds = ROW % 12 == 0, NEW["better"] / (1 - NEW["better"])
    old = np.where(small, 1.5 * odds / (1 + 1.5 * odds), OLD)
    new = np.where(small, 8 * odds / (1 + 8 * odds), NEW["better"])
    assert rc.gate(Y, old, new, **options).released
    decision = rc.gate(Y, old, new, slices=small, **options)
    assert not decision.released
    assert [each.blocks for each in decision.slices] == [False, True]


def test_slices_of_a_better_model_of_rare_events_seldom_block():
    rng, blocked = np.random.default_rng(0), 0
    for _ in range(25):
        logit = rng.normal(-5, 1.5, 3000)
        y, old, new = (
            rng.logistic(size=3000) < logit,
            *(1 / (1 + np.exp(-logit + s)) for s in (1, 0)),
        )
        decision = rc.gate(y, old, new, "log", slices=np.arange(3000) % 30)
        blocked += any(each.blocks for each in decision.slices)
    assert_covers(blocked, 25, 0.01)


def test_a_correction_that_is_constant_in_segments_is_served_whole():
    rng = np.random.default_rng(0)
    shift = rng.choice([0.02, -0.03, 0.5], 2000)
    decision = rc.gate(shift + rng.normal(size=2000), 0 * shift, shift, "mae", guard=True)
    assert (decision.released, decision.guard.closed, decision.fallback_share) == (True, True, 0)


def test_unequal_groups_that_disagree_with_their_rows_ask_for_the_average():
    groups = np.repeat(np.arange(1000), [1] * 950 + [200] * 50)
    old, new = np.full(len(groups), 0.3), np.where(groups < 950, 0.1, 0.4)

    def gate(**options):
        return rc.gate(None, old, new, "loss", support=(0, 1), groups=groups, **options)

    with pytest.raises(rc.InputError) as stop:
        gate()
    assert stop.value.check == "average"
    by_group = gate(average="groups")
    assert by_group.released
    assert by_group.criteria[0].per_row == pytest.approx((0.3, new.mean()))
    for limit in ({"max_group_size": 200}, {"trim": True}):
        pooled = gate(average="rows", **limit)
        assert (pooled.released, pooled.estimate) == (False, pytest.approx(new.mean() - 0.3))
    with pytest.raises(rc.AssumptionError, match="`max_group_size`"):
        gate(average="rows")
    with pytest.raises(rc.AssumptionError, match="200 rows"):
        gate(average="rows", max_group_size=100)


def test_a_file_of_options_equals_the_flags_which_override_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"y": Y, "old": OLD, **NEW, "region": ROW % 2}).write_csv("holdout.csv")
    requirement = "recall >= incumbent - 0.1 for each region"
    (tmp_path / "policy.toml").write_text(
        f'target = "y"\nincumbent = "old"\ncandidate = "better"\nmetric = "brier"\nalpha = 0.01\n'
        f'require = ["{requirement}"]\nrelative_margin = 0.02\njson = true\n'
        "threshold = {old = 0.3, better = 0.25}\n"
    )

    def printed(*words):
        assert run(["gate", "holdout.csv", *words]) == 0
        return json.loads(capsys.readouterr().out)

    flags = "--target y --incumbent old --candidate better --loss brier --relative-margin 0.02"
    flags += " --json --threshold 0.3 --threshold better=0.25"
    expected = printed(*flags.split(), "--require", requirement)
    assert printed("--config", "policy.toml", "--alpha", "0.05") == expected
    assert [each["met"] for each in expected["criteria"]] == [True, True]
    (tmp_path / "policy.toml").write_text('requires = "recall >= 0.99"')
    assert run(["gate", "holdout.csv", *flags.split(), "--config", "policy.toml"]) == 2
    assert "'requires'" in capsys.readouterr().err
