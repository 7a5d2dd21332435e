"""The errors that bad input raises. Their parts are fields, so no code has to edit a message."""

import copy
from collections.abc import Sequence
from typing import Any, Self


class InputError(ValueError):
    """The data or an argument cannot be used.

    Parameters
    ----------
    problem : str
        What is wrong, in whole sentences. An argument's name is written in backticks, so that
        the command line can show its flag.
    *remedies : str
        What the user can do about it, one whole sentence or more for each alternative.
    where : str, optional
        The place in the data that `problem` mentions, such as "line 17 of holdout.csv".
    check : str, optional
        The name of the check that stopped the gate, which `accept` takes.
    discreet : str, optional
        A wording that tells nothing about the rows, so that blind mode may show it.

    Examples
    --------
    >>> import riskcert as rc
    >>> error = rc.InputError("y is missing at row 3.", "Find its label.", where="row 3")
    >>> print(error)
    y is missing at row 3. Find its label.
    >>> error.where, error.remedies
    ('row 3', ('Find its label.',))
    """

    def __init__(
        self,
        problem: str,
        *remedies: str,
        where: str | None = None,
        check: str | None = None,
        discreet: str | None = None,
    ) -> None:
        super().__init__(problem)
        self.problem = problem
        self.remedies: Sequence[str] = tuple(filter(None, remedies))
        self.where, self.check, self.discreet = where, check, discreet

    def __str__(self) -> str:
        if len(self.remedies) < 2:
            return " ".join([self.problem, *self.remedies])
        return "\n  - ".join([f"{self.problem} To go on, do one of these:", *self.remedies])

    def replace(self, **fields: Any) -> Self:
        """A copy of the error with other values for some of its fields."""
        error = copy.copy(self)
        vars(error).update(fields)
        return error

    def without(self, *remedies: str) -> Self:
        """A copy of the error that omits these remedies, for a caller that cannot follow them."""
        return self.replace(remedies=tuple(r for r in self.remedies if r not in remedies))


class AssumptionError(InputError):
    """Something that the guarantee needs is undeclared, or the sample contradicts it.

    It has the parameters of `InputError`.

    Examples
    --------
    >>> import riskcert as rc
    >>> try:
    ...     rc.mean_bounds([0.5, 2.0], support=(0, 1))
    ... except rc.AssumptionError as error:
    ...     print("outside the declared support" in error.problem)
    True
    """
