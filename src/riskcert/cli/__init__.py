"""The `riskcert` command."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from riskcert.cli.console import Retained, in_flags, say
from riskcert.cli.outputs import Outputs
from riskcert.core.errors import InputError

RELEASE, RETAIN, FAILURE = 0, 1, 2


class Terminated(BaseException):
    """Raised for a signal that would otherwise end the process without removing its drafts."""


def main() -> NoReturn:
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) == signal.SIG_DFL:  # nohup ignores SIGHUP.
            signal.signal(number, _terminate)
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    if not sys.stdout:
        print("Error: standard output is closed. Redirect it to a file instead.", file=sys.stderr)
        sys.exit(FAILURE)
    code = run(sys.argv[1:])
    gc.freeze()  # Otherwise the interpreter searches every object for garbage as it exits.
    try:
        sys.stdout.flush()
    except OSError:
        os._exit(FAILURE)
    sys.exit(code)


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit code. Only a verdict can make that 1."""
    outputs, failure = Outputs(arguments), None
    try:
        from riskcert.cli.app import app_for

        app_for(arguments)(list(arguments), prog_name="riskcert", obj=outputs)
    except Retained:
        return RETAIN
    except SystemExit as stop:
        if not stop.code:
            return RELEASE
    except KeyboardInterrupt:
        pass
    except BaseException as error:
        failure = error
    with suppress(Exception):
        if failure is not None:
            say(_explained(failure), sys.stderr)
        for warning in outputs.stale():
            say(warning, sys.stderr)
    return FAILURE


def _terminate(number: int, _: object) -> NoReturn:
    signal.signal(number, signal.SIG_IGN)  # A second signal must not cut the cleaning short.
    raise Terminated(f"riskcert was stopped by {signal.Signals(number).name}.")


def _explained(error: BaseException) -> str:
    if isinstance(error, InputError | OSError | ImportError | MemoryError | Terminated):
        said = [in_flags(str(error) or type(error).__name__), *getattr(error, "__notes__", ())]
        return f"Error: {' '.join(said)}"
    import traceback

    trace = "".join(traceback.format_exception(error))
    return f"{trace}Error: riskcert failed unexpectedly. Nothing is certified."
