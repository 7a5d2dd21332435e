"""An assertion for pytest, or any other test runner. See docs/ci.md."""

from typing import TypeVar

from riskcert.core.decision import Decision

D = TypeVar("D", bound=Decision)


def assert_released(decision: D, *, allow_apply: bool = False) -> D:
    """Fail, with the whole verdict as the message, unless the decision releases an update.

    Parameters
    ----------
    decision : Decision
        Of a gate, a ledger, a watch, a step or a merge.
    allow_apply : bool
        A passing test is usually read as "ship the candidate". So a blend or a guarded release,
        which certifies only what `decision.apply` serves, fails too unless this is set.

    Returns
    -------
    Decision
        The same decision.

    Examples
    --------
    >>> import riskcert as rc
    >>> decision = rc.gate([0, 1] * 50, [0.5] * 100, {"new": [0.1, 0.9] * 50}, "brier")
    >>> rc.testing.assert_released(decision).weights
    {'new': 1.0}
    """
    __tracebackhide__ = True
    if not isinstance(decision, Decision):
        raise TypeError(f"Expected a riskcert decision, not {type(decision).__name__}.")
    if not decision.released:
        raise AssertionError(str(decision))
    if getattr(decision, "requires_apply", False) and not allow_apply:
        raise AssertionError(
            "The release certifies what `apply` serves, not a candidate as it is. If that is how "
            f"you serve it, pass `allow_apply=True`.\n\n{decision}"
        )
    return decision
