"""The one reader of the keys that put rows into groups and units."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from elliptic_loss.cells.names import find_column
from elliptic_loss.cells.text import ColumnText
from elliptic_loss.errors import InputError, setting
from elliptic_loss.limits import MAX_GROUPS

MISSING_KEY = "(missing)"


def key_columns(frame: pd.DataFrame, names: Sequence[object]) -> pd.DataFrame | None:
    """Return the named columns, or None if no column is named."""
    return frame[[find_column(frame, name) for name in names]] if names else None


def read_keys(columns: pd.DataFrame) -> np.ndarray:
    """Return one key for each row, in a spelling that is the same for every file."""
    parts = []
    for _, column in columns.items():
        # NA stays a key of its own: it may be a region, and no other row may decide that.
        text = ColumnText.of(column).as_categories(keeps_na=True)
        keys = [key.replace(" / ", "/") if columns.shape[1] > 1 else key for key in text.canonical()]
        parts.append(text.spread(np.array(keys, dtype=object), MISSING_KEY))
    return np.array([" / ".join(row) for row in zip(*parts, strict=True)], dtype=object)


def codes_of(keys: np.ndarray | None) -> np.ndarray | None:
    """Number the distinct keys in the order of their first rows."""
    return None if keys is None else pd.factorize(keys)[0]


def check_groups(keys: np.ndarray | None) -> None:
    """Refuse groups that are too many, or too small, to be scored apart."""
    sizes = pd.Series(keys, dtype=object).value_counts()
    if (sizes == 1).sum() > len(sizes) / 2 or len(sizes) > MAX_GROUPS:
        raise InputError(
            f"{len(sizes):,} groups, {(sizes == 1).sum():,} of them with one row, are too many to score "
            f"apart (at most {MAX_GROUPS:,}). Give a coarser {setting('groups')}. To keep units such as "
            f"patients within one fold in training, use {setting('split_by')}."
        )
