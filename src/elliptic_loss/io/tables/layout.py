"""What the user says about a file's layout, and the limits and batches within which all tables are read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from elliptic_loss import limits
from elliptic_loss.errors import InputError

# A line number in the source, and the cells on that line.
Row = tuple[int, list[str]]
# Opens a table's bytes at their start, unpacked. Some formats are read more than once.
Opener = Callable[[], IO[bytes]]
BATCH_BYTES = 2**25
_BATCH_CELLS = 500_000
# Each column of a batch has a fixed cost, which too few rows would not repay.
_FEWEST_ROWS = 200
_MOST_ROWS = 50_000


@dataclass(frozen=True)
class Layout:
    """A file's layout as the user's flags give it. A field that is None is detected."""

    separator: str | None = None
    header: bool | None = None
    names: tuple[str, ...] | None = None
    encoding: str | None = None
    sheet: str | None = None


class RowBatch(NamedTuple):
    """Some rows of a table, with their `lines` in the source and the unpacked `size` of their cells."""

    lines: np.ndarray
    cells: pa.Table
    size: int


def batch_rows(width: int) -> int:
    return min(max(_BATCH_CELLS // max(width, 1), _FEWEST_ROWS), _MOST_ROWS)


def check_size(rows: int = 0, columns: int = 0, size: int = 0) -> None:
    """Refuse a table that has at least this many rows, columns or bytes."""
    for found, limit, unit in (
        (rows, limits.MAX_ROWS, "rows"),
        (columns, limits.MAX_COLUMNS, "columns"),
        (rows * columns, limits.MAX_CELLS, "cells"),
        (size, limits.MAX_TABLE_BYTES, "bytes"),
    ):
        if found > limit:
            raise InputError(f"The table has {found:,} {unit} or more; the limit is {limit:,}.")
