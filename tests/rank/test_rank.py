"""`rank`: its miss rate, its power beside Bonferroni's correction, and every kind of input."""

import json
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from coverage_checks import assert_caught, assert_covers
from harness_logs import inspect_log, lm_eval_run, promptfoo_output
from scipy.stats import norm
from sklearn.metrics import f1_score, roc_auc_score

import riskcert as rc
from riskcert.cli import run
from riskcert.gating.pairs import _HOPELESS

SCORES = {"metric": "score", "support": (0, 1)}
LADDER = {
    name: 1.0 * (np.arange(200) < right)
    for name, right in zip("cabd", (121, 160, 120, 40), strict=True)
}
RANKS = {"a": (1, 1), "c": (2, 3), "b": (2, 3), "d": (4, 4)}


def bonferroni(models, y=None, **options):
    level = 0.05 / (len(models) * (len(models) - 1))
    pairs = permutations(models, 2)
    return {
        (a, b)
        for a, b in pairs
        if rc.gate(y, models[b], models[a], alpha=level, **options).released
    }


def test_equal_models_are_not_ranked_where_best_against_worst_is_released():
    rng, trials, misses, uncorrected = np.random.default_rng(0), 150, 0, 0
    for _ in range(trials):
        scores = 1.0 * (rng.random((10, 300)) < 0.6)
        misses += bool(rc.rank(dict(enumerate(scores)), **SCORES).better)
        worst, *_, best = scores[np.argsort(scores.mean(axis=1))]
        uncorrected += rc.gate(None, worst, best, **SCORES).released
    assert_covers(misses, trials, 0.05)
    assert_caught(uncorrected, trials, 0.05)


def test_no_claim_is_false_once_other_claims_have_raised_the_level():
    rng, trials, means = np.random.default_rng(1), 200, np.array([0.8, 0.8, 0.8, 0.2])

    def misses(alpha):
        samples = (dict(enumerate(rng.random((4, 400)) < means[:, None])) for _ in range(trials))
        rankings = [rc.rank(scores, alpha=alpha, **SCORES) for scores in samples]
        assert all(ranking.level > alpha / 12 for ranking in rankings)
        return sum(len(ranking.better) > 3 for ranking in rankings)

    assert_covers(misses(0.05), trials, 0.05)
    assert_caught(misses(0.5), trials, 0.05)


