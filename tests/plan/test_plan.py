import json
import math

import numpy as np
import polars as pl
import pytest
from populations import Population, classification

import riskcert as rc
from riskcert.cli import run

Y, OLD, NEW = classification()
ROW = np.arange(len(Y))
WAYS = {"as_is": {}, "guarded": {"guard": True}, "blend": {"blend": True}}


def gate_power(population, rows, **options):
    return np.mean([d.released for d in population.decisions(100, round(rows), **options)])


@pytest.mark.parametrize(
    ("way", "loss", "candidates", "columns", "options"),
    [
        ("as_is", "log", ["better"], {}, {}),
        ("as_is", "zero_one", ["better", "equal", "worse"], {}, {"alpha": 0.01}),
        ("guarded", "log", ["better"], {}, {"margin": 0.03}),
        ("blend", "log", ["equal"], {}, {}),
        ("as_is", "brier", ["better"], {}, {"relative_margin": -0.05}),
        ("as_is", "brier", ["better"], {"sample_weight": 1.0 + ROW % 4}, {"max_weight": 4}),
        (
            "as_is",
            "brier",
            ["better"],
            {"sample_weight": 1.0 + ROW % 4},
            {"max_weight": 4, "relative_margin": 0.03},
        ),
        ("guarded", "log", ["better"], {"sample_weight": 1.0 + ROW % 4}, {}),
        ("as_is", "brier", ["better"], {"slices": ROW % 3}, {"slice_margin": 0.0}),
        ("as_is", "brier", ["better"], {"slices": np.minimum(ROW % 100, 8)}, {}),
    ],
)
def test_the_gate_reaches_the_power_within_a_quarter_of_the_planned_rows(
    way, loss, candidates, columns, options
):
    population = Population(Y, OLD, {name: NEW[name] for name in candidates}, loss, columns)
    plan = rc.plan(Y, OLD, population.candidates, loss, **columns, **options, **WAYS[way])
    assert plan.chosen == way
    assert gate_power(population, plan.rows / 1.25, **options, **WAYS[way]) < 0.8
    assert gate_power(population, plan.rows / 0.75, **options, **WAYS[way]) > 0.8


def test_tied_reaches_use_the_closed_guard():
    y = np.random.default_rng(0).normal(size=2000)
    population = Population(y, np.ones(2000), {"new": np.zeros(2000)}, "absolute")
    rows = rc.plan(y, np.ones(2000), np.zeros(2000), "absolute", guard=True).rows
    assert gate_power(population, rows / 1.25, guard=True) < 0.8
    assert gate_power(population, rows / 0.75, guard=True) > 0.8


def test_repeated_rows_in_groups_need_as_many_groups_as_single_rows():
    single = rc.plan(Y, OLD, NEW["better"], "brier").options["as_is"]
    rows = np.repeat(ROW, 10)
    grouped = rc.plan(Y[rows], OLD[rows], NEW["better"][rows], "brier", groups=rows)
    assert grouped.options["as_is"].units == pytest.approx(single.rows, rel=0.02)
    assert grouped.rows == 10 * grouped.options["as_is"].units


def test_power_rises_from_nothing_through_the_planned_point():
    plans = [rc.plan(Y, OLD, NEW, "log", power=power) for power in (0.2, 0.8, 0.99)]
    for name, option in plans[1].options.items():
        assert plans[0].options[name].rows < option.rows < plans[2].options[name].rows
        assert option.power(option.rows) == pytest.approx(0.8, abs=0.02)
        assert [option.power(rows) for rows in (1, 2, 3, 1e7)] == [0, 0, 0, 1]
    assert len(plans[1].plot().legends[0].texts) == 3


def test_it_says_when_no_size_will_do_and_why():
    worse = rc.plan(Y, OLD, NEW["worse"], "brier")
    assert worse.rows == worse.rows_needed["guarded"] == math.inf
    assert "No size will do as it is: on the pilot no update is better" in str(worse)
    assert str(rc.plan(Y, OLD, OLD, "log")).startswith("NO SIZE WILL DO")
    assert rc.plan(Y, OLD, NEW["better"], "brier", margin=0.5).rows == math.inf
    harmed = np.where(ROW % 20 == 0, NEW["worse"], NEW["better"])
    sliced = rc.plan(Y, OLD, harmed, "brier", slices=ROW % 20, slice_margin=0.0)
    assert "is better on each slice" in " ".join(str(sliced).split())


def test_the_range_from_small_pilots_holds_the_truth_and_is_called_out():
    def planned(rows):
        losses = [np.square(p - Y)[rows] for p in (OLD, NEW["better"])]
        return rc.plan(None, *losses, "loss", support=(0, 1))

    truth, rng = planned(ROW), np.random.default_rng(0)
    pilots = [planned(rng.integers(len(Y), size=300)) for _ in range(30)]
    options = [pilot.options["as_is"] for pilot in pilots]
    assert sum(option.low <= truth.rows <= option.high for option in options) >= 23
    assert np.nanmedian([option.chance for option in options]) < truth.options["as_is"].chance
    assert sum("too small" in str(pilot) for pilot in pilots) > 20
    assert "too small" not in str(truth)
    assert "differ on only 10" in " ".join(str(planned(ROW[:10])).split())


def test_ways_that_do_not_apply_are_explained():
    plan = rc.plan(Y, OLD, NEW["better"], "absolute", margin=-0.01)
    assert (plan.chosen, list(plan.options)) == ("guarded", ["guarded", "trimmed"])
    assert "max_change" in plan.unavailable["as_is"]
    assert "negative margin" in plan.unavailable["blend"]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((Y, OLD, NEW, "log"), {"power": 80}, "`power` must lie"),
        ((Y, OLD, NEW, "squared"), {"guard": True}, "`target_range`"),
        ((Y, OLD, np.r_[np.nan, OLD[1:]], "log"), {}, "missing at row 0"),
        (([1], [0.5], [0.6], "log"), {}, "at least two rows"),
        ((Y, OLD, NEW, "brier"), {"max_change": 0.01}, "outside"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        rc.plan(*arguments, **options)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"y": Y, "old": OLD, **NEW}).write_csv("pilot.csv")
    command = ["plan", "pilot.csv", "--target", "y", "--incumbent", "old", "--loss", "log"]
    outputs = ["--json", "--plot", "power.png", "--report", "plan.html", "--power", "0.9"]
    assert run([*command, "--candidate", "worse", "--blend", *outputs]) == 0
    printed = json.loads(capsys.readouterr().out)
    rows = rc.plan(Y, OLD, NEW["worse"], "log", power=0.9, blend=True).rows
    assert printed["rows_needed"] == {
        "as_is": None,
        "guarded": None,
        "blend": rows,
        "trimmed": None,
    }
    assert printed["rows"] == rows
    assert (tmp_path / "power.png").read_bytes().startswith(b"\x89PNG")
    assert "as a blend" in (tmp_path / "plan.html").read_text()
    assert run([*command, "--candidate", "better"]) == 0
    assert capsys.readouterr().out.startswith("PLAN about")
    assert run([*command, "--candidate", "better", "--plot", "power.doc"]) == 2
