import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from populations import classification

import riskcert as rc
from riskcert.bounds.betting import Bets
from riskcert.data.hashing import text_hashes
from riskcert.metrics.losses import Loss
from riskcert.metrics.losses.probabilities import Brier

Y, OLD, NEW = classification()
BETTER = {"better": NEW["better"]}


def feed(watch, cuts, y=Y, old=OLD, new=BETTER, **columns):
    for rows in np.split(np.arange(len(y)), cuts):
        extra = {name: values[rows] for name, values in columns.items()}
        decision = watch.update(y[rows], old[rows], {k: v[rows] for k, v in new.items()}, **extra)
    return decision


def figures(decision):
    return decision.n, decision.estimate, decision.lower, decision.upper


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"loss": "zero_one"}, {}),
        ({"loss": "log", "guard": True}, {"sample_weight": 1.0 + np.arange(4000) % 3}),
        ({"loss": "log", "blend": True}, {"groups": np.arange(4000) // 5}),
        ({"loss": "brier", "relative_margin": 0.01}, {"slices": np.arange(4000) % 3}),
    ],
)
def test_how_rows_are_batched_does_not_change_the_bounds(options, columns):
    whole = feed(rc.Watch(**options), [], **columns)
    parts = feed(rc.Watch(**options), [0, 5, 5, 50, 110, 3000], **columns)
    assert whole.outcome == parts.outcome == "better"
    assert figures(parts) == pytest.approx(figures(whole), rel=1e-4)
    assert parts.guard == whole.guard


def test_it_stops_with_better_or_worse():
    better = feed(rc.Watch("brier"), [100], new=NEW)
    assert (better.outcome, better.weights, better.requires_apply) == (
        "better",
        {"better": 1},
        False,
    )
    assert better.candidates["worse"].proved_worse
    assert "BETTER: release better" in str(better)
    worse = feed(rc.Watch("brier"), [100], new={"worse": NEW["worse"]})
    assert (worse.outcome, worse.stopped, worse.released) == ("worse", True, False)
    assert "worse is proved worse" in str(worse)
    assert np.array_equal(worse.apply(OLD, NEW), OLD)
    same = feed(rc.Watch("brier"), [100], new={"same": OLD})
    assert (same.outcome, same.stopped) == ("undecided", False)


def test_a_release_outlasts_a_dip_but_not_a_proof_of_the_opposite():
    watch, ones = rc.Watch("score", support=(0, 1)), np.ones(30)
    assert watch.decision is None
    proved = watch.update(None, 0 * ones[:12], ones[:12])
    dipped = watch.update(None, ones[:7], 0 * ones[:7])
    assert (dipped.released, dipped.drifted, dipped.upper) == (True, False, proved.upper)
    reversed_ = watch.update(None, np.ones(200), np.zeros(200))
    assert reversed_.outcome == watch.decision.outcome == "worse"
    assert reversed_.drifted
    assert 0 < reversed_.lower < reversed_.estimate < reversed_.upper
    assert str(reversed_).startswith("DRIFT")


@pytest.mark.parametrize(
    ("metric", "options"),
    [("brier", {}), ("brier", {"blend": True}), ("f1", {"margin": 0.01}), ("auc", {})],
)
@pytest.mark.parametrize("first", [0, 1])
def test_bounds_that_cross_are_drift_and_are_never_shown_crossed(metric, options, first):
    watch, models = rc.Watch(metric, accept="no-skill", **options), [0.1 + 0.8 * Y, 0.9 - 0.8 * Y]
    for count, model in ((300, first), (2000, 1 - first)):
        decision = watch.update(Y[:count], OLD[:count], models[model][:count], slices=Y[:count] * 0)
        for each in (decision, *decision.criteria, *decision.slices, *decision.candidates.values()):
            assert each.lower <= each.upper
    assert (decision.drifted, decision.released) == (True, False)


def test_margins():
    gain = -feed(rc.Watch("brier"), []).estimate
    assert feed(rc.Watch("brier", margin=gain / 4), []).released
    assert feed(rc.Watch("brier", margin=gain), []).outcome == "undecided"
    assert feed(rc.Watch("brier", margin=2 * gain), []).outcome == "worse"
    assert feed(rc.Watch("brier", relative_margin=0.5), []).outcome == "worse"
    assert feed(rc.Watch("brier", relative_margin=-0.05), [], new={"same": OLD}).released


