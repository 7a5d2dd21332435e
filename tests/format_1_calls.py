"""The calls that wrote ledger/format-1-calls*.db under riskcert 0.1.0.

Never change them. Each has a holdout of its own, whose values are the same on any machine.
"""

import numpy as np
import pandas as pd

import riskcert as rc

N = 600


class Capped(rc.Loss):
    convex, lipschitz = False, 1.0

    def value(self, y, prediction):
        return np.minimum(np.abs(y - prediction), 1.0)

    def bounds(self, targets):
        return rc.Interval(0, 1)


class Distance(rc.Loss):
    convex, lipschitz = True, 1.0

    def value(self, y, prediction):
        return np.abs(y - prediction)


class Miss(rc.Loss):
    target, domain = "class", rc.Interval(0.0, 1.0)

    def value(self, y, prediction):
        return np.abs(y - prediction)

    def bounds(self, targets):
        return rc.Interval(0.0, 1.0)


def uniform(seed):
    return np.random.RandomState(seed).randint(0, 1024, N) / 1024


def models(seed, noise=(0.75, 0.125)):
    truth = uniform(seed)
    y = (uniform(seed + 1000) < truth).astype(int)
    old, new = (
        np.clip(truth + size * (uniform(seed + 2000 + k) - 0.5), 1 / 64, 63 / 64)
        for k, size in enumerate(noise)
    )
    return y, old, new


def binary(seed, loss="brier", **options):
    y, old, new = models(seed)
    return (y, old, {"new": new}, loss), options


def text_labels(seed, names, **options):
    y, old, new = models(seed)
    return (np.array(names)[y], old, {"new": new}, "log"), options


def predicted_labels(seed, names):
    y, old, new = models(seed)
    y, old, new = (np.array(names)[(each > 0.5).astype(int)] for each in (y, old, new))
    return (y, old, {"new": new}, "zero_one"), {}


def frames(seed):
    y, old, new = models(seed)
    old, new = (pd.DataFrame({"cat": 1 - p, "dog": p}) for p in (old, new))
    return (np.array(["cat", "dog"])[y], old, {"new": new}, "brier"), {}


def regression(seed, loss, **options):
    y = 4 * uniform(seed)
    old, new = y + 2 * (uniform(seed + 1000) - 0.5), y + (uniform(seed + 2000) - 0.5)
    return (y, old, {"new": new}, loss), options


def tied(seed, shifts, **options):
    """The update is constant in each segment, so many rows lie at the guard's limit."""
    shift = np.array(shifts)[np.arange(N) % len(shifts)]
    y = shift + (uniform(seed) - 0.5)
    return (y, np.zeros(N), {"new": shift}, "absolute"), options


def scores(gains, **options):
    """Of 300 failures, `gains` are mended, and 20 successes are lost."""
    old = 1.0 * (np.arange(N) >= 300)
    new = np.where(np.arange(N) < gains, 1.0, old) * (np.arange(N) < N - 20)
    return (None, old, {"new": new}, "score"), {"support": (0, 1), **options}


HALVES, PAIRS = np.arange(N) % 2, np.arange(N) // 2
CALLS = {
    "ids": binary(1),
    "name": binary(2, "log", ids=None),
    "groups": binary(3, ids=None, groups=PAIRS + 10**7),
    "ids and groups": binary(4, groups=PAIRS + 2 * 10**7),
    "weights": binary(5, sample_weight=1 + HALVES, max_weight=2),
    "blend": binary(6, "log", blend=True),
    "hinge": binary(7, "hinge", guard=True),
    "error rate": binary(8, "zero_one"),
    "yes and no": text_labels(9, ["no", "yes"]),
    "classes": text_labels(10, ["legit", "fraud"], classes=["legit", "fraud"]),
    "predicted text": predicted_labels(11, ["cat", "dog"]),
    "predicted numbers": predicted_labels(12, [3, 7]),
    "frames": frames(13),
    "relative margin": binary(14, relative_margin=0.01),
    "slice margin": binary(15, slices={"half": HALVES}, slice_margin=-0.05),
    "slices": binary(16, slices={"half": HALVES}, blend=True),
    "own loss": regression(17, Capped()),
    "own loss, guarded": regression(18, Distance(), blend=True),
    "own loss, ranged": regression(19, Distance(), max_change=2, target_range=(-1, 5)),
    "own loss of classes": binary(20, Miss()),
    "target range": regression(21, "squared", target_range=(-1, 5)),
    "most rows tie": tied(22, [0.5, 0.5, 0.5, 0.25], guard=True),
    "some rows tie": tied(23, [0.03125, -0.03125, 0.5], guard=True),
    "some rows tie, blend": tied(24, [0.25, -0.25, 0.5], blend=True),
    "sharper relative margin": scores(56, relative_margin=0.03),
    "sharper slice margin": scores(39, slices={"half": HALVES}, slice_margin=-0.2),
}
BLIND = ("ids", "groups", "yes and no", "predicted text", "own loss", "sharper slice margin")


def call(path, name, blind=False, **more):
    arguments, options = CALLS[name]
    ids = np.arange(N) + N * list(CALLS).index(name)
    options = {"ids": ids, "holdout": name} | options | more
    return rc.Ledger(f"{path}{'-blind' * blind}.db", blind=blind).gate(*arguments, **options)
