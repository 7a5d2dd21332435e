from dataclasses import replace

import numpy as np

import riskcert as rc

X, Y = np.ones((200, 1)), np.arange(200) < 150


def test_a_printed_bound_is_never_stronger_than_the_proved_one():
    step = rc.safe_step(rc.LinearProblem(X, Y, [0.0], "log", norm_bound=1), rc.Ball(1.0), rng=0)
    assert "at most -0.0123 " in str(replace(step, upper=-0.01239))
    stop = rc.safe_stop(Y, np.full(200, 0.5), [np.full(200, 0.1)], "brier", accept="no-skill")
    assert "at most +0.0124 " in str(replace(stop, upper=0.01231))


def test_weighted_groups_are_not_said_to_weigh_equally():
    weighted = {"groups": np.arange(200) // 2, "sample_weight": 1.0 + Y, "max_weight": 2}
    problem = rc.LinearProblem(X, Y, [0.0], "log", norm_bound=1, **weighted)
    assert "by their mean weight" in str(rc.safe_step(problem, rc.Ball(1.0)))
