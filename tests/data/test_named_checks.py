"""Each check stops its slip through every entry point, and lets sound input pass."""

import shutil

import numpy as np
import pytest
from checks_fired import fired
from populations import classification

import riskcert as rc
from riskcert.cli import run

Y, OLD, CANDIDATES = classification(2000)
NEW = CANDIDATES["better"]
FLAGS = "--target y --incumbent old --candidate new --loss brier"


def rare(rate, n, rng):
    logit = np.log(rate) - 0.5 + rng.normal(size=n)
    old, new = (1 / (1 + np.exp(-logit - rng.normal(0, noise, n))) for noise in (0.5, 0.1))
    return 1 * (rng.random(n) < 1 / (1 + np.exp(-logit))), old, new


def weighted_by_class(y, old, new):
    return y, 20 * old / (1 + 19 * old), np.full(len(y), y.mean())


SLIPS = {
    "classes reversed": ("no-skill", 1 - Y, OLD, NEW),
    "the incumbent's classes reversed": ("no-skill", Y, 1 - OLD, NEW),
    "score of the predicted label": ("no-skill", Y, *(np.maximum(p, 1 - p) for p in (OLD, NEW))),
    "class weights": ("no-skill", *weighted_by_class(*rare(0.05, 2000, np.random.default_rng(0)))),
    "positives only": ("no-skill", Y[Y == 1], OLD[Y == 1], NEW[Y == 1]),
    "predicted labels": ("hard-labels", Y, OLD > 0.5, OLD),
    "the candidate's predicted labels": ("hard-labels", Y, OLD, NEW > 0.5),
}


def watch(y, old, new, metric, **options):
    return rc.Watch(metric, **options).update(y, old, new)


def safe_stop(y, old, new, metric, **options):
    return rc.safe_stop(y, old, [new], metric, **options)


@pytest.mark.parametrize("slip", SLIPS)
@pytest.mark.parametrize("door", ["gate", "plan", "watch", "ledger", "safe_stop"])
def test_a_slip_stops_every_entry_point_unless_accepted(door, slip, tmp_path):
    def ledger(*arguments, **options):
        return rc.Ledger(tmp_path / "ledger.db").gate(*arguments, holdout="test", **options)

    call = {"gate": rc.gate, "plan": rc.plan, "ledger": ledger}.get(door) or globals()[door]
    check, *columns = SLIPS[slip]
    assert fired(call, *columns, "brier") == check
    if door != "plan":
        accept = ["no-skill", "hard-labels"] if slip == "predicted labels" else [check]
        decision = call(*columns, "brier", accept=accept)
        assert any(check in line for line in decision.assumptions)


def test_the_command_names_the_check_and_takes_accept(command):
    columns = {"y": 1 - Y, "old": OLD, "new": NEW}
    assert "--accept" in command(columns, FLAGS)
    assert "no-skill" in " ".join(command(columns, f"{FLAGS} --accept no-skill")["assumptions"])
    assert "hard-labels" in command(columns, f"{FLAGS} --accept noskill")


@pytest.mark.parametrize("metric", ["accuracy", "recall", "hinge"])
def test_a_backward_ranking_stops_other_metrics(metric):
    options = {"guard": True} if metric == "hinge" else {}
    assert fired(rc.gate, 1 - Y, OLD, NEW, metric, **options) == "no-skill"
    assert fired(rc.gate, Y, OLD / 10, NEW, metric, **options) is None


@pytest.mark.parametrize("metric", ["brier", "accuracy"])
def test_many_classes_in_the_order_of_their_text(metric):
    rng = np.random.default_rng(0)
    y = rng.integers(12, size=1500)
    old, new = (s * np.eye(12)[y] + (1 - s) * rng.dirichlet(np.ones(12), 1500) for s in (0.7, 0.8))
    as_text = sorted(range(12), key=str)
    assert fired(rc.gate, y, old[:, as_text], new, metric) == "no-skill"
    assert fired(rc.gate, y, old[:, as_text], new[:, as_text], metric) == "no-skill"
    assert fired(rc.gate, y, old, new, metric) is None


