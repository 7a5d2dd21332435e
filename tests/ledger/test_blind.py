"""Blind mode shows the same bytes for any two holdouts that lead to the same release."""

import math
import pickle
import re
import shutil
import sqlite3
import traceback
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import riskcert as rc

FILES = {"--report": "r.html", "--markdown": "r.md", "--out": "r.json"}
TIME = r"\d{4}-\d\d-\d\dT[\d:]{8}Z"


def blind(frame, candidates, loss="brier", **options):
    ledger = rc.Ledger("l.db", blind=True)
    return ledger.gate(
        frame["y"], frame["old"], frame[candidates], loss, ids=frame["id"], **options
    )


def masked(text):
    return re.sub(rf"{TIME}|\b[0-9a-f]{{32,64}}\b", "", text)


@pytest.mark.parametrize(
    ("candidate", "more", "code"),
    [
        ("good", ("--candidate", "bad", "--slice", "region", "--relative-margin", "0.01"), 0),
        ("bad", ("--slice", "region", "--slice-margin", "-0.1"), 1),
        ("good", ("--max-change", "0.01"), 2),
    ],
)
def test_no_output_tells_two_holdouts_apart(holdout, gate, command, candidate, more, code):
    def everything(frame):
        files = [word for pair in FILES.items() for word in pair]
        results = [gate(frame, candidate, "--blind", *more, *form) for form in (files, ["--json"])]
        assert [result.code for result in results] == [code, code]
        results += [command("ledger", "l.db"), command("ledger", "l.db", "--json")]
        shown = [re.sub(TIME, "", result.out + result.err) for result in results]
        shown += [masked(Path(name).read_text("utf-8")) for name in FILES.values() if code < 2]
        with closing(sqlite3.connect("l.db")) as connection:
            shown += map(masked, connection.iterdump())
        Path("l.db").unlink()
        return shown

    assert everything(holdout(0)) == everything(holdout(1))


def test_the_python_object_holds_no_measurement(holdout):
    def contents(frame):
        decision = blind(frame, ["good", "bad"], slices=frame["region"], relative_margin=0.01)
        Path("l.db").unlink()
        assert decision.weights == {"good": 1.0}
        assert all(map(math.isnan, (decision.estimate, decision.lower, decision.upper)))
        rc.save_report(decision, "r.html")
        with pytest.raises(ValueError, match="no bounds to plot"):
            decision.plot()
        return masked(pickle.dumps(decision).decode("latin-1"))

    assert contents(holdout(0)) == contents(holdout(1))


def test_a_retain_does_not_say_why(holdout):
    frame = holdout(n=4000)
    harmed = frame.with_columns(
        good=pl.when(pl.col("id") < 60).then(1.0 - pl.col("y")).otherwise("good")
    )
    verdicts = []
    for rows in (harmed, frame.with_columns(good="bad"), frame.with_columns(good="old")):
        verdicts.append(str(blind(rows, ["good"], slices=frame["id"] < 60)))
        Path("l.db").unlink()
    assert verdicts[0].startswith("RETAIN")
    assert len(set(verdicts)) == 1


def test_a_release_passes_on_only_its_own_share(holdout):
    frame = holdout(n=6000)
    assert blind(frame, ["bad"]).ledger.account.left == pytest.approx(0.0375)
    assert blind(frame, ["good", "bad"]).ledger.account.left == pytest.approx(0.0075 / 2)
    repeat = blind(frame.reverse(), ["bad", "good"])
    assert (repeat.ledger.repeat, repeat.weights) == (True, {"good": 1.0})

    mixed = blind(frame, ["fair"], blend=True)
    assert mixed.requires_apply
    assert mixed.guard is None
    assert mixed.ledger.account.left == pytest.approx(mixed.alpha * 0.12 / 16)
    rc.save_release(mixed, "r.json")
    weight, old, fair = mixed.weights["fair"], frame["old"].to_numpy(), frame["fair"].to_numpy()
    served = rc.load_release("r.json").apply(old, {"fair": fair})
    np.testing.assert_allclose(served, weight * fair + (1 - weight) * old)


def test_ranges_cannot_come_from_the_holdout(holdout):
    with pytest.raises(ValueError, match="cannot use the guard"):
        blind(holdout(), ["good"], guard=True)
    with pytest.raises(ValueError, match="Declare `max_change`") as caught:
        blind(holdout(), ["good"], "absolute", blend=True)
    assert "guard=True" not in str(caught.value)
    assert not Path("l.db").exists()


def test_a_breached_range_costs_one_attempt_and_quotes_nothing(holdout):
    for _ in range(2):
        with pytest.raises(rc.AssumptionError, match="counts as one attempt") as caught:
            blind(holdout(), ["good"], max_change=0.01)
        assert caught.value.__context__ is None
        assert "outside [" not in "".join(traceback.format_exception(caught.value))
    assert blind(holdout(), ["good"]).ledger.attempt.number == 2


@pytest.mark.parametrize(
    ("column", "cell"), [("good", "secret"), ("good", "7.125"), ("good", ""), ("y", "secret")]
)
def test_a_malformed_file_costs_nothing_and_quotes_nothing(holdout, gate, column, cell):
    frame = holdout().cast(pl.String)
    frame[40, column] = cell
    result = gate(frame, "good", "--blind", suffix="csv")
    assert result.code == 2
    assert not re.search(r"\d|secret", result.err)
    assert rc.Ledger("l.db").accounts() == []


