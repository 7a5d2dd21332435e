"""The division of alpha among updates and the statements about each. See docs/proofs/gate.md.

Every level here is fixed before any row is seen.
"""

from dataclasses import dataclass

from riskcert.core.updates import Choice, Lattice

CLOSED_GUARD_SHARE = 0.04
"""For the closed form of a guard, which helps where rows tie at the limit."""
SIGN_SHARE = 0.88
"""For the one test of the sign along a blend's ray. The rest bounds the size of each change."""
SIGN_SHARE_WITH_REQUIREMENTS = 0.5
"""Requirements are tested at the level of the size, so they leave the sign less."""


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
        share = SIGN_SHARE_WITH_REQUIREMENTS if self.has_requirements else SIGN_SHARE
        return share * self.lattice.nested

    def _form(self, choice: Choice) -> float:
        if not self.two_guards:
            return self.alpha
        return self.alpha * (CLOSED_GUARD_SHARE if choice.closed else 1 - CLOSED_GUARD_SHARE)