def test_the_guard_is_frozen_on_rows_that_certify_nothing():
    y, old = np.zeros(400), np.ones(400)
    new = np.r_[np.ones(50), np.full(10, 0.5), np.tile([0.5, 100.0], 170)]
    watch = rc.Watch("absolute", guard=True, burn_in=10)
    early = watch.update(y[:55], old[:55], new[:55])
    assert (early.outcome, early.units, early.upper) == ("undecided", 0, np.inf)
    assert "only set the guard" in str(early)
    decision = watch.update(y[55:], old[55:], new[55:])
    assert (decision.n, decision.burn_in, decision.units) == (400, 60, 340)
    assert (decision.estimate, decision.guard.limits) == (-0.25, {"candidate": 1.0})
    assert decision.apply([1.0, 1.0], [0.0, -0.1]).tolist() == [0.0, 1.0]


def test_a_worse_model_is_stopped_under_unbounded_weights():
    weights = np.random.default_rng(0).lognormal(size=4000)
    decision = feed(rc.Watch("log", guard=True), [], new={"w": NEW["worse"]}, sample_weight=weights)
    assert decision.outcome == "worse"
    with pytest.raises(ValueError, match="max_weight"):
        feed(rc.Watch("log", guard=True, margin=0.01), [], sample_weight=weights)


def test_groups_give_the_band_of_one_row_each_and_may_not_return():
    rows, watch = np.repeat(np.arange(500), 10), rc.Watch("brier")
    grouped = watch.update(Y[rows], OLD[rows], NEW["better"][rows], groups=rows)
    single = rc.Watch("brier").update(Y[:500], OLD[:500], NEW["better"][:500])
    assert figures(grouped)[1:] == pytest.approx(figures(single)[1:])
    with pytest.raises(rc.AssumptionError, match=r"'7' of groups returns at row 1"):
        watch.update([0, 1], [0.5, 0.5], [0.5, 0.5], groups=[600.0, 7.0])
    assert watch.update([0], [0.5], [0.5], groups=[600]).units == 501


def test_a_worse_slice_blocks_and_a_late_one_row_slice_crashes_nothing():
    region = np.where(np.arange(4000) % 10 == 0, "north", "south")
    region[-1] = "west"
    new = {"new": np.where(region == "north", 1 - NEW["better"], Y * 0.8 + 0.1)}
    decision = feed(rc.Watch("brier"), [2000, 3999], new=new, slices=region)
    assert (decision.outcome, decision.upper < 0) == ("worse", True)
    assert "it is proved worse on slice = north." in " ".join(str(decision).split())
    seen = [(s.value, s.n, s.proved_worse) for s in decision.slices]
    assert seen == [("north", 400, True), ("south", 3599, False), ("west", 1, False)]
    waiting = feed(rc.Watch("brier", slice_margin=-0.05), [], slices=region)
    assert (waiting.outcome, [each.met for each in waiting.criteria]) == (
        "undecided",
        [True, False],
    )


def test_ids_skip_copies_and_refuse_other_repeats():
    watch, ids = rc.Watch("brier"), np.arange(4000)
    watch.update(Y[:3000], OLD[:3000], {"better": NEW["better"][:3000]}, ids=ids[:3000])
    again = feed(watch, [100], ids=ids)
    assert figures(again) == pytest.approx(figures(feed(rc.Watch("brier"), [])), rel=1e-5)
    with pytest.raises(ValueError, match=r"(?s)The id '3' at row 0 .* `groups`"):
        watch.update([1], [0.5], {"better": [0.5]}, ids=[3])


@pytest.mark.parametrize(
    ("names", "first"), [((-1, 1), 1), ((False, True), 1), (("No", "yes"), 1), ((1, 2), 6)]
)
def test_labels_mean_the_same_in_one_row_batches(names, first):
    order = np.r_[np.flatnonzero(Y)[:3], np.flatnonzero(1 - Y)[:3], np.arange(40)]
    data = {"old": OLD[order], "new": {"new": NEW["better"][order]}}
    named = feed(rc.Watch("brier"), np.arange(first, 46), np.array(names)[Y[order]], **data)
    assert figures(named) == pytest.approx(figures(feed(rc.Watch("brier"), [], Y[order], **data)))


def test_predicted_labels_and_probabilities_are_told_apart_as_rows_come():
    y, old, new = np.array([[1, 0, 2, 2, 1], [0, 0, 1, 2, 2], [1, 1, 2, 2, 1]])
    labels = feed(rc.Watch("zero_one"), [1, 2, 3, 4], y, old, {"new": new})
    assert labels.estimate == pytest.approx(-2 / 5)
    soft = feed(rc.Watch("zero_one"), [1], y[:2], np.array([0, 0.7]), {"new": np.array([1, 0.2])})
    assert soft.estimate == -1


