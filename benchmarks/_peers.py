"""Other ways to decide whether per-row changes in loss, all within ±1, have a negative mean."""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
from scipy import stats

ALPHA = 0.05
Test = Callable[[np.ndarray], bool]


def t_test(changes: np.ndarray) -> bool:
    if np.ptp(changes) == 0:
        return bool(changes[0] < 0)
    return bool(stats.ttest_1samp(changes, 0.0, alternative="less").pvalue <= ALPHA)


def bootstrap(changes: np.ndarray, resamples: int = 999) -> bool:
    interval = stats.bootstrap(
        (changes,),
        np.mean,
        n_resamples=resamples,
        batch=max(1, 2**22 // changes.size),
        confidence_level=1 - ALPHA,
        alternative="less",
        method="percentile",
        rng=0,
    ).confidence_interval
    return bool(interval.high <= 0)


def mapie_bernstein(changes: np.ndarray) -> bool:
    from mapie.risk_control.methods import get_r_hat_plus

    risks = (changes[:, None] + 1) / 2
    return bool(get_r_hat_plus(risks, np.zeros(1), "rcps", "bernstein", ALPHA, 0.25)[1][0] <= 0.5)


def mapie_learn_then_test(changes: np.ndarray) -> bool:
    from mapie.risk_control.methods import compute_hoeffding_bentkus_p_value

    risk = np.array([(changes.mean() + 1) / 2])
    return bool(compute_hoeffding_bentkus_p_value(risk, changes.size, 0.5)[0, 0] <= ALPHA)


PEERS: dict[str, Test] = {"t-test": t_test, "bootstrap": bootstrap}
if find_spec("mapie"):
    PEERS |= {"MAPIE Bernstein": mapie_bernstein, "MAPIE Learn-then-Test": mapie_learn_then_test}
