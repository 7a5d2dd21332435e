"""Forks a ledger writer for each line of input, so that a test need not wait for imports.

A line holds the ledger's path, a label, a number of attempts and a file in which the writer notes
each result that it was shown. The reply is the writer's process id, once it is about to write.
"""

import os
import sys
from importlib import import_module

import numpy as np

import riskcert as rc


def write(path, label, attempts, shown):
    ledger, log = rc.Ledger(path), os.open(shown, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    old, new = np.random.default_rng(0).random((2, 50))
    os.write(1, f"{os.getpid()}\n".encode())
    for attempt in range(int(attempts)):
        name = f"{label}-{attempt}"
        decision = ledger.gate(None, old, {name: new}, "loss", support=(0, 1), ids=np.arange(50))
        os.write(log, f"{name} {decision.ledger.attempt.number}\n".encode())


if __name__ == "__main__":
    rc.gate(None, [0.0, 1.0], [1.0, 0.5], "loss", support=(0, 1))
    for module in ("ledger", "attempting"):
        import_module(f"riskcert.ledger.{module}")
    for line in sys.stdin:
        if line == "wait\n":
            os.write(1, f"{os.waitstatus_to_exitcode(os.wait()[1])}\n".encode())
        elif not os.fork():
            write(*line.split())
            os._exit(0)
