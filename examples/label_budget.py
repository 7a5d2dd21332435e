"""From 200,000 unlabelled predictions to a verdict, paying for as few labels as possible.

Run `python examples/label_budget.py`. The population is simulated, so `label` can stand for the
people who would label rows, and count what they are asked for.
"""

import numpy as np
from scipy.special import expit

import riskcert as rc

POOL, PILOT = 200_000, 20_000


def predictions(size, rng):
    """Outcomes, and two models' probabilities. The new one repairs a tenth of the rows."""
    signal = rng.normal(-1, 1.5, size)
    flaw = rng.normal(0, 0.8, size) * (rng.random(size) < 0.1)
    new = signal + rng.normal(0, 0.3, size)
    return (rng.random(size) < expit(signal)).astype(int), expit(new + flaw), expit(new)


def main():
    rng = np.random.default_rng(0)

    # Rows that were labelled earlier, for other reasons, tell how many labels to ask for.
    plan = rc.plan(*predictions(PILOT, rng), metric="brier", pool=POOL)
    print(f"Labels needed: {plan.rows:,} at random, or {plan.labels['select']:,} by selection.\n")

    outcomes, old, new = predictions(POOL, rng)
    labels = {}

    def label(rows):
        labels.update(zip(rows.tolist(), outcomes[rows].tolist(), strict=True))

    # Leave out `rng` in real use: the seed is then fresh, and is recorded.
    selection = rc.select(old, {"new": new}, metric="brier", budget=plan.labels["select"], rng=0)
    while True:
        print(selection, end="\n\n")
        label(selection.new_rows)
        decision = selection.gate(labels)
        if not decision.labelling.undecided:
            break
        selection = selection.next_round()

    print(decision)
    change = np.mean((new - outcomes) ** 2 - (old - outcomes) ** 2)
    print(f"\nThat took {len(labels):,} labels. All {POOL:,} would show a change of {change:.5f}.")


if __name__ == "__main__":
    main()
