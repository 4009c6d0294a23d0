"""Refusing tables that are past the limits."""

from elliptic_loss import limits
from elliptic_loss.errors import InputError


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
