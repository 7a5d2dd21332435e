"""The `riskcert` command."""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

RELEASE, RETAIN, FAILURE = 0, 1, 2


class Retained(Exception):
    """Raised by a command that ran to its end and keeps the incumbent."""


def main() -> NoReturn:
    code = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:
        os._exit(FAILURE)
    sys.exit(code)


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit code. Only a verdict can make that 1."""
    try:
        from riskcert.cli.app import app

        app(list(arguments), prog_name="riskcert")
    except Retained:
        return RETAIN
    except SystemExit as stop:
        return FAILURE if stop.code else RELEASE
    except KeyboardInterrupt:
        return FAILURE
    except BaseException as error:
        try:
            _explain(error)
        except Exception:
            return FAILURE
    return FAILURE


def _explain(error: BaseException) -> None:
    from riskcert.cli.console import in_flags, say
    from riskcert.core.errors import InputError

    if isinstance(error, InputError | OSError | ImportError | MemoryError):
        say(f"Error: {in_flags(str(error) or type(error).__name__)}", sys.stderr)
    else:
        import traceback

        trace = "".join(traceback.format_exception(error))
        say(f"{trace}Error: riskcert failed unexpectedly. Nothing is certified.", sys.stderr)
