"""In plain words: what was read from a harness's logs, and what population it stands for."""

from collections.abc import Iterator, Sequence

from riskcert.report.phrases import counted, some


def what_was_read(score: str, items: int, tasks: Sequence[str], macro: bool) -> str:
    read = f"The logs give {score} on {counted(items, 'item')} of "
    if len(tasks) == 1:
        return f"{read}the task {tasks[0]}."
    weights = "The tasks weigh equally." if macro else "Their items are pooled."
    return f"{read}{len(tasks)} tasks ({some(tasks)}). {weights}"


def population(tasks: int, macro: bool, shared: bool, reworded: bool) -> Iterator[str]:
    source = "the whole suite, with its mix of tasks" if tasks > 1 else "the task"
    yield (
        "The population is all the items that could have been written for "
        f"{'each task' if macro else source}, and these items are independent draws from it."
    )
    if shared:
        yield "Items that put the same question, or that the task clusters, count as one draw."
    if reworded:
        yield "Items with one id are the same item in every run, however they are put or graded."
    yield "No model was trained on these items."


def direction(score: str, higher_is_better: bool) -> str:
    return f"A {'higher' if higher_is_better else 'lower'} {score} is better."


def unknown_range(score: str, is_total: bool) -> tuple[str, ...]:
    """The problem and its remedies."""
    return (
        f"The logs give no range for {score}, and without one no sample can rule out rare large "
        "harm. A range must not be taken from these logs.",
        "Declare `max_change`, the most that an item's total can change, and `max_per`, its "
        "greatest length."
        if is_total
        else "Declare `support`, the range of an item's score. If a lower score is better and the "
        "logs do not say so, add `metric` loss.",
        "Use `trim=True`, which needs no range, but leaves the worst few items of the population "
        "out of the claim. A ranking cannot use it.",
    )
