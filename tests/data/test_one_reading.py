"""The same messy holdout means the same through arrays, files, Dask, a watch and a ledger."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from populations import classification

import riskcert as rc
from riskcert.cli import run

dd = pytest.importorskip("dask.dataframe")

Y, OLD, CANDIDATES = classification(900)
NEW, RNG = CANDIDATES["better"], np.random.default_rng(0)
BRIER = np.mean((NEW - Y) ** 2 - (OLD - Y) ** 2)
MISTAKES = np.mean((NEW > 0.5) != Y) - np.mean((OLD > 0.5) != Y)


def messy(indices, *spellings):
    return np.array([RNG.choice(spellings[int(index)]) for index in indices])


@pytest.fixture(params=["arrays", "parquet", "csv", "dask", "watch", "ledger"])
def estimate(request, command, tmp_path):
    """The estimated change through one entry point, or None if it stops."""

    def from_file(data, metric, options):
        flags = f"--target y --incumbent old --candidate new --loss {metric}"
        for key, value in options.items():
            flags += f" --{key} {','.join(map(str, np.atleast_1d(value)))}"
        found = command(data, flags, f"holdout.{request.param}")
        return None if isinstance(found, str) else found["estimate"]

    def from_python(data, metric, options):
        frame = pd.DataFrame(data)
        if request.param == "watch":
            watch = rc.Watch(metric, **options)
            for part in (frame[:1], frame[1:40], frame[40:]):
                decision = watch.update(part.y, part.old, {"new": part.new})
            return decision.estimate
        frame = dd.from_pandas(frame, 3) if request.param == "dask" else frame
        gate = rc.Ledger(tmp_path / "ledger.db").gate if request.param == "ledger" else rc.gate
        options = options | {"holdout": "test"} if request.param == "ledger" else options
        return gate(frame.y, frame.old, {"new": frame.new}, metric, **options).estimate

    def through(y, old, new, metric, **options):
        read = from_file if request.param in ("parquet", "csv") else from_python
        try:
            return read({"y": y, "old": old, "new": new}, metric, options)
        except rc.InputError:
            return None

    return through


NO, YES = ("no", "No", " NO"), ("yes", "Yes ", "YES")
LEGIT, FRAUD = ("légit", "Le\u0301git "), ("fraud", " Fraud")


def test_labels_that_speak_for_themselves(estimate):
    for y in (messy(Y, NO, YES), messy(Y, ("false", "FALSE"), ("True",)), 2 * Y - 1, 1.0 * Y):
        assert estimate(y, OLD, NEW, "brier") == pytest.approx(BRIER)


def test_other_text_needs_the_positive_class(estimate):
    y = messy(Y, LEGIT, FRAUD)
    assert estimate(y, np.full(len(y), 0.5), NEW, "brier") is None
    assert estimate(y, OLD, NEW, "brier", positive="FRAUD") == pytest.approx(BRIER)
    assert estimate(y, OLD, NEW, "brier", classes=["légit", "fraud"]) == pytest.approx(BRIER)
    assert estimate(y, OLD, NEW, "brier", classes=["fraud", "légit"], positive="fraud") is None
    assert estimate(y, OLD, NEW, "brier", positive="légit") is None


def test_predicted_labels_ignore_case(estimate):
    columns = [messy(each, LEGIT, FRAUD) for each in (Y, OLD > 0.5, NEW > 0.5)]
    assert estimate(*columns, "zero_one") == pytest.approx(MISTAKES)


def test_a_third_predicted_label_needs_the_classes(estimate):
    old, new = 1 * (OLD > 0.5), 1 * (NEW > 0.5)
    old[0], new[0] = 2, 2
    expected = np.mean(new != Y) - np.mean(old != Y)
    assert estimate(Y, old, new, "zero_one") is None
    assert estimate(Y, old, new, "zero_one", classes=[0, 1, 2]) == pytest.approx(expected)


def test_a_tie_is_half_a_win_under_the_brier_loss_only(estimate):
    y = np.where(np.arange(len(Y)) % 7 == 5, 0.5, Y)
    assert estimate(y, OLD, NEW, "brier") == pytest.approx(np.mean((NEW - y) ** 2 - (OLD - y) ** 2))
    assert estimate(y, OLD, NEW, "zero_one") is None
    assert estimate(np.maximum(Y, 0.5), OLD, NEW, "zero_one") is None


def test_rounding_past_the_end_of_a_range(estimate):
    old, new = OLD.copy(), NEW.copy()
    old[np.argmax(Y)], new[np.argmin(Y)] = 1 + 2e-16, -1e-17
    expected = np.mean((new - Y) ** 2 - (old - Y) ** 2)
    assert estimate(Y, old, new, "brier") == pytest.approx(expected)
    assert estimate(Y, np.where(old > 1, 1 + 1e-9, old), new, "brier") is None


def test_groups_and_slices_are_the_same_everywhere(command):
    groups = messy(np.arange(900) // 300, ("a", " a"), ("A", "A "), ("7", "7.0"))
    frame = pd.DataFrame({"y": Y, "old": OLD, "new": NEW, "g": groups, "flag": Y == 1})
    found = [
        gate(data.y, data.old, {"new": data.new}, groups=data.g, slices={"flag": data.flag})
        for gate, data in [
            (lambda *columns, **options: rc.gate(*columns, "brier", **options), frame),
            (
                lambda *columns, **options: rc.gate(*columns, "brier", **options),
                dd.from_pandas(frame, 4),
            ),
            (rc.Watch("brier").update, frame),
        ]
    ]
    flags = "--target y --incumbent old --candidate new --loss brier --group g --slice flag"
    for record in [command(frame.to_dict("list"), flags), *(each.to_dict() for each in found)]:
        assert record["units"] == 3
        assert sorted(each["value"] for each in record["slices"]) == ["false", "true"]


def three_classes(n=600):
    """Labels, and frames of a poor and a good model whose columns differ in order and case."""
    y = RNG.integers(3, size=n)
    poor, good = (s * np.eye(3)[y] + (1 - s) * RNG.dirichlet(np.ones(3), n) for s in (0.2, 0.5))
    change = np.mean(np.sum((good - np.eye(3)[y]) ** 2 - (poor - np.eye(3)[y]) ** 2, axis=1))
    old = pd.DataFrame(poor, columns=["old_cat", "old_dog", "old_fox"]).iloc[:, [1, 0, 2]]
    new = pd.DataFrame(good, columns=["new_Cat", "new_Dog", "new_Fox"]).iloc[:, ::-1]
    return np.array(["cat", "dog", "fox"])[y], old, new, change


@pytest.mark.parametrize("classes", [None, ["cat", "dog", "fox"], ["fox", "cat", "dog"]])
def test_the_names_of_columns_win(classes, command):
    y, old, new, change = three_classes()
    flags = "--target y --incumbent old_* --candidate new_* --loss brier"
    flags += f" --classes {','.join(classes)}" if classes else ""
    columns = {"y": y, **old.to_dict("list"), **new.to_dict("list")}
    assert command(columns, flags)["estimate"] == pytest.approx(change)
    for convert in (
        pd.DataFrame,
        lambda f: pl.DataFrame(f.to_dict("list")),
        lambda f: dd.from_pandas(f, 2),
    ):
        found = rc.gate(y, convert(old), {"new": convert(new)}, "brier", classes=classes)
        assert found.estimate == pytest.approx(change)
    assert rc.Watch("brier", classes=classes).update(
        y, old, {"new": new}
    ).estimate == pytest.approx(change)


def test_unnamed_columns_follow_the_classes_beside_named_ones():
    y, old, new, change = three_classes()
    plain = old.sort_index(axis=1).to_numpy()
    found = rc.gate(y, plain, {"new": new}, "brier", classes=["cat", "dog", "fox"])
    assert found.estimate == pytest.approx(change)
    with pytest.raises(rc.InputError):
        rc.gate(y, plain, {"new": new}, "brier")
    with pytest.raises(rc.InputError):
        rc.gate(np.where(y == "fox", "wolf", y), old, {"new": new}, "brier")


def test_two_columns_and_a_positive_class():
    y = np.where(Y, "fraud", "legit")
    old, new = (pd.DataFrame({"fraud": p, "legit": 1 - p}) for p in (OLD, NEW))
    expected = rc.gate(Y, OLD, NEW, "recall").estimate
    assert rc.gate(y, old, {"new": new}, "recall", positive="fraud").estimate == expected
    with pytest.raises(rc.InputError):
        rc.gate(y, old, {"new": new}, "recall")
    with pytest.raises(rc.InputError):
        rc.gate(y, old.to_numpy(), new.to_numpy(), "recall", positive="fraud")
    assert rc.gate(y, old, {"new": new}, "auc").estimate == pytest.approx(
        rc.gate(Y, OLD, NEW, "auc").estimate
    )
    options = {"classes": ["fraud", "legit"], "positive": "fraud"}
    assert rc.gate(y, old.to_numpy(), new.to_numpy(), "recall", **options).estimate == expected


def test_predicted_labels_with_zero_as_the_positive_class():
    old, new = 1 * (OLD > 0.5), 1 * (NEW > 0.5)
    found = rc.gate(1 - Y, 1 - old, 1 - new, "recall", positive=0)
    assert found.estimate == rc.gate(Y, old, new, "recall").estimate


@pytest.mark.parametrize("options", [{}, {"blend": True}], ids=["plain", "blend"])
def test_a_release_matches_frames_to_its_classes(options, tmp_path):
    y, old, new, _ = three_classes()
    decision = rc.gate(y, old, {"new": new}, "brier", **options)
    rc.save_release(decision, tmp_path / "release.json")
    served = decision.apply(old, {"new": new})
    assert np.mean(np.array(["dog", "cat", "fox"])[served.argmax(axis=1)] == y) > 0.8
    reverse = pl.DataFrame(new.iloc[:, ::-1].to_dict("list"))
    for release in (decision, rc.load_release(tmp_path / "release.json")):
        assert release.apply(old, {"new": reverse}) == pytest.approx(served)
        assert release.apply(old.iloc[:, ::-1], {"new": new}) == pytest.approx(served[:, ::-1])
        two = [frame.iloc[:, :2].div(frame.iloc[:, :2].sum(axis=1), axis=0) for frame in (old, new)]
        for ours, theirs in [two, [frame.to_numpy() for frame in two]]:
            with pytest.raises(rc.InputError):
                release.apply(ours, {"new": theirs})
    lazily = decision.apply(dd.from_pandas(old, 2), {"new": dd.from_pandas(new, 2)})
    assert lazily.compute().to_numpy() == pytest.approx(served)


def test_the_command_applies_a_release_by_class(command):
    y, old, new, _ = three_classes()
    columns = {"y": y, **old.to_dict("list"), **new.to_dict("list")}
    command(columns, "--target y --incumbent old_* --candidate new_* --loss brier --out r.json")
    assert run(["apply", "r.json", "holdout.parquet", "--out", "out.parquet"]) == 0
    served = pl.read_parquet("out.parquet")
    assert served["prediction_fox"].to_numpy() == pytest.approx(new["new_Fox"].to_numpy())
    pl.DataFrame({f"{m}_{c}": [0.5] for m in ("old", "new") for c in ("cat", "dog")}).write_csv(
        "two.csv"
    )
    assert run(["apply", "r.json", "two.csv", "--out", "other.csv"]) == 2


def test_remedies_do_not_change_the_question():
    with pytest.raises(rc.InputError) as missing:
        rc.gate([1, None, 0], [0.5] * 3, [0.4] * 3, "brier")
    with pytest.raises(rc.InputError) as failure:
        rc.gate(None, [0.5, -1, 0.5], [0.4] * 3, "score", support=(0, 1))
    assert missing.value.where == failure.value.where == "row 1"
    assert "fill it in" in missing.value.remedies[0]
    assert "failure" in failure.value.remedies[0]


def test_numerals_that_a_model_sorted_as_text(command):
    y, order = RNG.integers(12, size=300), sorted(range(12), key=str)
    old, new = (s * np.eye(12)[y] + (1 - s) * RNG.dirichlet(np.ones(12), 300) for s in (0.1, 0.3))
    columns = {"y": y.astype(str), "old": old[:, order], "new": new[:, order]}
    flags = "--target y --incumbent old --candidate new --loss"
    assert "nothing says" in command(columns, f"{flags} brier")
    for metric in ("brier", "accuracy"):
        assert "no-skill" in command(columns | {"y": y}, f"{flags} {metric}")
    found = command(columns, f"{flags} brier --classes {','.join(map(str, order))}")
    assert found["estimate"] == pytest.approx(rc.gate(y, old, new, "brier").estimate)


@pytest.mark.parametrize("names", [(True, False), ("Yes", "No"), ("p1", "p0")])
def test_two_columns_whose_names_speak_for_themselves(names):
    old, new = (pd.DataFrame(np.c_[p, 1 - p], columns=names) for p in (OLD, NEW))
    for y in (Y, np.where(Y, "yes", "no")):
        found = rc.gate(y, old, {"new": new.iloc[:, ::-1]}, "brier")
        assert found.estimate == pytest.approx(BRIER)


@pytest.mark.parametrize("classes", [{"ham", "spam"}, "hs"])
def test_classes_must_have_an_order(classes):
    with pytest.raises(rc.InputError, match="order of the predictions"):
        rc.gate(np.array(sorted(classes))[Y], OLD, NEW, "brier", classes=classes)
