"""The named checks: signs that the data does not mean what a gate would take it to mean.

A check can only stop a gate, so it costs no alpha. `accept` names the checks that the user has
looked into, and the verdict records them. See docs/checks.md.
"""

import math
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from riskcert.core.arguments import as_texts
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Floats
from riskcert.data import check_sums as terms
from riskcert.data.check_sums import CORRECT, PREDICTED, TRUE, CheckSums
from riskcert.data.columns import Columns
from riskcert.data.labels import class_key, few
from riskcert.data.rows import RowReader
from riskcert.data.scales import misplaced_threshold, other_units
from riskcert.data.table import Table

CHECKS = ("no-skill", "hard-labels", "scale", "same-model", "dependence")

CLEARLY = 3.09
"""Standard errors that chance exceeds once in a thousand times."""

_SOMEWHAT = 1.645

_RESTATE = "If the classes are in another order, state it with `positive` or `classes`."
_BY_OUTCOME = "If the labels of one outcome arrive sooner, use only rows old enough to have either."


def accepted(names: str | Iterable[str] | None) -> tuple[str, ...]:
    """The checks that `accept` names, in a fixed order."""
    given = set(as_texts(names))
    if unknown := sorted(map(str, given - set(CHECKS))):
        raise InputError(f"`accept` takes the names of checks, {few(CHECKS)}, not {few(unknown)}.")
    return tuple(name for name in CHECKS if name in given)


def stopped(check: str, problem: str, *remedies: str) -> InputError:
    """The error of a check. Its last remedy is to accept it."""
    vouch = f"If you have made sure that the data is as you mean it, add {check} to `accept`."
    return AssumptionError(f"The check {check!r} failed. {problem}", *remedies, vouch, check=check)


def check_same_model(table: Table, columns: Columns, thresholds: Sequence[float] = ()) -> None:
    """Stop if one column is named for two models at one threshold."""
    origin = getattr(table, "origin", lambda column: column)
    roles = ["the incumbent", *(f"the candidate {name!r}" for name in columns.candidates)]
    first: dict[object, str] = {}
    for index, (role, column) in enumerate(zip(roles, columns.models, strict=True)):
        other = first.setdefault((origin(column), thresholds[index] if thresholds else None), role)
        if other != role:
            error = stopped(
                "same-model",
                f"The same column is given for {other} and for {role}.",
                "Name each model's own predictions.",
            )
            raise error.replace(discreet=str(error))


def check_copies(table: Table) -> None:
    """Stop if two files hold the same rows."""
    if files := getattr(table, "copied_files", lambda: None)():
        error = stopped(
            "dependence",
            f"{files[0]} and {files[1]} hold the same rows, so each row would count twice.",
            "Leave out the copy.",
        )
        raise error.replace(discreet=str(error))


def check_predictions(
    sums: CheckSums, reader: RowReader, accept: Collection[str], clearly: float = CLEARLY
) -> None:
    """The checks of the predictions, which stop at that many standard errors."""
    numeric = reader.needs.target == "number"
    find = other_units if numeric else misplaced_threshold
    if "scale" not in accept and (sign := find(sums, reader, clearly)):
        raise stopped("scale", *sign)
    if "no-skill" not in accept:
        _check_queries(sums, reader.columns, clearly)
    if numeric:
        return
    if "hard-labels" not in accept:
        _check_hard_labels(sums, reader.columns, clearly)
    if "no-skill" not in accept and sums.moments[0, terms.WEIGHT] > 0:
        _check_skill(sums, reader, clearly)


def _check_hard_labels(sums: CheckSums, columns: Columns, clearly: float) -> None:
    """Stop if one model gives only 0 and 1 and another does not, where the metric wants more."""
    # A forest can be certain of most rows, so a few rows say nothing.
    if sums.soft is None or sums.ones is None or sums.rows < 5 * clearly**2:
        return
    softest = int(sums.soft.argmax())
    for name, soft, ones in zip(columns.models, sums.soft, sums.ones, strict=True):
        # Rare events with rounded probabilities can be all zeros, beside a model with few others.
        if not soft and sums.soft[softest] >= max(clearly**2, 0 if ones else sums.rows / 2):
            raise stopped(
                "hard-labels",
                f"{name} holds only 0 and 1, while {columns.models[softest]} holds scores. "
                "This metric would reward the form of the predictions, and not the better model.",
                "Give every model's probabilities: use predict_proba, not predict.",
                "Compare the models' decisions, with a metric such as accuracy.",
            )