def test_labels_that_cannot_be_placed_are_refused():
    with pytest.raises(ValueError, match="`positive`"):
        rc.Watch("brier").update(["spam"], [0.9], [0.8])
    told = rc.Watch("brier", classes=["spam", "ham"]).update(["spam"], [0.0], [1.0])
    assert told.estimate == 1
    watch = rc.Watch("brier")
    watch.update([1], [0.2], [0.1])
    with pytest.raises(ValueError, match="Earlier rows were read as"):
        watch.update([2], [0.9], [0.8])


def test_predicted_labels_spelled_otherwise_are_refused_even_row_by_row(tmp_path):
    y, watch = np.array(["cat", "dog"])[Y], rc.Watch("zero_one")
    watch.update(y[:5], np.char.add(y[:5], "s"), {"new": y[:5]})
    rc.save_watch(watch, tmp_path / "state.json")
    with pytest.raises(ValueError, match="Spell the labels alike"):
        feed(
            rc.load_watch(tmp_path / "state.json"),
            range(1, 40),
            y[:40],
            np.char.add(y, "s"),
            {"new": y},
        )


def test_class_probabilities_under_a_guard():
    def three(p):
        return np.c_[1 - p, 0.9 * p, 0.1 * p]

    new = {"new": three(NEW["better"])}
    decision = feed(rc.Watch("brier", guard=True), [1, 300], old=three(OLD), new=new)
    served = rc.gate(Y[100:], three(OLD)[100:], decision.apply(three(OLD), new)[100:], "brier")
    assert decision.estimate == pytest.approx(served.estimate)


def test_a_refused_batch_changes_nothing():
    watch = rc.Watch("brier")
    before = figures(watch.update(Y, OLD, NEW))
    with pytest.raises(ValueError, match="missing at row 1"):
        watch.update([0, 1], [0.5, np.nan], dict.fromkeys(NEW, (0.5, 0.5)))
    with pytest.raises(ValueError, match="began with"):
        watch.update(Y, OLD, BETTER)
    with pytest.raises(ValueError, match="same form"):
        watch.update([0], [[0.5, 0.5]], dict.fromkeys(NEW, ((0.5, 0.5),)))
    assert figures(watch.update([], [], {name: [] for name in reversed(NEW)})) == before


def test_an_unbounded_loss_is_refused_before_any_row():
    with pytest.raises(rc.AssumptionError, match="max_change"):
        rc.Watch("absolute")


def test_plots_and_reports_at_every_stage(tmp_path):
    watch = rc.Watch("log", guard=True)
    for rows in (slice(0, 0), slice(0, 10), slice(10, 300), slice(300, None)):
        decision = watch.update(Y[rows], OLD[rows], NEW["better"][rows])
        axes = decision.plot().axes[0]
    assert axes.lines[0].get_xdata()[[0, -1]].tolist() == [300, 4000]
    rc.save_release(decision, tmp_path / "release.json")
    loaded = rc.load_release(tmp_path / "release.json")
    served = loaded.apply(OLD, {"candidate": NEW["better"]})
    assert np.array_equal(served, decision.apply(OLD, NEW["better"]))


FIXTURE = Path(__file__).with_name("state-v1.json")


