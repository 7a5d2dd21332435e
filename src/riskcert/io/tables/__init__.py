"""Users' files as tables. Importing this package imports Polars."""

from riskcert.io.tables.base import Progress
from riskcert.io.tables.opening import open_table
from riskcert.io.tables.table import FileTable
from riskcert.io.tables.writing import write_rows

__all__ = ["FileTable", "Progress", "open_table", "write_rows"]
