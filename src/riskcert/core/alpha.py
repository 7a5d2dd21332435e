"""The division of alpha among updates and the statements about each.

A gate fixes every level before it sees a row. See docs/proofs/gate.md and docs/proofs/watch.md.
"""

from dataclasses import dataclass

from riskcert.core.updates import Choice, Lattice

CLOSED_GUARD_SHARE = 0.04
"""For the closed form of a guard, which helps where rows tie at the limit."""
SIGN_SHARE = 0.88
"""For the one test of the sign along a blend's ray. The rest bounds the size of each change."""
SIGN_SHARE_WITH_REQUIREMENTS = 0.5
"""Requirements are tested at the level of the size, so they leave the sign less."""
BASELINE_SHARE = 0.05
"""In a watch with a relative margin, for the incumbent's risk."""
SLICE_SHARE = 0.5
"""In a watch, for proving a slice worse; and for a slice margin."""
_HARMONIC = 7.49  # At least 1 + 1/2 + ... + 1/1000, for the most slices that there can be.


@dataclass(frozen=True)
class Levels:
    """`two_guards` says that each update may have either form of the guard."""

    alpha: float
    lattice: Lattice
    two_guards: bool = False
    has_requirements: bool = False

    def whole(self, choice: Choice) -> float:
        """The choice's level in a statement that has all of alpha to itself, as `lower` has."""
        return self._form(choice) * self.lattice.share(choice.update)

    def size(self, choice: Choice) -> float:
        """The level of each criterion's test and upper bound.

        A release needs every criterion, so they need not divide it. A blind ledger spends it
        again after a release.
        """
        return self.whole(choice) * (1 - self._sign_share)

    def deciding(self, choice: Choice) -> float:
        """The largest level of a test that can prove the main criterion."""
        if not self.lattice.nested:
            return self.size(choice)
        return self._form(choice) * self.lattice.ray_share(choice.update.ray) * self._sign_share

    def of_criterion(self, choice: Choice, index: int) -> float:
        """The level that decides the criterion at that place in the policy."""
        return self.size(choice) if index else self.deciding(choice)

    @property
    def _sign_share(self) -> float:
        return _share_for_sign(self.has_requirements) * self.lattice.nested

    def _form(self, choice: Choice) -> float:
        if not self.two_guards:
            return self.alpha
        return self.alpha * (CLOSED_GUARD_SHARE if choice.closed else 1 - CLOSED_GUARD_SHARE)


@dataclass(frozen=True, kw_only=True)
class WatchLevels:
    """The levels of a watch's statements, which the updates then divide by their shares.

    A saved watch was tested at these levels, so they may never rise without a new proof.
    `overall` counts the criteria that bind overall, `per_slice` the most that one slice is measured
    on, and `slices` the slices that were seen so far.
    """

    alpha: float
    nested: bool = False
    relative_margin: bool = False
    slice_margin: bool = False
    has_requirements: bool = False
    overall: int = 1
    per_slice: int = 1
    slices: int = 0

    @property
    def baseline(self) -> float:
        """For the incumbent's risk. The updates share this one statement."""
        return self.alpha * BASELINE_SHARE * self.relative_margin

    @property
    def sign(self) -> float:
        """For the test of the sign along a blend's ray."""
        return self._releasing * _share_for_sign(self.has_requirements) * self.nested

    @property
    def upper(self) -> float:
        """For each overall criterion. A release needs all of them, so they need not divide it."""
        return self._releasing - self.sign

    @property
    def lower(self) -> float:
        """For each overall criterion. Any of them, or any slice, can end in "worse"."""
        slices = self.alpha * SLICE_SHARE * bool(self.slices)
        return (self.alpha - self.baseline - slices) / max(self.overall, 1)

    @property
    def slice_test(self) -> float:
        """For proving that a slice meets a criterion."""
        return self.alpha * SLICE_SHARE if self.slice_margin else self.upper

    @property
    def slice_bound(self) -> float:
        """For bounds on the slices that hold together, however many more slices may appear."""
        return self.alpha * SLICE_SHARE / (_HARMONIC * max(self.slices, 1) * self.per_slice)

    @property
    def _releasing(self) -> float:
        return self.alpha - self.baseline - self.alpha * SLICE_SHARE * self.slice_margin


def _share_for_sign(has_requirements: bool) -> float:
    return SIGN_SHARE_WITH_REQUIREMENTS if has_requirements else SIGN_SHARE