def test_predicted_labels_that_are_reversed_or_spelled_otherwise():
    y, old, new = (np.where(each > 0.5, "spam", "ham") for each in (Y, OLD, NEW))
    assert fired(rc.gate, y, np.where(OLD > 0.5, "ham", "spam"), new, "accuracy") == "no-skill"
    junk = np.where(OLD > 0.5, "junk", "ham")
    assert fired(rc.gate, y, junk, new, "accuracy") == "no-skill"
    assert fired(rc.gate, y, junk, new, "accuracy", classes=["ham", "junk", "spam"]) is None
    assert fired(rc.gate, y, old, new, "accuracy") is None


@pytest.mark.parametrize("metric", ["brier", "zero_one"])
@pytest.mark.parametrize("first", [0, 1])
def test_a_watch_gives_no_verdict_on_labels_that_arrive_by_outcome(metric, first):
    rows = np.flatnonzero(first == Y)
    biased, watcher = 0.3 * OLD + 0.7 * first, rc.Watch(metric)

    def follow():
        for batch in np.array_split(rows, 200):
            assert not watcher.update(Y[batch], OLD[batch], biased[batch]).stopped

    assert fired(follow) == "no-skill"
    watcher.accept("no-skill")
    assert watcher.update(Y[rows], OLD[rows], biased[rows]).released


def test_a_saved_watch_keeps_the_evidence(tmp_path):
    y, old, new = 1 - Y, OLD, OLD + 1e-9 * (OLD < 0.5)
    rc.save_watch(rc.Watch("brier"), tmp_path / "watch.json")

    def follow():
        for rows in np.arange(200).reshape(-1, 10):
            watcher = rc.load_watch(tmp_path / "watch.json")
            watcher.update(y[rows], old[rows], new[rows])
            rc.save_watch(watcher, tmp_path / "watch.json")

    assert fired(follow) == "no-skill"


def test_blind_mode_retains_without_a_word(tmp_path):
    def blind(y, old, new, name, **options):
        ledger = rc.Ledger(tmp_path / f"{name}.db", blind=True)
        return ledger.gate(y, old, new, "brier", holdout="test", **options)

    stopped, worse = blind(Y, 1 - OLD, NEW, "stopped"), blind(Y, NEW, OLD, "worse")
    assert not stopped.released
    assert str(stopped) == str(worse)
    assert blind(Y, 1 - OLD, NEW, "stopped", accept="no-skill").released


@pytest.mark.parametrize("rate", [0.002, 0.02, 0.3])
@pytest.mark.parametrize("digits", [1, 2, 15])
def test_sound_input_is_seldom_stopped(rate, digits):
    """At a true rate of 0.3% for each gate, more than 2 stops in 60 has a chance of 0.1%."""
    rng, stops = np.random.default_rng(digits), 0
    for n in (40, 400, 1500) * 10:
        y, old, new = rare(rate, n, rng)
        for metric in ("brier", "accuracy"):
            stops += bool(fired(rc.gate, y, old.round(digits), new.round(digits), metric))
    assert stops <= 2