def fixture_batch(watch, start, stop):
    """Rows that need no random generator, whose streams may change."""
    i = np.arange(start, stop)
    y = np.sin(i * 1.7) > 0
    old, new = (0.5 + skill * (2 * y - 1) + 0.2 * np.cos(i * 0.9 + skill) for skill in (0.05, 0.2))
    columns = {"groups": i // 2, "slices": i % 3 == 0, "sample_weight": 1 + i % 2, "ids": i}
    return watch.update(np.where(y, "spam", "ham"), old, {"new": new}, **columns)


def fixture_watch():
    options = {"relative_margin": 0.01, "max_weight": 2, "positive": "spam"}
    watch = rc.Watch("brier", guard=True, burn_in=10, **options)
    fixture_batch(watch, 0, 40)
    return watch


def test_the_first_state_format_opens_and_goes_on_with_its_own_bets(monkeypatch):
    other = Bets(np.array([0.5]), np.zeros(1))
    monkeypatch.setattr("riskcert.watching.design.BETS", other)
    watch = rc.load_watch(FIXTURE)
    assert (watch.decision.n, watch.decision.outcome) == (40, "undecided")
    decision = fixture_batch(watch, 30, 400)
    assert decision.outcome == "better"
    assert sorted(bounds.value for bounds in decision.slices) == ["false", "true"]
    assert figures(decision) == pytest.approx(
        (400, -0.111995343, -0.139852133, -0.088452061), rel=1e-6
    )


def test_saved_and_pickled_watches_go_on_exactly(tmp_path):
    watch = fixture_watch()
    rc.save_watch(watch, tmp_path / "state.json")
    copies = [rc.load_watch(tmp_path / "state.json"), pickle.loads(pickle.dumps(watch))]
    expected = fixture_batch(watch, 40, 200).to_dict()
    assert [fixture_batch(copy, 40, 200).to_dict() for copy in copies] == [expected] * 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 3', "Upgrade"),
        ('"rows": 40', '"rows": 41', "damaged"),
        ('"format"', "", "not a whole state file"),
    ],
)
def test_a_damaged_state_is_refused(tmp_path, old, new, message):
    (tmp_path / "state.json").write_text(FIXTURE.read_text().replace(old, new))
    with pytest.raises(rc.InputError, match=message):
        rc.load_watch(tmp_path / "state.json")


class Capped(Loss):
    def value(self, y, prediction):
        return np.minimum(np.abs(y - prediction), 1.0)

    def bounds(self, targets):
        return rc.Interval(0.0, 1.0)


def test_a_loss_of_ones_own_is_needed_again_to_resume(tmp_path):
    watch = rc.Watch(Capped())
    decision = feed(watch, [])
    rc.save_watch(watch, tmp_path / "state.json")
    with pytest.raises(rc.InputError, match="Capped"):
        rc.load_watch(tmp_path / "state.json")
    assert figures(rc.load_watch(tmp_path / "state.json", Capped()).decision) == figures(decision)


def test_a_variant_of_a_named_loss_does_not_resume_as_that_loss(tmp_path):
    rc.save_watch(rc.Watch(type("Variant", (Brier,), {})()), tmp_path / "state.json")
    with pytest.raises(rc.InputError, match="loss of your own"):
        rc.load_watch(tmp_path / "state.json")


@pytest.mark.parametrize("ids", [[True], ["2024-01-01T10:00:00"], np.array([0], "M8[ns]")])
def test_an_older_state_knows_an_id_as_python_printed_it(ids):
    watch = rc.Watch("brier")
    watch.update([1], [0.5], [0.6], ids=ids)
    older = replace(watch.state.memory, ids=text_hashes([str(ids[0])]))
    watch.state = replace(watch.state, memory=older)
    assert watch.update([1], [0.5], [0.6], ids=ids).n == 1


@pytest.mark.parametrize(
    ("loss", "old", "new", "message"),
    [
        ("zero_one", np.array(["fine", "junk"])[Y], np.array(["ham", "spam"])[Y], "Spell"),
        ("brier", 0.99 - 0.98 * Y, 0.01 + 0.98 * Y, "no-skill"),
    ],
)
def test_misread_labels_get_no_verdict_before_they_are_refused(loss, old, new, message):
    y, watch, decisions = np.array(["ham", "spam"])[Y], rc.Watch(loss, positive="spam"), []
    batches = np.split(np.arange(100), range(6, 100))
    with pytest.raises(ValueError, match=message):
        decisions.extend(watch.update(y[rows], old[rows], new[rows]) for rows in batches)
    assert {decision.outcome for decision in decisions} == {"undecided"}
    assert "how to read the labels" in " ".join(str(decisions[-1]).split())


def test_a_rare_class_that_is_spelled_otherwise_is_refused():
    y = np.where(np.arange(4000) % 300 == 0, "fraud", "fine")
    with pytest.raises(ValueError, match="Spell the labels alike"):
        feed(rc.Watch("zero_one"), [2000], y, np.char.replace(y, "fraud", "scam"), {"new": y})


def test_percentages_are_not_taken_for_labels_in_a_first_batch():
    old, new = np.rint(100 * OLD), Y.astype(float)
    old[:2] = 0, 1
    with pytest.raises(ValueError, match="percentages"):
        rc.Watch("zero_one").update(Y[:50], old[:50], new[:50])


def test_names_that_end_in_point_zero_stay_apart():
    watch, names = rc.Watch("brier"), ["v1", "v1.0"]
    for name in names:
        decision = watch.update([1], [0.5], [0.6], slices=[name], groups=[name], ids=[name])
    assert [bounds.value for bounds in decision.slices] == names