def test_mistakes_in_the_call_are_still_explained(holdout, gate, command):
    assert "no column 'goood' in holdout.parquet" in gate(holdout(), "goood", "--blind").err
    shutil.move("holdout.parquet", "moved.parquet")
    words = "--target y --incumbent old --candidate good --loss log --id id --ledger l.db --blind"
    assert "holdout.parquet" in command("gate", "holdout.parquet", *words.split()).err


def test_no_error_tells_how_the_incumbent_leans(holdout):
    """The ordinary gate stops if the incumbent favours the wrong class, as the second does."""
    frame = holdout()
    pets, answers = (np.array(pair)[frame["y"]] for pair in (["cat", "dog"], ["no", "yes"]))
    ledger = rc.Ledger("l.db", blind=True)
    for old, sound in ((frame["old"], True), (1 - frame["old"], False)):
        call = partial(ledger.gate, incumbent=old, candidates=frame["good"], loss="brier")
        with pytest.raises(ValueError, match="Give `positive` or `classes`"):
            call(pets, ids=frame["id"])
        assert call(pets, ids=frame["id"], classes=["cat", "dog"]).released == sound
        assert call(answers, ids=frame["id"]).released == sound
    assert len(ledger.accounts()[0].attempts) == 4


def test_a_repeat_restates_the_entry_and_adds_no_outcome(holdout):
    frame = holdout().with_columns(twin="good")
    assert blind(frame, ["good", "twin"]).weights == {"good": 1.0}
    again = blind(frame, ["twin", "good"])
    assert (again.ledger.repeat, again.weights, again.n) == (True, {"good": 1.0}, 1500)


def test_the_file_cannot_be_matched_by_guessing_a_few_counts():
    """Any order of these rows has the same counts, and so the same estimate."""

    def digests(order):
        old, new = (1.0 * (order < right) for right in (150, 160))
        ledger = rc.Ledger("l.db", blind=True)
        ledger.gate(None, old, new, "score", support=(0, 1), ids=np.arange(200))
        with closing(sqlite3.connect("l.db")) as connection:
            found = set(re.findall(r"\b[0-9a-f]{32}\b", "\n".join(connection.iterdump())))
        Path("l.db").unlink()
        return found

    first, second = digests(np.arange(200)), digests(np.arange(200)[::-1])
    assert first
    assert not first & second


def test_two_blind_holdouts_cannot_be_joined(holdout):
    parts = [holdout(), holdout(1, first_id=1500)]
    for part in parts:
        blind(part, ["bad"])
    with pytest.raises(ValueError, match="unnamed-1 and unnamed-2"):
        blind(pl.concat(parts), ["good"])


def test_a_policy_is_shown_without_its_measurements(holdout):
    def contents(frame, last):
        policy = {"require": ["auc >= incumbent - 0.2 for each region", last], "show": "recall"}
        decision = blind(frame, ["good"], "auc", slices=frame[["region"]], **policy)
        Path("l.db").unlink()
        assert [each.met for each in decision.criteria] == [decision.released] * 3
        return decision.released, masked(pickle.dumps(decision).decode("latin-1"))

    for last, released in (("brier <= incumbent * 1.5", True), ("precision >= 0.99", False)):
        assert contents(holdout(0), last) == contents(holdout(1), last)
        assert contents(holdout(0), last)[0] is released


def test_a_stop_that_valid_rows_can_meet_looks_like_any_other_retain(holdout):
    frame = holdout()
    groups = np.minimum(np.arange(1500), 1000)  # The last 500 rows are one group.
    pooled_worse = frame.with_columns(
        good=pl.when(pl.col("id") >= 1000).then(1.0 - pl.col("y")).otherwise("good")
    )
    stops = {
        "average": (pooled_worse, "brier", groups),
        "undefined": (frame.with_columns(y=0 * pl.col("y")), "auc", None),
        "no-skill": (frame.with_columns(old=1 - pl.col("old")), "brier", None),
    }
    for rows, metric, units in stops.values():
        with pytest.raises(rc.InputError):
            rc.gate(rows["y"], rows["old"], rows[["good"]], metric, groups=units)
        shown = []
        for each in (rows, frame.with_columns(good="bad")):
            decision = blind(each, ["good"], metric, groups=units)
            shown.append((str(decision), repr(decision.to_dict())))
            Path("l.db").unlink()
        assert shown[0] == shown[1]
    assert not blind(pooled_worse, ["good"], groups=groups).released
    answered = blind(pooled_worse, ["good"], groups=groups, average="groups")
    assert (answered.released, answered.ledger.attempt.number) == (True, 2)


def test_a_trimmed_release_states_a_share_that_no_count_of_the_holdout_decides(holdout):
    frame = holdout()
    decision = blind(frame, ["good"], "mae", trim=True)
    shown = rc.gate(frame["y"], frame["old"], frame[["good"]], "mae", trim=True, alpha=0.0125)
    assert decision.verdict().headline == shown.verdict().headline
    assert decision.criteria[0].left_out == shown.criteria[0].left_out > 0
    for policy in ({"slice_margin": -1, "slices": frame["region"]}, {"require": "recall >= 0.1"}):
        with pytest.raises(rc.InputError, match="cannot trim"):
            blind(frame, ["good"], "brier", trim=True, **policy)
