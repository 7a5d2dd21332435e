import json
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from populations import classification

import riskcert as rc
from riskcert.metrics.losses import as_loss

STORED = Path(__file__).with_name("release-v1.json")


def test_a_version_1_file_keeps_its_meaning():
    release = rc.load_release(STORED)
    assert release.weights == {"equal": 0.5625}
    assert release.record["n"] == 4000
    served = release.apply([0.2, 0.5], {"equal": [0.4, 1e-6]})
    assert served.tolist() == pytest.approx([0.3125, 0.5])


@pytest.mark.parametrize(
    ("loss", "options"),
    [("log:1e-06", {}), ("pinball:0.3", {}), ("squared", {"target_range": (0, 1)})],
)
def test_a_saved_release_serves_the_same_predictions(loss, options, tmp_path):
    y, old, new = classification()
    decision = rc.gate(y, old, new, loss, blend=True, **options)
    assert decision.guard
    rc.save_release(decision, tmp_path / "release.json")
    loaded = rc.load_release(tmp_path / "release.json")
    np.testing.assert_array_equal(loaded.apply(old, new), decision.apply(old, new))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "Upgrade riskcert"),
        ({"format": "other"}, "not a release file"),
        ({"weights": {"equal": 1.5}}, "not a blend"),
        ({"weights": {"other": 0.5}}, "damaged"),
        ({"released": False}, "do not agree"),
        ({"data": None}, "damaged"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(change, message, tmp_path):
    path = tmp_path / "release.json"
    path.write_text(json.dumps(json.loads(STORED.read_text()) | change))
    with pytest.raises(rc.InputError, match=message):
        rc.load_release(path)


def test_a_truncated_file_is_refused(tmp_path):
    path = tmp_path / "release.json"
    path.write_bytes(STORED.read_bytes()[:200])
    with pytest.raises(rc.InputError, match="not JSON"):
        rc.load_release(path)


@pytest.mark.parametrize(
    ("loss", "old", "new", "reach"),
    [
        ("log", 0.4, 0.1, np.log(4)),
        ("log", 0.01, 0.16, np.log(16) / 2),
        ("brier", 0.4, 0.1, 0.54),
        ("absolute", 1.0, 3.0, 2.0),
        ("pinball:0.8", 1.0, 3.0, 1.6),
        ("huber:0.5", 1.0, 3.0, 1.0),
        ("hinge", 1.0, 3.0, 2.0),
        ("squared_hinge", 1.0, 3.0, 12.0),
        ("squared", 1.0, 3.0, 12.0),
        ("poisson", 1.0, 3.0, 2 + np.log(3)),
    ],
)
def test_stored_limits_keep_their_meaning(loss, old, new, reach):
    """Release files and watch state hold reaches, so changing one needs a new format version."""
    found = as_loss(loss).max_loss_change(np.array([old]), np.array([new]), rc.Interval(-1.0, 1.0))
    assert found == pytest.approx([reach])


def saved(decision, tmp_path):
    rc.save_release(decision, path := tmp_path / "release.json")
    return path, json.loads(path.read_text())


def test_a_file_says_what_was_certified_and_when(tmp_path):
    y, old, new = classification()
    labels = np.array(["legit", "fraud"])[y.astype(int)]
    path, record = saved(rc.gate(labels, old, new, "f1", positive="fraud", threshold=0.3), tmp_path)
    stated = [record[key] for key in ("version", "metric", "classes", "positive", "threshold")]
    assert stated == [2, "f1", ["legit", "fraud"], "fraud", 0.3]
    assert abs(datetime.fromisoformat(record["time"]).timestamp() - path.stat().st_mtime) < 60
    path.write_text(json.dumps(record, sort_keys=True).replace(": 1.0,", ": 1,"))
    assert rc.load_release(path).threshold == 0.3


def test_a_change_to_any_value_is_refused(tmp_path):
    path, record = saved(rc.gate(*classification(), "log", blend=True), tmp_path)
    edits = [record | {key: 1 if key == "version" else "edited"} for key in record]
    for edited in [*edits, *({k: v for k, v in record.items() if k != key} for key in record)]:
        path.write_text(json.dumps(edited))
        with pytest.raises(rc.InputError):
            rc.load_release(path)


def test_a_version_1_file_with_other_weights_is_refused(tmp_path):
    path = tmp_path / "release.json"
    path.write_text(json.dumps(json.loads(STORED.read_text()) | {"weights": {"equal": 0.9}}))
    with pytest.raises(rc.InputError, match="edited"):
        rc.load_release(path)


def log(y, prediction):
    """It has the name of a built-in loss, whose domain these predictions leave."""
    return np.minimum((y - prediction) ** 2, 9)


class Distance(rc.Loss):
    convex, lipschitz = True, 1.0

    def value(self, y, prediction):
        return np.abs(y - prediction)


@pytest.mark.parametrize("metric", [log, Distance(), "rmse", "auc", "f1", "macro_f1"])
def test_a_blend_under_any_metric_serves_the_same_predictions(metric, tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    old, new = (y + rng.normal(0, 0.6, 2000) for _ in range(2))
    options = {log: {"support": (0, 9)}, "rmse": {"trim": True}, "f1": {"threshold": 0.5}}
    if metric == "macro_f1":
        old, new = (np.clip(np.column_stack([1 - p, p]), 0, 1) for p in (old, new))
    decision = rc.gate(y, old, new, metric, blend=True, **options.get(metric, {}))
    assert decision.requires_apply
    path, own = saved(decision, tmp_path)[0], metric if isinstance(metric, Distance) else None
    if own:
        with pytest.raises(rc.InputError, match="give that loss"):
            rc.load_release(path)
    served = rc.load_release(path, own).apply(old, {"candidate": new})
    np.testing.assert_array_equal(served, decision.apply(old, new))


def test_a_decision_that_is_not_about_predictions_is_refused(tmp_path):
    X = np.random.default_rng(0).uniform(-1, 1, (200, 1))
    step = rc.safe_step(
        rc.LinearProblem(X, X[:, 0], [0.0], "absolute"), rc.Ball(1.0), guard=True, rng=0
    )
    with pytest.raises(rc.InputError, match="not for a StepDecision"):
        rc.save_release(step, tmp_path / "release.json")
