"""Which attempts share an alpha, and which cost nothing."""

from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest

import riskcert as rc
from riskcert.ledger import store
from riskcert.metrics.losses.margins import Logistic

FIRST, SECOND, THIRD, FOURTH = 0.0125, 0.0075, 0.005, 0.00357


def attempt(frame, candidate, ledger=None, loss="brier", **options):
    options.setdefault("ids", frame["id"])
    ledger = ledger or rc.Ledger("l.db")
    return ledger.gate(frame["y"], frame["old"], frame[[candidate]], loss, **options)


def test_each_attempt_is_the_plain_gate_at_its_share(holdout):
    frame = holdout()
    for name, level in (("bad", FIRST), ("fair", SECOND), ("good", THIRD)):
        decision = attempt(frame, name)
        plain = rc.gate(frame["y"], frame["old"], frame[[name]], "brier", alpha=level)
        assert (decision.alpha, decision.upper, decision.weights) == (
            level,
            plain.upper,
            plain.weights,
        )
    (account,) = rc.Ledger("l.db").accounts()
    assert [entry.outcome for entry in account.attempts] == ["retain", "release", "release"]
    assert account.left == pytest.approx(0.025)
    assert "does not cover such candidates" in " ".join(str(decision).split())


@pytest.mark.parametrize("ids", ["numbers", "text", "long"])
def test_a_repeat_is_free_in_any_order_format_or_language(holdout, gate, ids):
    frame = holdout(n=600).with_columns(pl.col("y").cast(bool))
    if ids == "text":
        frame = frame.with_columns(id=pl.format("user-{}", "id"))
    if ids == "long":  # As floats, these would collide; xlsx stores them so.
        frame = frame.with_columns(id=pl.col("id") + 2**60)
    more = ("--json", "--blend", "--slice", "region")
    first = gate(frame, "good", *more).json
    gate(frame, "bad")
    for seed, suffix in enumerate(["csv", "jsonl", *["xlsx"] * (ids != "long")]):
        again = gate(
            frame.sample(fraction=1, shuffle=True, seed=seed), "good", *more, suffix=suffix
        )
        assert again.json["ledger"]["repeat"]
        assert (again.json["alpha"], again.json["weights"]) == (FIRST, first["weights"])
        assert again.json["upper"] == pytest.approx(first["upper"], rel=1e-9)
    frame = frame.reverse()
    assert attempt(frame, "good", blend=True, slices=frame[["region"]]).ledger.repeat
    assert attempt(frame[100:], "fair").alpha == THIRD


def test_class_probabilities_repeat_between_files_and_arrays(command):
    rng = np.random.default_rng(0)
    old, new = rng.dirichlet(np.ones(3), (2, 200))
    y = rng.choice(["a", "b", "c"], 200)
    pl.DataFrame({"id": range(200), "y": y, "old": old, "new": new}).write_parquet("f.parquet")
    columns = "--target y --incumbent old --candidate new --id id --loss log --ledger l.db"
    columns += " --classes a,b,c --accept no-skill"
    assert command("gate", "f.parquet", *columns.split()).code == 1
    options = {"ids": range(200), "classes": ["a", "b", "c"], "accept": "no-skill"}
    assert rc.Ledger("l.db").gate(y, old, {"new": new}, "log", **options).ledger.repeat


def test_dask_collections_are_the_same_holdout(holdout):
    dd = pytest.importorskip("dask.dataframe")
    frame = holdout(n=300)
    attempt(frame, "good")
    assert attempt(dd.from_pandas(frame.to_pandas(), npartitions=2), "good").ledger.repeat


