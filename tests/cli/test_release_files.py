import json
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
        ({"version": 2}, "Upgrade riskcert"),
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