def test_weights_and_groups_are_allowed_for():
    rng = np.random.default_rng(0)
    y, old, new = rare(0.02, 60_000, rng)
    kept = (y == 1) | (rng.random(len(y)) < 0.02)
    columns, weights = (y[kept], old[kept], new[kept]), np.where(y[kept], 1, 50)
    assert fired(rc.gate, *columns, "brier") == "no-skill"
    assert fired(rc.gate, *columns, "brier", sample_weight=weights, max_weight=50) is None
    copies = [np.repeat(column[:8], 200) for column in (1 - Y, OLD, NEW)]
    for metric in ("brier", "accuracy"):
        assert fired(rc.gate, *copies, metric) == "no-skill"
        assert fired(rc.gate, *copies, metric, groups=np.arange(1600) // 200) is None


def test_a_large_holdout_is_sampled_without_regard_to_its_order():
    y = np.arange(1 << 17) % 2
    old, new = 0.4 + 0.2 * y, 0.3 + 0.4 * y
    assert fired(rc.gate, y, old, new, "brier") is None
    assert fired(rc.gate, y, 1 - old, new, "brier") == "no-skill"


def test_one_column_named_twice(command):
    columns = {"y": Y, "old": OLD, "new": OLD}
    twice = "--target y --incumbent old --candidate OLD --loss brier --margin -0.01"
    assert "same-model" in command(columns, twice)
    assert command(columns, f"{twice} --accept same-model")["released"]
    assert command(columns, f"{FLAGS} --margin -0.01")["released"]
    assert fired(rc.gate, Y, OLD, OLD, "brier", margin=-0.01) == "same-model"
    assert fired(watch, Y, OLD, OLD, "brier", margin=-0.01) == "same-model"
    assert "same predictions" in str(rc.gate(Y, OLD, OLD.copy(), "brier", margin=-0.01))
    thresholds = {"incumbent": 0.5, "candidate": 0.45}
    assert fired(rc.gate, Y, OLD, OLD, "accuracy", margin=-0.05, threshold=thresholds) is None


def scores(effects, rng):
    """Scores whose changes share an effect within each of 40 clusters of 24 rows."""
    change = 0.04 + np.repeat(effects - effects.mean(), 24) + rng.normal(0, 0.03, 960)
    return {"old": np.full(960, 0.5), "new": np.clip(0.5 + change, 0, 1)}


HOURS = np.datetime64("2024-01-01T00", "ms") + np.arange(960).astype("m8[h]")


@pytest.mark.parametrize(
    ("name", "values"),
    [("user_id", np.arange(960) // 24), ("time", HOURS), ("time", HOURS.astype(str))],
)
def test_an_unused_column_that_clusters_the_changes(name, values, command):
    rng = np.random.default_rng(0)
    flags = "--incumbent old --candidate new --loss score --support 0 1"
    clustered = scores(rng.normal(0, 0.2, 40), rng)
    assert "dependence" in command(clustered | {name: values}, flags)
    assert command(clustered | {name: values}, f"{flags} --accept dependence")["released"]
    group = name + ":1d" * (name == "time")
    assert command(clustered | {name: values}, f"{flags} --group {group}")["units"] == 40
    assert command(clustered | {name: rng.permutation(values)}, flags)["released"]
    assert command(scores(rng.normal(0, 0.02, 40), rng) | {name: values}, flags)["released"]


def test_copied_rows_under_a_metric_that_is_not_a_mean(command):
    rows, new = np.tile(np.arange(40), 100), OLD[:40].copy()
    new[np.argmin(np.where(Y[:40], new, 1))] = 0.9  # One row of the 40 gets better.
    columns = {"id": rows, "y": Y[rows], "old": OLD[rows], "new": new[rows]}
    for metric in ("auc", "f1"):
        flags = f"--target y --incumbent old --candidate new --loss {metric}"
        assert command(columns, f"{flags} --accept dependence")["released"]
        assert "dependence" in command(columns, flags)


def test_a_copied_file(command, capsys):
    assert command({"y": Y, "old": OLD, "new": NEW}, FLAGS, "a.csv")["released"]
    shutil.copy("a.csv", "a (1).csv")
    assert run(["gate", "*.csv", *FLAGS.split()]) == 2
    assert "dependence" in capsys.readouterr().err


def test_a_watch_on_a_log_of_hourly_rows(command, capsys):
    rng = np.random.default_rng(0)
    flags = "--incumbent old --candidate new --loss score --support 0 1"
    for name, spread, code in (("steady", 0.02, 0), ("clustered", 0.2, 2)):
        command(scores(rng.normal(0, spread, 40), rng) | {"time": HOURS}, flags, f"{name}.csv")
        words = ["watch", f"{name}.csv", *flags.split(), "--state", f"{name}.json"]
        assert run(words) == code
    assert "dependence" in capsys.readouterr().err
    assert run([*words, "--accept", "dependence"]) == 0
