"""The look that all figures share."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from riskcert.core.text import printable

INK = "#1f2933"
NEUTRAL = "#6b7f99"
BETTER = "#0f7b5f"
WORSE = "#c2410c"


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Lets a notebook show the figure without pyplot."""
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(width: float, height: float) -> Figure:
    """A figure that needs no display. It shows itself in a notebook, and has `savefig`."""
    return _Figure(figsize=(width, height), layout="constrained")


def tidy(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize="small")
    return axes


def label(text: str, most: int = 40) -> str:
    """A user's text as a label: shortened, and never read as mathematics."""
    text = printable(text)
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")
