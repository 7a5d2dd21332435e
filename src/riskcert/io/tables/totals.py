"""The row of totals or averages that people add below a table, which is no row of data."""

import numpy as np
import polars as pl

from riskcert.core.errors import InputError
from riskcert.io.tables.base import Stacked
from riskcert.io.tables.notation import parse
from riskcert.io.tables.source import Source

_CAPTION = r"(?i)^\W*(?:grand )?(?:totals?|sum|summe|average|avg|mean|mittelwert|overall)\W*$"


def refuse_totals(source: Source) -> None:
    """Raise if the last row of a small source sums or averages each of its columns of numbers."""
    if not source.small or source.rows < 5:
        return
    misfits = []
    for key in source.types:
        if (style := source.notation(key).style) in ("point", "comma"):
            cells = Stacked(source.pieces).read([key])[key]
            numbers = (parse(cells, style) if cells.dtype == pl.String else cells).to_numpy()
            above, last = numbers[:-1].astype(float), float(numbers[-1])
            if np.all(np.abs(numbers) < 1e100) and np.count_nonzero(above) > 3 and np.ptp(above):
                of_sum = abs(last - above.sum()) / (abs(last) or 1e-300)
                misfits.append(min(of_sum, abs(last - above.mean()) / above.std()))
    # Beside a caption, the figures may have been rounded.
    exact = len(misfits) > 1 and max(misfits) <= 1e-3
    if exact or (misfits and max(misfits) <= 0.2 and _has_caption(source)):
        where = source.places.locator(source.pieces[-1])(-1)
        problem = f"The last row, in {where}, holds the totals or averages of the others."
        raise InputError(problem, "Delete it.", where=where)


def _has_caption(source: Source) -> bool:
    file = source.files[-1]
    names = [name for name, dtype in file.schema.items() if dtype == pl.String][:3]
    frame = file.pieces[-1].read(names) if names else pl.DataFrame()
    captions = (cells.str.contains(_CAPTION).fill_null(False) for cells in frame if len(cells))
    return any(found[-1] and found.sum() == 1 for found in captions)
