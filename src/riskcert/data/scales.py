"""The signs of the check "scale". Each function gives a problem and its remedies, or nothing."""

import math

import numpy as np

from riskcert.data.check_sums import FAR, FRACTION, OUTSIDE, PREDICTED, CheckSums
from riskcert.data.rows import RowReader


def misplaced_threshold(sums: CheckSums, reader: RowReader, clearly: float) -> tuple[str, ...]:
    """Whether a threshold cannot be meant for the scale of a model's scores."""
    models, thresholds = reader.columns.models, reader.needs.thresholds

    def count(index: int, kind: str) -> int:
        return sums.tally.get((PREDICTED(index), kind), 0)

    often = max(clearly**2, sums.rows / 100)
    wide = {t: models[index] for index, t in enumerate(thresholds) if count(index, FAR) >= often}
    for index, threshold in enumerate(thresholds):
        if count(index, OUTSIDE) or count(index, FRACTION) < 5 * clearly**2:
            continue
        if not 0 < threshold < 1:
            return (
                f"{models[index]} lies between 0 and 1, so its threshold of {threshold:g} puts "
                "nearly every row in one class.",
                "Give a `threshold` between 0 and 1, such as 0.2 for 20%.",
            )
        if threshold in wide:
            return (
                f"{models[index]} lies between 0 and 1 and {wide[threshold]} does not, but both "
                f"have the threshold {threshold:g}.",
                "Give every model's probabilities, not percentages or logits.",
                "Give each model the `threshold` at which it is served.",
            )
    return ()


def other_units(sums: CheckSums, reader: RowReader, clearly: float) -> tuple[str, ...]:
    """Whether the incumbent follows the target, but in other units than it and a candidate."""
    columns = reader.columns
    if reader.needs.on_order:
        return ()
    with np.errstate(all="ignore"):
        products = sums.moments[1:] / sums.rows
        (_, mean, mean_old, _), (_, y_y, y_old, _) = products[:2]
        old_old, new_new = products.diagonal()[2:]
        spread, spread_old = y_y - mean**2, old_old - mean_old**2
        correlation = (y_old - mean * mean_old) / np.sqrt(spread * spread_old)
        ratio, to_target = np.sqrt(old_old / new_new), np.sqrt(old_old / y_y)
        follows = correlation > 0.5 and spread_old > 1e-9 * old_old and sums.rows >= 5 * clearly**2
        poor = y_y - 2 * y_old + old_old > spread
    if follows and poor and all(0 < r < 1 / 3 or 3 < r < math.inf for r in (ratio, to_target)):
        return (
            f"{columns.incumbent} rises with {columns.target}, yet predicts it worse than a "
            f"constant would, and is about {ratio:.2g} times the size of {columns.models[1]}.",
            "Give every model's predictions in the target's units: undo any logarithm or scaling.",
        )
    return ()
