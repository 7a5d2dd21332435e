"""pass@k and win rates."""

import json
from itertools import combinations, product

import numpy as np
import polars as pl
import pytest
from coverage_checks import assert_caught, assert_covers

import riskcert as rc
from riskcert.cli import run
from riskcert.metrics.repeats import pass_at_k


def test_pass_at_k_is_the_share_of_subsets_that_hold_a_pass():
    for n, k in [(1, 1), (5, 1), (5, 3), (6, 6)]:
        brute = [np.mean([min(s) < c for s in combinations(range(n), k)]) for c in range(n + 1)]
        assert pass_at_k(np.full(n + 1, n), np.arange(n + 1), k) == pytest.approx(brute)


def test_pass_at_k_covers_with_the_problem_as_the_unit():
    rng, trials, problem = np.random.default_rng(0), 300, np.repeat(np.arange(60), 5)
    uppers = []
    for _ in range(trials):
        old, new = rng.random((2, 300)) < rng.random((2, 60))[:, problem]
        decision = rc.gate(None, old, new, "pass@3", groups=problem)
        uppers.append((decision.upper, (decision.upper + 2 * decision.estimate) / 3))
    misses, narrowed = (np.array(uppers) < 0).sum(axis=0)
    assert_covers(misses, trials, 0.05)
    assert_caught(narrowed, trials, 0.05)


def test_pass_at_k_can_fall_while_accuracy_rises():
    problem, sample = np.array(list(product(range(100), range(4)))).T
    old, new = sample == 0, problem < 50
    assert rc.gate(None, old, new, "pass@1", groups=problem).released
    result = rc.gate(None, old, new, "pass@4", groups=problem).criteria[0]
    assert (result.incumbent, result.candidate, result.met) == (1, 0.5, False)


@pytest.mark.parametrize(
    ("metric", "groups"),
    [("pass@2", None), ("pass@3", [0, 0]), ("pass@0", [0, 0]), ("pass@1.5", [0, 0])],
)
def test_pass_at_k_needs_problems_with_enough_samples(metric, groups):
    with pytest.raises(rc.InputError):
        rc.gate(None, [0, 1], [1, 1], metric, groups=groups)


def test_a_win_rate_is_the_same_from_names_numbers_and_scores():
    winners = ["new"] * 50 + ["Old"] * 25 + ["tie"] * 25
    numbers = [1.9] * 50 + [1.0] * 25 + [1.5] * 25
    decisions = [
        rc.gate(winners, "old", "new", "win_rate"),
        rc.gate(numbers, 1, 2, "win_rate"),
        rc.gate(None, [7] * 100, [8] * 50 + [1] * 25 + [7] * 25, "win_rate"),
    ]
    bound = rc.mean_bounds(np.repeat([1, 0, 0.5], [50, 25, 25]), (0, 1), side="lower").lower
    for result in (decision.criteria[0] for decision in decisions):
        assert (result.incumbent, result.candidate, result.met) == (0.5, 0.625, True)
        assert result.lower == pytest.approx(bound - 0.5)


@pytest.mark.parametrize("odd", ["model_a", "-1", "nan"])
def test_a_winner_that_is_neither_model_is_no_tie(odd):
    with pytest.raises(rc.InputError) as caught:
        rc.gate(["1", "2", odd], "1", "2", "win_rate")
    assert caught.value.where == "row 2"


def test_votes_in_a_file_are_checked_for_dependence(tmp_path, capsys):
    prompt = np.repeat(np.arange(40), 10)
    votes = pl.DataFrame({"prompt_id": prompt, "winner": np.where(prompt < 23, "new", "old")})
    votes.write_csv(tmp_path / "votes.csv")
    options = "--target winner --incumbent old --candidate new --metric win_rate --json"
    command = ["gate", str(tmp_path / "votes.csv"), *options.split()]
    assert run(command) == 2
    kept = ["--ledger", str(tmp_path / "ledger.db"), "--out", str(tmp_path / "release.json")]
    assert run([*command, "--group", "prompt_id", *kept]) == 1
    record = json.loads(capsys.readouterr().out)
    assert (record["units"], record["criteria"][0]["candidate"]) == (40, pytest.approx(23 / 40))
