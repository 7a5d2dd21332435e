"""The wording of decisions on steps, paths and checkpoints."""


def seed_assumption(seed: int, fresh: bool) -> str:
    """What a guarantee takes on trust when the rows were shuffled with this seed."""
    if fresh:
        return (
            f"This is the only run on these rows. They were shuffled with the fresh seed {seed}, "
            "which repeats this result; a rerun with another seed spends alpha again."
        )
    return (
        f"The given seed {seed} is the only one tried on these rows. Either it was drawn at "
        "random, or the order of the rows is unrelated to their values: a fixed seed does not "
        "protect sorted rows."
    )
