"""Users' files as tables. Importing this package imports Polars."""

from riskcert.io.tables.base import Progress
from riskcert.io.tables.opening import model_names, open_table
from riskcert.io.tables.table import FileTable
from riskcert.io.tables.writing import take_rows, write_frame, write_rows

__all__ = [
    "FileTable",
    "Progress",
    "model_names",
    "open_table",
    "take_rows",
    "write_frame",
    "write_rows",
]
