"""Which named check stops a call."""

import riskcert as rc


def fired(call, *arguments, **options):
    """The name of the check that stops the call, if any does."""
    try:
        call(*arguments, **options)
    except rc.InputError as error:
        if error.check is None:
            raise
        return error.check
    return None
