"""What `evals` certifies: repeats, suites, requirements, and the command."""

import json

import numpy as np
import pytest
from coverage_checks import assert_caught, assert_covers
from harness_logs import inspect_log, lm_eval_run

import riskcert as rc
from riskcert.cli import run

SIZES = dict(zip("abcdef", (100, 135, 152, 100, 265, 144), strict=True))


def suite(folder, accuracy, seed, sizes=SIZES, **options):
    rng = np.random.default_rng(seed)
    return lm_eval_run(folder, {t: rng.random(n) < accuracy for t, n in sizes.items()}, **options)


def test_epochs_are_one_draw_where_counting_each_would_release_falsely(tmp_path):
    rng, trials, misses, ungrouped = np.random.default_rng(0), 150, 0, 0
    for _ in range(trials):
        old, new = rng.random((2, 40, 8)) < rng.beta(0.3, 0.3, (2, 40, 1))
        logs = inspect_log(tmp_path / "old.json", old), inspect_log(tmp_path / "new.json", new)
        misses += rc.evals(*logs).released
        ungrouped += rc.gate(None, old.ravel(), new.ravel(), "score", support=(0, 1)).released
    assert_covers(misses, trials, 0.05)
    assert_caught(ungrouped, trials, 0.05)


def test_a_clear_gain_in_the_macro_average_of_six_tasks_is_released(tmp_path):
    runs = suite(tmp_path / "old", 0.45, 0), suite(tmp_path / "new", 0.6, 1)
    decision = rc.evals(*runs, macro=True)
    assert decision.released
    assert decision.estimate == pytest.approx(np.mean([s.estimate for s in decision.slices]))


def test_pooling_and_the_macro_average_ask_different_questions(tmp_path):
    old = lm_eval_run(tmp_path / "old", {"large": [0] * 90, "small": [1] * 10})
    new = lm_eval_run(tmp_path / "new", {"large": [1] * 45 + [0] * 45, "small": [0] * 10})
    assert rc.evals(old, new).criteria[0].change == pytest.approx(0.35)
    assert rc.evals(old, new, macro=True).criteria[0].change == pytest.approx(-0.25)
    assert [each.blocks for each in rc.evals(old, new).slices] == [False, True]


def test_tasks_that_share_their_questions_are_not_counted_twice(tmp_path):
    def runs(sizes):
        return [
            lm_eval_run(
                tmp_path / run,
                {t: ([right] * 3 + [0] * 20)[:n] for t, n in sizes.items()},
                topic="same",
            )
            for run, right in (("old", 0), ("new", 1))
        ]

    for macro in (False, True):
        decision = rc.evals(*runs(dict.fromkeys("abcd", 20)), macro=macro)
        assert (decision.n, decision.units, decision.released) == (80, 20, False)
    unequal = runs({"a": 20, "b": 20, "c": 20, "d": 10})
    assert rc.evals(*unequal).criteria[0].candidate == pytest.approx(12 / 70)
    with pytest.raises(rc.InputError) as caught:
        rc.evals(*unequal, macro=True)
    assert caught.value.check == "dependence"


def test_no_worse_by_a_margin_or_by_a_requirement(tmp_path):
    runs = suite(tmp_path / "old", 0.6, 0), suite(tmp_path / "new", 0.6, 0)
    assert not rc.evals(*runs).released
    assert rc.evals(*runs, margin=-0.01).released
    decision = rc.evals(*runs, require=(demand := "acc >= incumbent * 0.98"))
    assert decision.released
    assert demand in " ".join(decision.verdict().findings)
    assert rc.evals(*runs, require="score >= incumbent - 0.05 for each task").released
    assert not rc.evals(*runs, require="score >= incumbent - 0.01 for each task").released
    assert not rc.evals(*runs, metric="score", require="acc >= incumbent - 0.01").released
    with pytest.raises(rc.InputError):
        rc.evals(*runs, require="acc <= incumbent + 0.01")


def test_the_direction_of_an_unknown_score_is_asked_for(tmp_path):
    runs = [lm_eval_run(tmp_path / f"{v}", {"a": [v] * 30}, score="harm") for v in (3, 1)]
    with pytest.raises(rc.InputError):
        rc.evals(*runs, support=(0, 4))
    assert rc.evals(*runs, support=(0, 4), metric="loss").released
    assert not rc.evals(*runs, support=(0, 4), metric="score").released


def test_the_command_writes_a_gates_files_and_keeps_a_ledger(tmp_path, capsys):
    old, new = (str(suite(tmp_path / r, a, s)) for r, a, s in [("old", 0.4, 0), ("new", 0.6, 1)])
    ledger = ["--ledger", str(tmp_path / "ledger.db")]
    files = {flag: tmp_path / f"file.{flag}" for flag in ("report", "markdown", "out")}
    outputs = [f"--{flag}={path}" for flag, path in files.items()]
    records = []
    for arguments, code in [
        ([old, f"v2={new}", *outputs], 0),
        ([old, f"v2={new}"], 0),
        ([new, old], 1),
    ]:
        assert run(["evals", *arguments, *ledger, "--json"]) == code
        records.append(json.loads(capsys.readouterr().out))
    assert records[0]["weights"] == rc.load_release(files["out"]).weights == {"v2": 1.0}
    assert all("RELEASE v2" in files[flag].read_text() for flag in ("report", "markdown"))
    assert records[0]["alpha"] == records[1]["alpha"] > records[2]["alpha"]

    log = next((tmp_path / "new").glob("results_*"))
    before = log.read_bytes()
    assert run(["evals", old, new, "--markdown", str(log)]) == 2
    assert log.read_bytes() == before


def test_a_blind_ledger_shows_choices_but_no_score(tmp_path):
    runs = suite(tmp_path / "old", 0.4, 0), suite(tmp_path / "new", 0.6, 1)
    ledger = rc.Ledger(tmp_path / "ledger.db", blind=True)
    with pytest.raises(rc.InputError, match="a, b, c"):
        rc.evals(*runs, tasks="z", ledger=ledger)
    decision = rc.evals(*runs, ledger=ledger)
    assert decision.released
    assert np.isnan(decision.estimate)


@pytest.mark.parametrize("section", ["versions", "n-shot"])
def test_runs_on_other_terms_are_compared_only_on_request(tmp_path, section):
    runs = suite(tmp_path / "old", 0.4, 0), suite(tmp_path / "new", 0.6, 1)
    for folder, value in zip(runs, (0, 5), strict=True):
        assert rc.evals(*runs).released  # One run alone says, or neither does.
        path = next(folder.glob("results_*"))
        path.write_text(json.dumps(json.loads(path.read_text()) | {section: {"b": value}}))
    with pytest.raises(rc.InputError) as caught:
        rc.evals(*runs)
    assert caught.value.check == "changed-items"
    assert rc.evals(*runs, accept="changed-items").released


def test_a_direction_that_the_logs_give_is_never_reversed(tmp_path):
    runs = suite(tmp_path / "old", 0.6, 0), suite(tmp_path / "new", 0.4, 1)
    assert rc.evals(*runs, metric="loss").released  # Nothing but its name says that acc is good.
    for folder in runs:
        path = next(folder.glob("results_*"))
        stated = {"higher_is_better": {task: {"acc": False} for task in SIZES}}
        path.write_text(json.dumps(json.loads(path.read_text()) | stated))
    assert rc.evals(*runs).released
    with pytest.raises(rc.InputError):
        rc.evals(*runs[::-1], metric="score")
