"""A decision as one self-contained page."""

import base64
import io
import os
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files
from typing import TYPE_CHECKING, Protocol

import riskcert
from riskcert.core.atomic import atomic_write
from riskcert.core.text import printable
from riskcert.core.verdict import Verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Reportable(Protocol):
    def verdict(self) -> Verdict: ...

    def plot(self) -> "Figure": ...


def save_report(decision: Reportable, path: str | os.PathLike[str]) -> None:
    """Write a decision as one dated HTML page that needs no other file.

    Parameters
    ----------
    decision : Decision, Plan or Ranking
        The page holds its verdict, tables, plot and assumptions.
    path : str or path
        It is written atomically, and replaces nothing but another report.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import riskcert as rc
    >>> decision = rc.gate([0, 1] * 50, [0.5] * 100, {"new": [0.1, 0.9] * 50}, "brier")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rc.save_report(decision, f"{folder}/report.html")
    ...     "RELEASE" in pathlib.Path(folder, "report.html").read_text("utf-8")
    True
    """
    write_page(decision.verdict(), figure_of(decision), path)


def figure_of(decision: Reportable) -> "Figure | None":
    return decision.plot() if getattr(decision, "has_bounds", True) else None


def write_page(
    verdict: Verdict,
    figure: "Figure | None",
    path: str | os.PathLike[str],
    source: str = "",
    facts: Sequence[tuple[str, str]] = (),
) -> None:
    """`source` names the rows, and `facts` are any others that identify the run."""
    from jinja2 import Environment, StrictUndefined

    from riskcert.report.plots.classifier import draw_curves

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["printable"] = printable
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.render(
        verdict=verdict,
        picture=figure and _picture(figure),
        curves=verdict.curves and _picture(draw_curves(verdict.curves)),
        facts=[
            ("Date", f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"),
            *verdict.facts,
            *[("Data", source)] * bool(source),
            *facts,
        ],
        version=riskcert.__version__,
    )
    with atomic_write(path) as file:
        file.write(page.encode())


def _picture(figure: "Figure") -> str:
    import matplotlib

    image = io.BytesIO()
    # Text stays text, so the browser finds a font for any script that Matplotlib lacks.
    style = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "riskcert"})
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return base64.b64encode(image.getvalue()).decode()