def _check_queries(sums: CheckSums, columns: Columns, clearly: float) -> None:
    forward, backward = (sums.tally.get(way, 0) for way in (terms.FORWARD, terms.BACKWARD))
    if backward - forward > clearly * math.sqrt(backward + forward):
        raise stopped(
            "no-skill",
            f"{columns.incumbent} is lower for the more relevant results in {backward:,} queries, "
            f"and higher in {forward:,}.",
            "A higher score must mean a better place, so negate ranks and distances.",
            "A higher target must mean a more relevant result.",
        )


def _check_skill(sums: CheckSums, reader: RowReader, clearly: float) -> None:
    """Stop if the incumbent does so badly that its predictions were probably misread."""
    name, classes = reader.columns.incumbent, reader.reading.classes
    read_as = f", with the classes read as {few(classes)}" if classes else ""
    if reader.reading.predicts_labels:
        _check_vocabulary(sums, reader, clearly)
    confused = _confused_class(sums, clearly)
    calibrated = reader.needs.on_probabilities and sums.soft is not None
    if calibrated and (evidence := _worse_than_base_rate(sums, confused, clearly)):
        raise stopped(
            "no-skill",
            f"{name} {evidence}{read_as}.",
            _RESTATE,
            "If it is the score of the predicted label, give the probability of one fixed class.",
            "If the scores are not probabilities, as after training with class weights, compare "
            "their ranking with the metric auc.",
            _BY_OUTCOME,
        )
    if sums.class_weights is not None and reader.needs.probabilities:
        gain = sums.term(terms.INCUMBENT) - sums.term(terms.REORDERED)
        if _z_score(sums, gain) > clearly:
            order = "reversed" if list(classes or ()) == sorted(classes or ()) else "sorted as text"
            raise stopped(
                "no-skill",
                f"{name} does clearly better with its classes {order} than{read_as[1:]}.",
                _RESTATE,
            )
    if not reader.needs.on_decisions:
        return
    if confused is not None:
        evidence = f"predicts {confused!r} less often where that is the true class than elsewhere"
    else:
        evidence = _ranks_backwards(sums, clearly)
    if evidence:
        raise stopped("no-skill", f"{name} {evidence}{read_as}.", _RESTATE, _BY_OUTCOME)


def check_outcomes(sums: CheckSums, reader: RowReader, clearly: float) -> None:
    """Stop a watch that has seen one class only, although the incumbent often predicts another."""
    if sums.histogram is not None:
        scores, *weights = sums.histogram
        present = [index for index in (0, 1) if weights[index].any()]
        if len(present) != 1:
            return
        cut = 0.5 if reader.needs.probabilities else 0.0
        wrong = weights[present[0]] @ ((scores > cut) != present[0]) / weights[present[0]].sum()
    elif len(seen := [label for kind, label in sums.tally if kind == TRUE]) == 1:
        wrong = 1 - sums.tally.get((CORRECT, seen[0]), 0) / sums.tally[TRUE, seen[0]]
    else:
        return
    if wrong > 0.05 + clearly * math.sqrt(0.05 / sums.units(sums.term(terms.WEIGHT))):
        raise stopped(
            "no-skill",
            f"Every label so far is of one class, but {reader.columns.incumbent} predicts another "
            f"for {wrong:.0%} of the rows.",
            _BY_OUTCOME,
        )


