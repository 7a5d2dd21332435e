"""The wording of decisions on steps, paths and checkpoints."""

import math
from collections.abc import Sequence

from riskcert.core.criterion import CriterionResult
from riskcert.core.decision import Decision
from riskcert.core.types import Interval
from riskcert.core.verdict import Listing, Verdict
from riskcert.report.advice import AVERAGE_BY_GROUP
from riskcert.report.phrases import bound_text, capitalized, confidence, movement, share_text

TRAINING_UNSEEN = "Training did not depend on these rows."

PAPER_ASSUMPTIONS = (
    "The rows are independent draws from the population on which the model will be used.",
    "The incumbent and the region were fixed without these rows.",
    "The declared limits, such as norm_bound, hold for every row of the population.",
)
MOMENTS_DECLARED = "The declared moment bounds are true."

AVERAGE_REMEDIES = (
    AVERAGE_BY_GROUP,
    "Set `average` to rows if each row matters equally, and declare `max_group_size`.",
)


def seed_assumption(seed: int, fresh: bool) -> str:
    """What a guarantee takes on trust when the rows were shuffled with this seed."""
    if fresh:
        return (
            f"This is the only run on these rows. They were shuffled with the fresh seed {seed}, "
            "which repeats this result; a rerun with another seed spends alpha again."
        )
    return (
        f"The given seed {seed} is the only one tried on these rows. Either it was drawn at "
        "random, or the order of the rows is unrelated to their values: a fixed seed does not "
        "protect sorted rows."
    )


def step_assumptions(
    *,
    grouped: bool,
    weighted: bool,
    max_group_size: int | None,
    norm_bound: float | None,
    target_range: Interval,
    positive: str | None,
) -> tuple[str, ...]:
    """What a step takes on trust. `norm_bound` is None unless the proof uses it."""
    how = "by their mean weight" if weighted else "equally"
    if max_group_size is not None:
        how = f"by their {'total weight' if weighted else 'size'}"
    units = f"groups, which weigh {how}," if grouped else "rows"
    said = [
        f"The {units} are independent draws from the population.",
        "The incumbent and the region were fixed without them.",
    ]
    if max_group_size is not None:
        said.append(f"No group has more than {max_group_size:,} rows.")
    if positive not in (None, "1"):
        said.append(f"A positive score predicts the class {positive!r}.")
    if norm_bound is not None:
        said.append(f"No row of the population is longer than {norm_bound:g}.")
    if target_range.finite:
        said.append(f"The target never leaves {target_range}.")
    if weighted:
        said.append("No weight exceeds `max_weight`.")
    return tuple(said)


def loss_title(name: str, weighted: bool = False) -> str:
    """The mean of a loss in prose."""
    titles = {"zero_one": "error rate", "absolute": "mean absolute error", "loss": "mean loss"}
    return "weighted " * weighted + titles.get(name, f"mean {name} loss")


def step_verdict(
    decision: Decision, *, length: float, steps: int, method: str, fallback_share: float | None
) -> Verdict:
    """The verdict on `steps` steps in the coefficients, which together have this `length`.

    After a retain, `length` is that of the step that came closest, or 0 if none was tried.
    """
    if not decision.released:
        headline = "RETAIN the incumbent: no step was proved"
    elif steps > 1:
        headline = f"RELEASE a path of {steps} steps, none of which raises the risk"
    else:
        headline = f"RELEASE a step of length {length:.3g}"
    if not length:
        return Verdict(headline, ["No step was found to test."], [], decision.assumptions)
    subject = "Its" if decision.released else "The closest step's"
    findings = [_values(decision.criteria), _bound(decision, subject, f"; method {method}")]
    if decision.released and fallback_share is not None:
        findings.append(
            "Only the guarded model is certified, so serve it through apply(X). Rows outside the "
            f"guard keep the incumbent's prediction: {share_text(fallback_share)} of the rows that "
            "certified it."
        )
    return Verdict(headline, list(filter(None, findings)), [], decision.assumptions)


def stop_verdict(
    decision: Decision, *, best: object, tests: Sequence[tuple[object, float, bool]], against: str
) -> Verdict:
    """`tests` holds each checkpoint's name, its estimated change in risk and whether it passed."""
    rival = "the one before" if against == "previous" else "the incumbent"
    findings = [_values(decision.criteria)]
    if decision.released:
        headline = f"RELEASE checkpoint {best!r}"
        passed = sum(proved for *_, proved in tests)
        findings += [
            _bound(decision, "Its"),
            f"{passed} of the {len(tests)} checkpoints tested were proved against {rival}.",
        ]
    else:
        headline = f"RETAIN the incumbent: no checkpoint of the {len(tests)} tested was proved"
        findings.append(_bound(decision, "The closest checkpoint's"))
    listing = Listing(
        f"Estimated change in risk against {rival} (negative is better)",
        ["checkpoint", "estimate", "result"],
        [[str(name), f"{mean:+.3g}", "proved" if ok else "not proved"] for name, mean, ok in tests],
    )
    return Verdict(headline, list(filter(None, findings)), [listing], decision.assumptions)


def untested_verdict(decision: Decision) -> Verdict:
    """The verdict of an estimator that had no rows left to certify with."""
    return Verdict(
        "RETAIN the incumbent: no rows were left to certify an update",
        ["Fitting took every row. Give more rows, with every class among them."],
        [],
        decision.assumptions,
    )


def weight_assumptions(class_weight: dict[object, float] | None, cap: float | None) -> list[str]:
    """The weights that an estimator certifies under. `cap` is None unless it chose one itself."""
    said = []
    if class_weight:
        listed = ", ".join(f"{label!r} by {weight:.3g}" for label, weight in class_weight.items())
        said.append(f"The risk that matters weights the classes: {listed}.")
    if cap is not None:
        said.append(
            f"A `sample_weight` above {cap:.3g} counts as {cap:.3g}. Declare "
            "`max_weight` if the population has larger weights."
        )
    return said


def replacement_assumption(fallback_share: float | None) -> str:
    """What is certified when an estimator's challenger takes the place of the last one."""
    said = (
        "Only this estimator's own predictions are certified. To keep within `max_models`, the "
        "challenger replaces the last one, and any guard falls back to the model before that."
    )
    if fallback_share is not None:
        said += f" That older model serves {share_text(fallback_share)} of the certifying rows."
    return said


def _values(criteria: Sequence[CriterionResult]) -> str:
    """The two models' values, such as "Log loss 0.52 → 0.48 (-0.04).", if they are known."""
    if not criteria or math.isnan((main := criteria[0]).incumbent):
        return ""
    return f"{capitalized(main.title)} {movement(main.incumbent, main.candidate)}, estimated."


def _bound(decision: Decision, subject: str, detail: str = "") -> str:
    return (
        f"{subject} change in risk is at most {bound_text(decision.upper, upward=True)} with "
        f"{confidence(decision.alpha)} ({decision.n:,} rows{detail}). A release "
        f"needs {0 - decision.margin:g} or less."
    )