@pytest.mark.parametrize(
    "change",
    [
        {"margin": 0.001},
        {"relative_margin": -0.01},
        {"blend": True},
        {"guard": True},
        {"loss": "log"},
        {"max_change": 1.0},
        {"classes": [1, 0], "accept": "no-skill"},
        {"groups": np.arange(1500) // 2},
        {"slices": np.arange(1500) % 2},
        {"sample_weight": np.ones(1500), "max_weight": 1},
    ],
    ids=lambda change: next(iter(change)),
)
def test_any_other_setting_is_another_attempt(holdout, change):
    attempt(holdout(), "good")
    assert attempt(holdout(), "good", **change).alpha == SECOND
    assert attempt(holdout(), "good", **change).ledger.repeat


def test_new_predictions_under_an_old_name_are_another_attempt(holdout):
    frame = holdout()
    attempt(frame, "good")
    assert attempt(frame.with_columns(good=frame["good"].reverse()), "good").alpha == SECOND
    frame[0, "good"] += 1e-9
    assert attempt(frame, "good").alpha == THIRD


def test_a_loss_of_ones_own_is_known_by_its_values(holdout):
    class Power(rc.Loss):
        def __init__(self, power):
            self.power = power

        def value(self, y, prediction):
            return np.abs(y - prediction) ** self.power

        def bounds(self, targets):
            return rc.Interval(0, 1)

    levels = [attempt(holdout(), "good", loss=Power(power)).alpha for power in (2, 3, 2)]
    assert levels == [FIRST, SECOND, FIRST]
    hard = holdout(1, first_id=1500).with_columns(pl.col("old", "good").round())
    options = {"blend": True, "guard": False}  # On 0 and 1 the powers agree; on blends they do not.
    levels = [attempt(hard, "good", loss=Power(power), **options).alpha for power in (2, 3, 2)]
    assert levels == [FIRST, SECOND, FIRST]


def test_two_losses_with_one_name_are_two_attempts(holdout):
    attempt(holdout(), "bad", loss="log", max_change=9)
    assert attempt(holdout(), "bad", loss=Logistic(), max_change=9).alpha == SECOND


def hard_labels(holdout):
    """Predictions of 0 and 1 do not identify a holdout, so all rests on its ids."""
    return holdout(n=200).with_columns(pl.col("old", "good", "fair", "bad").round())


NUMBERS, DAYS = np.arange(200), pd.date_range("2026-01-01", periods=200)
MINUTES = pd.date_range("2026-01-01 00:01", periods=200, freq="min")
UUIDS = [UUID(int=2**127 + number) for number in range(200)]
SPELLINGS = {
    "floats": (NUMBERS, NUMBERS.astype(float)),
    "padded": (NUMBERS, [f"{number:05}" for number in NUMBERS]),
    "bytes": (NUMBERS, NUMBERS.astype("S")),
    "dates": (DAYS.strftime("%Y-%m-%d"), DAYS.date),
    "minutes": (MINUTES, MINUTES.strftime("%Y-%m-%dT%H:%M")),
    "zones": (DAYS.tz_localize("UTC"), DAYS.tz_localize("UTC").tz_convert("+09:00")),
    "uuids": (list(map(str, UUIDS)), UUIDS),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_another_type_of_id_gets_no_fresh_alpha(holdout, spelling):
    first, second = SPELLINGS[spelling]
    attempt(hard_labels(holdout), "bad", ids=first)
    assert attempt(hard_labels(holdout), "good", ids=second).alpha == SECOND


def test_times_with_a_zone_are_the_same_ids_in_every_format(holdout, gate):
    frame = hard_labels(holdout).with_columns(id=pl.Series(DAYS.tz_localize("UTC")))
    attempt(frame, "bad")
    assert gate(frame, "good", "--json").json["alpha"] == SECOND
    assert gate(frame, "fair", "--json", suffix="csv").json["alpha"] == THIRD


def test_dates_can_be_groups_and_slices(holdout):
    days = DAYS.date[NUMBERS // 4]
    assert attempt(hard_labels(holdout), "good", ids=None, groups=days, slices=days).units == 50


@pytest.mark.parametrize("first", [{"ids": None, "holdout": "march"}, {"ids": NUMBERS + 1000}])
def test_knowing_a_holdout_by_something_else_gets_no_fresh_alpha(holdout, first):
    attempt(hard_labels(holdout), "bad", **first)
    later = attempt(hard_labels(holdout), "good", ids=None, groups=NUMBERS // 2)
    assert later.alpha == SECOND
    assert "no ids or groups to compare" in later.ledger.notes[0]


def test_fresh_ids_or_a_declaration_tell_holdouts_of_one_size_apart(holdout):
    attempt(hard_labels(holdout), "bad")
    assert attempt(hard_labels(holdout), "good", ids=NUMBERS + 1000).alpha == FIRST
    declaring = rc.Ledger("l.db", unrelated=True)
    assert attempt(hard_labels(holdout), "good", declaring, ids=None, holdout="may").alpha == FIRST


CHANGES = {
    "lost rows": lambda frame, make: frame[5:],
    "a small part": lambda frame, make: frame[700:720],
    "gained rows": lambda frame, make: pl.concat([frame, make(1, 10, 5000)]),
    "one shared id": lambda frame, make: pl.concat([frame[:1], make(1, 900, 5000)]),
    "corrected labels": lambda frame, make: frame.with_columns(
        y=pl.col("y") ^ (pl.col("id") < 3).cast(int)
    ),
    "renumbered": lambda frame, make: frame.with_columns(id=pl.col("id") + 10**6),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_holdout_gets_no_fresh_alpha(holdout, gate, change):
    attempt(holdout(), "bad")
    result = gate(CHANGES[change](holdout(), holdout), "good", "--json", suffix="csv").json
    assert result["alpha"] == SECOND
    assert len(rc.Ledger("l.db").accounts()) == 1


def test_a_holdout_too_large_to_keep_whole_is_known_by_a_sample(holdout, monkeypatch):
    monkeypatch.setattr(store, "KEPT_IDS", 128)
    attempt(holdout(), "bad")
    assert attempt(holdout()[900:1200], "bad").alpha == SECOND
    assert attempt(holdout(1, first_id=1500), "bad").alpha == FIRST


def test_fresh_rows_get_a_fresh_alpha_and_their_union_draws_on_both(holdout):
    first, second = holdout(), holdout(1, first_id=1500)
    attempt(first, "bad")
    assert [attempt(second, name).alpha for name in ("bad", "fair")] == [FIRST, SECOND]
    assert attempt(pl.concat([first, second]), "good").alpha == THIRD
    assert [account.left for account in rc.Ledger("l.db").accounts()] == pytest.approx([0.025] * 2)


def test_unrelated_holdouts_numbered_alike_share_until_they_are_declared_so(holdout):
    for name in ("bad", "fair", "good"):
        attempt(holdout(), name)
    unnamed = attempt(holdout(1), "bad")
    assert unnamed.ledger.attempt.number == 4
    assert "`unrelated=True`" in unnamed.ledger.notes[0]

    declaring = rc.Ledger("l.db", unrelated=True)
    named = attempt(holdout(1), "fair", declaring, holdout="churn")
    assert named.alpha == SECOND  # Its own attempt went with it.
    assert attempt(holdout(1), "good").ledger.account.name == "churn"
    other = attempt(holdout(2), "bad", declaring, holdout="fraud")
    assert other.alpha == FIRST
    assert "declared unrelated to unnamed-1 and churn" in other.ledger.notes[0]
    assert attempt(holdout(), "good", margin=0.001).ledger.attempt.number == 5


def test_a_name_serves_without_ids_and_renaming_resets_nothing(holdout, gate):
    def level(frame, candidate, *name):
        return gate(frame, candidate, "--json", known=("--holdout", *name)).json["alpha"]

    assert level(holdout(), "bad", "march") == FIRST
    assert level(holdout()[10:], "fair", "march") == SECOND
    assert level(holdout(), "good", "april") == THIRD
    assert level(holdout(1), "good", "may") == FOURTH
    assert level(holdout(1), "fair", "may", "--unrelated") == SECOND  # Its attempt went with it.
    assert level(holdout(1)[5:], "bad", " MAY", "--unrelated") == THIRD
    assert level(holdout(2), "good", "june", "--unrelated") == FIRST


@pytest.mark.parametrize("first", [(), ("--holdout", "march")])
def test_a_grown_holdout_keeps_its_alpha_and_mode_under_a_new_name(holdout, gate, first):
    april = pl.concat([holdout(), holdout(1, 10, 5000)]).reverse()
    may = pl.concat([april, holdout(2, 10, 6000)])
    gate(holdout(), "bad", *first)
    assert "can no longer be blind" in gate(april, "good", "--holdout", "april", "--blind").err
    assert gate(april, "good", "--holdout", "april", "--json", suffix="csv").json["alpha"] == SECOND
    assert attempt(may, "good", holdout="may").alpha == THIRD


def other_incumbent(frame):
    return frame.with_columns(old="fair", user=pl.col("id") // 3 + 10**6, day=pl.col("id") % 50)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("--holdout q4", "--id id"),
        ("--id id", "--group user"),
        ("--group user", "--id id"),
        ("--group user", "--group day --accept dependence"),
        ("--id id", "--holdout q4"),
        ("--id id --holdout q4", "--id id --holdout q5"),
        ("--holdout q4", "--holdout q5"),
        ("--holdout Q4", "--holdout q4 --unrelated"),
    ],
)
def test_rows_that_are_not_shown_to_be_new_get_no_fresh_alpha(holdout, gate, first, later):
    """The second call has another incumbent and one row less, so no digest gives it away."""
    frame = other_incumbent(holdout(n=300))
    gate(frame.with_columns(old="good"), "bad", known=first.split())
    assert gate(frame[1:], "bad", "--json", known=later.split()).json["alpha"] == SECOND


def test_values_that_a_format_rounds_are_another_attempt_on_the_same_holdout(holdout, gate):
    frame = holdout(n=300).with_columns(pl.col("old", "good").cast(pl.Float32))
    gate(frame, "good")
    assert gate(frame, "good", "--json", suffix="csv").json["alpha"] == SECOND


def test_groups_stand_in_for_ids(holdout, gate):
    frame = holdout().with_columns(user=pl.col("id") // 3)
    gate(frame, "bad", known=("--group", "user"))
    assert gate(frame[30:], "good", "--json", known=("--group", "user")).json["alpha"] == SECOND


def test_new_rows_from_the_same_groups_are_not_fresh(holdout):
    users = np.arange(1500) // 3
    attempt(holdout(), "bad", groups=users + 10**6)
    assert attempt(holdout(1, first_id=1500), "bad", groups=users + 10**6).alpha == SECOND
    assert attempt(holdout(2, first_id=3000), "bad", groups=users).alpha == FIRST


@pytest.mark.parametrize(
    ("first", "later", "remedy"),
    [
        ((), ("--alpha", "0.2"), "Set `--alpha` to 0.05"),
        ((), ("--alpha", "0.01"), "Set `--alpha` to 0.05"),
        ((), ("--blind",), "Drop `--blind`"),
        (("--blind",), (), "Add `--blind`"),
        ((), ("--max-change", "0.01"), "outside"),
        ((), ("--candidate", "absent"), "no column 'absent'"),
        ((), ("--out", "l.db"), "is a ledger"),
        ((), ("--markdown", "nowhere/summary.md"), "Cannot write"),
        ((), ("--holdout", " "), "must be a name"),
        ((), ("--unrelated",), "Name them with `--holdout`"),
    ],
)
def test_a_refused_call_spends_nothing(holdout, gate, first, later, remedy):
    gate(holdout(), "bad", *first)
    before = Path("l.db").read_bytes()
    result = gate(holdout(), "good", *later)
    assert (result.code, result.out) == (2, "")
    assert remedy in result.err
    assert Path("l.db").read_bytes() == before


def test_the_ledger_must_know_the_holdout(holdout, gate, command):
    assert "`--id`, or a name with `--holdout`" in gate(holdout(), "good", known=()).err
    columns = ["--target", "y", "--incumbent", "old", "--candidate", "good", "--loss", "brier"]
    assert "add --ledger" in command("gate", "holdout.parquet", *columns, "--blind").err
    with pytest.raises(ValueError, match=r"only 750 different `ids`.*`groups`"):
        attempt(holdout(), "good", ids=np.arange(1500) // 2)
    with pytest.raises(ValueError, match="ids is missing at row 7"):
        attempt(holdout(), "good", ids=np.where(np.arange(1500) == 7, np.nan, np.arange(1500)))
    assert not Path("l.db").exists()


def test_the_status_says_what_is_left_and_when_fresh_data_is_due(holdout, command):
    assert command("ledger", "l.db").code == 2
    frame = holdout(n=50)
    promised = attempt(frame, "bad").ledger.account.attempts_until_due
    assert f"due after {promised} more attempts" in " ".join(command("ledger", "l.db").out.split())
    due = [
        attempt(frame, "bad", margin=k / 1000).ledger.account.fresh_data_due
        for k in range(1, promised + 1)
    ]
    assert due == [False] * (promised - 1) + [True]
    (status,) = command("ledger", "l.db", "--json").json["holdouts"]
    assert len(status["attempts"]) == promised + 1
    assert sum(entry["level"] for entry in status["attempts"]) <= status["spent"] < 0.05
    assert "due now" in " ".join(command("ledger", "l.db").out.split())