def _worse_than_base_rate(sums: CheckSums, confused: str | None, clearly: float) -> str | None:
    """The Brier loss of the base rate is a contrast of terms, so it has a standard error too."""
    term, rate = sums.term, sums.mean(terms.LABEL)
    base = term(terms.LABEL_SQUARED) - 2 * rate * term(terms.LABEL) + rate**2 * term(terms.WEIGHT)
    if sums.class_weights is not None:
        shares = sums.class_weights / sums.class_weights.sum()
        base = (1 - shares @ shares) / 2 * term(terms.WEIGHT)
    incumbent = term(terms.INCUMBENT)
    if _z_score(sums, incumbent - base) <= clearly:
        return None
    candidates = map(term, range(terms.INCUMBENT + 1, len(base)))
    if confused is not None or _z_score(sums, incumbent - term(terms.REORDERED)) > clearly:
        reason = "it does better with its classes in another order"
    elif not any(_z_score(sums, base - candidate) > _SOMEWHAT for candidate in candidates):
        reason = "no candidate clearly beats that either"
    else:
        return None
    scale = (1 if sums.class_weights is None else 2) / sums.moments[0, terms.WEIGHT]
    ours, theirs = (scale * sums.moments[0] @ contrast for contrast in (incumbent, base))
    return (
        f"has a Brier loss of {ours:.3g}, clearly worse than the {theirs:.3g} of always predicting "
        f"the base rate, and {reason}"
    )


def _z_score(sums: CheckSums, contrast: Floats) -> float:
    """A mean over its standard error, which allows for one rare event that the sample lacks."""
    totals, products = sums.moments[0], sums.moments[1:]
    total, weight, loss = totals @ contrast, totals[terms.WEIGHT], totals[terms.INCUMBENT]
    centred = contrast - total / weight * sums.term(terms.WEIGHT)
    unit = products[terms.WEIGHT, terms.WEIGHT] / weight
    rare = unit * min(unit, 4 * products[terms.INCUMBENT, terms.INCUMBENT] / loss) if loss else 0
    variance = centred @ products @ centred + rare
    return float(total / math.sqrt(variance)) if variance > 0 else 0.0


def _ranks_backwards(sums: CheckSums, clearly: float) -> str | None:
    if sums.histogram is None:
        return None
    _, negatives, positives = sums.histogram
    label = sums.term(terms.LABEL)
    counts = sums.units(label), sums.units(sums.term(terms.WEIGHT) - label)
    if not (min(counts) > 0 and (pairs := positives.sum() * negatives.sum()) > 0):
        return None
    auc = positives @ (np.cumsum(negatives) - negatives / 2) / pairs
    shares = (negatives + positives) / (negatives.sum() + positives.sum())
    error = math.sqrt(max(1 - np.sum(shares**3), 0.25) * (1 / counts[0] + 1 / counts[1]) / 12)
    return f"has an AUC of {auc:.3f}, clearly below 0.5" if auc < 0.5 - clearly * error else None


def _confused_class(sums: CheckSums, clearly: float) -> str | None:
    """A class whose own AUC is clearly below a half, judged by the predicted labels.

    It is the largest part of a likelihood-ratio test of the classes that are right less often than
    by chance, against a bound on the tail of chi-squared.
    """
    tally, deviances = sums.tally, {}
    labels = [label for kind, label in tally if kind == TRUE]
    for label in labels:
        chance = tally[TRUE, label] * tally.get((PREDICTED(0), label), 0) / sums.rows
        if (correct := tally.get((CORRECT, label), 0)) < chance:
            deviances[label] = chance - correct + correct * math.log(max(correct, 1) / chance)
    deviance = 2 * sum(deviances.values()) * sums.units(sums.term(terms.WEIGHT)) / sums.rows
    if deviance > (math.sqrt(len(labels)) + clearly) ** 2:
        return max(deviances, key=deviances.__getitem__)
    return None


def _check_vocabulary(sums: CheckSums, reader: RowReader, clearly: float) -> None:
    tally, target = sums.tally, reader.columns.target
    known = {label for kind, label in tally if kind == TRUE}
    known |= set(map(class_key, reader.reading.stated or ()))
    # Among few classes, five misspelt rows can be enough for a release.
    many = min(clearly**2, 4 if len(known) <= 10 and clearly <= CLEARLY else 10)
    frequent = [key for key, count in tally.items() if count >= many]
    for index, model in enumerate(reader.columns.models):
        kind = PREDICTED(index)
        foreign = [label for whose, label in frequent if whose == kind and label not in known]
        unused = [
            label for whose, label in frequent if whose == TRUE and (kind, label) not in tally
        ]
        if foreign and unused:
            raise stopped(
                "no-skill",
                f"{model} often predicts {foreign[0]!r}, which {target} never holds, and never "
                f"predicts {unused[0]!r}.",
                "Spell the labels alike.",
                "If they are different classes, list them all in `classes`.",
            )