@pytest.mark.parametrize("form", ["plain", "nested", "groups", "strata", "weights"])
def test_it_proves_every_pair_that_bonferroni_proves(form):
    rng, n = np.random.default_rng(2), 360
    draws = rng.random((1 if form == "nested" else 6, n))
    step = 0.012 if form == "nested" else 0.07
    models = dict(zip("abcdef", draws < 0.3 + step * np.arange(6)[:, None], strict=True))
    options = SCORES | {
        "groups": {"groups": np.arange(n) // 3},
        "strata": {"strata": np.arange(n) < 100},
        "weights": {"sample_weight": rng.uniform(1, 2, n), "max_weight": 2},
    }.get(form, {})
    proved = bonferroni(models, **options)
    assert 0 < len(proved) < 15
    assert proved <= set(rc.rank(models, **options).better)


def test_strata_can_reverse_the_pooled_order():
    small = np.arange(1100) < 100
    models = {"pooled": ~small & (np.arange(1100) % 4 == 0), "macro": small}
    assert rc.rank(models, **SCORES).better == [("pooled", "macro")]
    assert rc.rank(models, strata=small, **SCORES).better == [("macro", "pooled")]


def test_metrics_that_are_not_means_and_a_threshold_for_each_model():
    rng = np.random.default_rng(3)
    y = rng.integers(2, size=600)
    models = {
        f"m{skill}": 1 / (1 + np.exp(rng.normal(skill * (1 - 2 * y)))) for skill in (0.1, 1.2, 0.5)
    }
    by_auc = rc.rank(models, "auc", y=y)
    assert by_auc.values == pytest.approx({k: roc_auc_score(y, p) for k, p in models.items()})
    assert set(by_auc.better) == bonferroni(models, y, metric="auc")
    assert list(rc.rank(models, "brier", y=y).ranks.values()) == [(1, 1), (2, 2), (3, 3)]
    thresholds = dict(zip(models, (0.3, 0.95, 0.5), strict=True))
    by_f1 = rc.rank(models, "f1", y=y, threshold=thresholds)
    assert by_f1.values == pytest.approx(
        {k: f1_score(y, models[k] > t) for k, t in thresholds.items()}
    )
    assert by_f1.ranks["m1.2"] == (3, 3)


def test_it_asks_which_average_where_the_two_disagree():
    groups = np.append(np.arange(100), np.full(300, 100))
    models = {"small": groups < 100, "large": groups == 100}
    with pytest.raises(rc.InputError, match="average"):
        rc.rank(models, groups=groups, **SCORES)
    assert rc.rank(models, groups=groups, average="groups", **SCORES).better == [("small", "large")]


@pytest.mark.parametrize(
    ("models", "options"),
    [
        (LADDER, {"trim": True}),
        (LADDER, {"margin": 0.1}),
        (LADDER, {"metric": "win_rate"}),
        ({"a": [1]}, {}),
        (dict.fromkeys(range(101), (1,)), {}),
        ({"a": [1, np.nan], "b": [1, 0]}, {}),
        (LADDER, {"support": None}),
        (list(LADDER.values()), {}),
    ],
)
def test_what_cannot_be_ranked_is_refused_and_trimming_is_not_advised(models, options):
    with pytest.raises(rc.InputError) as caught:
        rc.rank(models, **SCORES | options)
    assert not any("trim" in remedy for remedy in caught.value.remedies)


def test_every_form_of_file_gives_the_same_ranking(tmp_path, capsys):
    wide = pl.DataFrame({"id": range(200), **LADDER})
    wide.write_csv(tmp_path / "wide.csv")
    long = wide.unpivot(index="id", variable_name="system").sample(fraction=1, shuffle=True, seed=0)
    long.write_ndjson(tmp_path / "long.jsonl")
    for name, values in LADDER.items():
        wide.select("id", score=name).write_csv(tmp_path / f"{name}.csv")
        lm_eval_run(tmp_path / "runs" / name, {"task": values})
    promptfoo_output(tmp_path / "out.json", {k: v.tolist() for k, v in LADDER.items()})
    table = ["--metric", "score", "--support", "0", "1"]
    for paths, options in [
        (["wide.csv"], table),
        (["long.jsonl"], [*table, "--id", "id", "--model", "system", "--value", "value"]),
        ([f"{name}.csv" for name in LADDER], [*table, "--id", "id"]),
        ([f"runs/{name}" for name in LADDER], []),
        (["runs"], []),
        (["out.json"], ["--score", "success"]),
    ]:
        assert run(["rank", *(str(tmp_path / path) for path in paths), *options, "--json"]) == 0
        ranks = json.loads(capsys.readouterr().out)["ranks"]
        assert {name: tuple(ends) for name, ends in ranks.items()} == RANKS, paths


def test_failures_cannot_put_a_model_below_another(tmp_path):
    runs = [
        inspect_log(tmp_path / "steady.json", [[True]] * 40),
        inspect_log(tmp_path / "flaky.json", [[None]] * 38 + [[True]] * 2),
        inspect_log(tmp_path / "wrong.json", [[False]] * 40),
    ]
    assert rc.rank_runs(runs, missing="worst").better == [("steady", "wrong")]


def test_reports_hold_every_model_in_order_as_plain_text(tmp_path):
    names = [f"<b>${number}$" for number in range(70)]
    ranking = rc.rank({k: np.arange(700) >= 10 * at for at, k in enumerate(names)}, **SCORES)
    assert list(ranking.values) == names
    markdown = rc.to_markdown(ranking)
    places = [markdown.index(f"\n| &lt;b&gt;\\${number}\\$ |") for number in range(70)]
    assert places == sorted(places)
    rc.save_report(ranking, tmp_path / "report.html")
    assert "<b>$" not in (tmp_path / "report.html").read_text()


def test_the_checks_of_a_gate_stop_a_ranking_too(tmp_path, capsys):
    y = np.arange(200) % 2
    with pytest.raises(rc.InputError) as caught:
        rc.rank({"soft": 0.3 + 0.4 * y, "hard": y}, "brier", y=y)
    assert caught.value.check == "hard-labels"

    item = np.repeat(np.arange(40), 10)
    pl.DataFrame({"item_id": item, "a": item < 23, "b": item >= 23}).write_csv(tmp_path / "s.csv")
    command = ["rank", str(tmp_path / "s.csv"), "--metric", "score", "--support", "0", "1"]
    assert run(command) == 2
    assert run([*command, "--group", "item_id", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["better"] == []


def test_no_pair_that_the_bound_proves_is_skipped_as_hopeless():
    rng = np.random.default_rng(4)
    for _ in range(150):
        gains = rng.random(rng.integers(1, 60)) ** rng.choice([0, 0.3, 3])
        losses = rng.random(rng.integers(3)) * rng.choice([0.01, 1])
        new = np.concatenate([gains, np.zeros(losses.size + 2000)])
        old = np.concatenate([0 * gains, losses, np.zeros(2000)])
        z = (new - old).mean() / (new - old).std() * np.sqrt(new.size)
        skipped = min(norm.sf(z / (_HOPELESS + 0.14)), 0.25)  # With room to spare.
        assert rc.mean_bounds(old - new, (-1, 1), skipped).upper > 0


def test_a_column_that_was_taken_for_a_model_is_named_with_the_remedy(tmp_path, capsys):
    pl.DataFrame({"item": range(200), **LADDER}).write_csv(tmp_path / "s.csv")
    command = ["rank", str(tmp_path / "s.csv"), "--metric", "score", "--support", "0", "1"]
    assert run(command) == 2
    assert "--candidate" in capsys.readouterr().err
    assert run([*command, "--candidate", "a", "--candidate", "b"]) == 0
