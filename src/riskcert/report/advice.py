"""What a user can do after a retain, and the questions that stop a gate."""

from riskcert.core.criterion import CriterionResult
from riskcert.core.errors import InputError
from riskcert.report.phrases import movement

NO_DIFFERENCE = "Every candidate predicts just what the incumbent does on this holdout."
AVERAGE_BY_GROUP = (
    "Set `average` to groups if each group matters equally, however many rows it has."
)


def remedies(*, trim: bool, ties: bool, guard: bool) -> tuple[str, ...]:
    """The options that could have settled a retain with the rows at hand."""
    said = {
        "The allowance for rare large harm is what held this back: `trim=True` would have "
        "released, with the worst few rows of the population left out of the claim.": trim,
        "Many rows tie at the guard's limit, so `max_change` may need fewer rows.": ties,
        "`guard=True` or `blend=True` may need far fewer rows, if you can serve through `apply`.": (
            guard
        ),
    }
    found = [words for words, applies in said.items() if applies]
    caution = (
        "Choose an option before the next holdout, since a second try here spends alpha again."
    )
    return (" ".join([*found, caution]),) if found else ()


def which_average(result: CriterionResult) -> InputError:
    assert result.per_row
    return InputError(
        f"The groups differ in size, and the two averages of the {result.title} disagree. With "
        f"each group weighing the same it is {movement(result.incumbent, result.candidate)}, which "
        f"would be released. With all rows pooled it is {movement(*result.per_row)}, which misses "
        "the demand.",
        AVERAGE_BY_GROUP,
        "Set `average` to rows if each row matters equally, with `max_group_size` or `trim=True`.",
        check="average",
        discreet="With `groups`, say which `average` is meant: groups or rows.",
    )


def same_predictions(candidate: str) -> str:
    return f"The incumbent and {candidate} make the same predictions on every row of the holdout."


def vouched_for(check: str) -> str:
    return f"The check {check!r} was not run: you vouched for the data with `accept`."
