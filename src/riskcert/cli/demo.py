"""`riskcert demo`."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Context

from riskcert.cli import options as o
from riskcert.cli.console import Retained, say
from riskcert.core.atomic import atomic_write

_CANDIDATES = ("retrained", "forest", "broken")


def demo(
    context: Context,
    folder: Annotated[
        Path, o.output_option("--folder", metavar="DIR", help="Where to write (riskcert-demo).")
    ] = Path("riskcert-demo"),
) -> None:
    """Train models on scikit-learn's handwritten digits, and gate them."""
    folder.mkdir(parents=True, exist_ok=True)
    holdout, report, release = (
        folder / f"demo-{name}" for name in ("holdout.csv", "report.html", "release.json")
    )
    say("Is a handwritten digit 5 or more? Training an incumbent and three candidates.\n")
    _write_holdout(holdout)
    command = ["gate", str(holdout), "--target", "y", "--incumbent", "incumbent"]
    command += [word for name in _CANDIDATES for word in ("--candidate", name)]
    command += ["--loss", "log", "--blend", "--report", str(report), "--out", str(release)]
    say(f"$ riskcert {shlex.join(command)}\n")
    with suppress(Retained):
        context.find_root().command.main(command, "riskcert", standalone_mode=False)
    serve = ["apply", str(release), str(holdout), "--out", str(folder / "demo-served.csv")]
    say(f"\nOpen {report} in a browser. To serve the release:\n$ riskcert {shlex.join(serve)}")


def _write_holdout(path: Path) -> None:
    import polars as pl
    from sklearn.datasets import load_digits
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression

    pixels, digits = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(digits))
    X, y = pixels[order] / 16, (digits[order] >= 5).astype(int)
    held = X[400:]
    retrained = LogisticRegression().fit(X[:400], y[:400])
    predictions = {
        "incumbent": LogisticRegression().fit(X[:200], y[:200]).predict_proba(held),
        "retrained": retrained.predict_proba(held),
        "forest": RandomForestClassifier(random_state=0).fit(X[:200], y[:200]).predict_proba(held),
        "broken": retrained.predict_proba(np.roll(held, 1, axis=1)),  # Pixels off by one.
    }
    columns = {"y": y[400:]} | {name: both[:, 1] for name, both in predictions.items()}
    with atomic_write(path) as file:
        pl.DataFrame(columns).write_csv(file)
