"""Watches whose saved states are kept in `watch/stored`, on rows that need no random generator.

`stored/NAME-v1.json` was saved after `FIRST` rows by the release that wrote version 1, and
`stored/continued-v1.json` holds what that release then decided after all the rows.
"""

import numpy as np

FIRST, ALL = 240, 900
ROW = np.arange(ALL)
Y = (np.sin(ROW * 1.7) > 0).astype(int)
OLD, NEW, OTHER = (
    0.5 + skill * (2 * Y - 1) + 0.25 * np.cos(ROW * 0.9 + 20 * skill) for skill in (0.08, 0.14, 0.1)
)
WORDS, WEIGHTS = np.array(["ham", "spam"]), 1.0 + ROW % 3
THREE = np.array(["ant", "bee", "cat"])[ROW % 3]


def three(skill):
    chances = 1 + skill * np.eye(3)[ROW % 3] + 0.8 * np.cos(np.outer(ROW, [0.7, 1.1, 1.9]) + skill)
    return chances / chances.sum(axis=1, keepdims=True)


def case(options, y=Y, old=OLD, new=None, **columns):
    return options, y, old, new or {"new": NEW}, columns


VERSION_1 = {
    "relative": case({"loss": "brier", "relative_margin": 0.05}, new={"new": NEW, "other": OTHER}),
    "relative-score": case(
        {"loss": "score", "support": (0, 1), "relative_margin": -0.1}, None, OLD, {"new": OTHER}
    ),
    "slices": case({"loss": "brier", "margin": 0.01}, slices={"late": ROW > 500, "n": ROW % 2.0}),
    "slice-margin": case(
        {"loss": "brier", "slice_margin": -0.02, "max_weight": 3},
        slices=np.array(["a", "b"])[ROW // 7 % 2],
        sample_weight=WEIGHTS,
    ),
    "guarded-weights": case({"loss": "log", "guard": True}, sample_weight=WEIGHTS),
    "burning-in": case({"loss": "log", "guard": True, "burn_in": 300}),
    "blend": case({"loss": "log", "blend": True, "burn_in": 20}, new={"new": NEW, "other": OTHER}),
    "groups": case({"loss": "brier"}, groups=ROW // 4, ids=ROW),
    "sorted-text": case({"loss": "brier"}, WORDS[Y]),
    "predicted-text": case(
        {"loss": "zero_one"}, WORDS[Y], WORDS[1 * (OLD > 0.5)], {"new": WORDS[1 * (NEW > 0.5)]}
    ),
    "three-classes": case({"loss": "brier"}, THREE, three(1.0), {"new": three(2.0)}),
    "worse": case({"loss": "brier"}, old=NEW, new={"new": OLD}),
}
EVERY_PART = case(
    {
        "metric": "auc",
        "positive": "spam",
        "threshold": {"incumbent": 0.5, "new": 0.45},
        "require": ["f1 >= 0.6 for each half", "brier <= incumbent * 1.01"],
    },
    np.where(ROW == FIRST - 9, None, WORDS[Y]),
    slices={"half": ROW % 2},
    ids=ROW,
)
"""For the current version: each kind of stream, and rows that wait for a label."""


def feed(watch, case, start, stop):
    _, y, old, new, columns = case

    def cut(values):
        if isinstance(values, dict):
            return {name: cut(column) for name, column in values.items()}
        return None if values is None else values[start:stop]

    return watch.update(cut(y), cut(old), cut(new), **cut(columns))


def figures(decision):
    own = [decision.n, decision.estimate, decision.lower, decision.upper, decision.margin]
    slices = [x for each in decision.slices for x in (each.n, each.lower, each.upper)]
    return {"outcome": decision.outcome, "weights": decision.weights, "numbers": own + slices}
