import numpy as np
import pytest

import riskcert as rc
from riskcert.testing import assert_released

Y = np.arange(400) % 2
OLD, BETTER = np.full(400, 0.5), 0.2 + 0.6 * Y


def test_a_release_passes_and_is_returned():
    decision = rc.gate(Y, OLD, BETTER, "brier")
    assert assert_released(decision) is decision


def test_a_retain_fails_with_the_verdict():
    with pytest.raises(AssertionError, match=r"(?s)^RETAIN.*Proved worse"):
        assert_released(rc.gate(Y, OLD, 1 - BETTER, "brier"))


def test_a_release_that_needs_apply_passes_only_on_request():
    decision = rc.gate(Y, OLD, BETTER, "brier", blend=True)
    with pytest.raises(AssertionError, match="allow_apply=True"):
        assert_released(decision)
    assert assert_released(decision, allow_apply=True) is decision


def test_only_a_decision_is_accepted():
    with pytest.raises(TypeError, match="not bool"):
        assert_released(True)
