"""State files of every version open whole, and their watches go on."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from stored_watches import ALL, EVERY_PART, FIRST, VERSION_1, WORDS, Y, feed, figures

import riskcert as rc

STORED = Path(__file__).with_name("stored")
CONTINUED = json.loads((STORED / "continued-v1.json").read_text())


def assert_same(decision, expected):
    found = figures(decision)
    assert (found["outcome"], found["weights"]) == (expected["outcome"], expected["weights"])
    assert found["numbers"] == pytest.approx(expected["numbers"], rel=1e-6, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize("name", VERSION_1)
def test_version_1_goes_on_as_the_release_that_wrote_it_did(name, tmp_path):
    watch, (saved, continued) = rc.load_watch(STORED / f"{name}-v1.json"), CONTINUED[name]
    assert_same(watch.decision, saved)
    assert watch.decision.outcome.upper() in str(watch.decision)
    rc.save_watch(watch, tmp_path / "state.json")
    assert json.loads((tmp_path / "state.json").read_text())["version"] == 2
    for resumed in (watch, rc.load_watch(tmp_path / "state.json")):
        assert_same(feed(resumed, VERSION_1[name], FIRST, ALL), continued)


def test_version_2_keeps_its_keys_and_goes_on(tmp_path):
    path = STORED / "every-part-v2.json"
    watch = rc.load_watch(path)
    rc.save_watch(watch, tmp_path / "state.json")
    old, new = (json.loads(p.read_text())["watch"] for p in (path, tmp_path / "state.json"))
    assert new == old
    assert (watch.decision.n, watch.decision.waiting) == (FIRST - 9, 9)
    fresh = rc.Watch(**EVERY_PART[0])
    feed(fresh, EVERY_PART, 0, FIRST)
    for each in (watch, fresh):
        feed(each, EVERY_PART, FIRST, ALL)
        assert each.label([FIRST - 9], [WORDS[Y[FIRST - 9]]]).n == ALL
    assert_same(watch.decision, figures(fresh.decision))
    assert [each.met for each in watch.decision.criteria] == [True, True, True]


@pytest.mark.parametrize("name", [None, "slice-margin", "blend", "groups"])
def test_a_state_loses_no_field(name, tmp_path):
    case = VERSION_1.get(name, EVERY_PART)
    watch = rc.Watch(**case[0])
    feed(watch, case, 0, FIRST)
    rc.save_watch(watch, tmp_path / "state.json")
    np.testing.assert_equal(
        asdict(rc.load_watch(tmp_path / "state.json").state), asdict(watch.state)
    )
