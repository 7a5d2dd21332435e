import numpy as np
import pytest

import riskcert as rc

REGIONS = [
    rc.Ball(1.5),
    rc.Hull([[3, 0, 0, 0], [0, 0, 0, -2], [0, 1, 0, 0]]),
    rc.Ball(3.0, feasible=lambda V: np.abs(V[:, 0] - 0.5) > 0.2),
    rc.Finite(np.outer([-1, 0.2, 0.5, 1, 9], [2, 0, 0, -0.8])),
]


@pytest.mark.parametrize("guard", [False, True])
@pytest.mark.parametrize("loss", ["log", "hinge", "zero_one", "squared"])
@pytest.mark.parametrize("region", REGIONS, ids=repr)
def test_a_path_descends_inside_the_region(stale, region, loss, guard):
    rows = stale(loss)
    path = rc.safe_path(rows.draw(8000), region, 0.02, max_steps=10, guard=guard)
    changes = [rows.change(path.apply(rows.X, stage)) for stage in range(len(path.thetas))]
    assert (2 if loss == "zero_one" else 3) <= len(path.thetas) <= 11
    assert np.array_equal(path.thetas[[0, -1]], [rows.theta, path.theta])
    assert region.contains(path.thetas - rows.theta).all()
    assert (np.diff(changes) < 0).all()
    assert changes[-1] <= path.upper < 0


@pytest.mark.parametrize("classes", [2, 3])
def test_a_path_takes_most_of_the_gain_and_stays_at_the_optimum(stale, classes):
    from scipy.optimize import minimize

    rows = stale("log", classes)
    best = minimize(lambda v: rows.change_at(v.reshape(rows.theta.shape)), 0 * rows.theta.ravel())
    path = rc.safe_path(rows.draw(3000), rc.Ball(5.0))
    assert rows.change_at(path.step) < 0.93 * best.fun
    assert np.allclose(path.steps.sum(axis=0), path.step)
    assert f"{len(path.steps)} steps" in str(path)
    assert len(path.plot().axes[1].lines[0].get_xdata()) == len(path.thetas)

    rows.theta = rows.theta + best.x.reshape(rows.theta.shape)
    assert np.array_equal(rc.safe_path(rows.draw(3000), rc.Ball(5.0)).thetas, [rows.theta])


def test_max_steps_is_kept_and_checked(stale):
    problem = stale("log").draw(2000)
    assert len(rc.safe_path(problem, rc.Ball(1.0), max_steps=1).thetas) == 2
    with pytest.raises(rc.InputError, match="max_steps"):
        rc.safe_path(problem, rc.Ball(1.0), max_steps=0)


def test_a_stop_within_rounding_is_not_proved():
    problem = rc.LinearProblem(np.ones((2000, 1)), np.arange(2000) < 1600, [0], "log", norm_bound=1)
    path = rc.safe_path(problem, rc.Finite([[1.0], [3e-16], [1e-15]]))
    assert path.thetas.tolist() == [[0], [1]]
