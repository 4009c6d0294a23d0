"""The one reader of the keys that put rows into groups and units."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain

import numpy as np
import pandas as pd

from elliptic_loss.cells.names import find_column, name_key
from elliptic_loss.cells.spellings import (
    Spelling,
    declared_spelling,
    is_declared,
    key_spelling,
    other_columns,
)
from elliptic_loss.cells.text import ColumnText
from elliptic_loss.errors import InputError, setting
from elliptic_loss.limits import MAX_GROUPS

MISSING_KEY = "(missing)"
# The columns carry their spellings in `attrs`, so that any of their rows are read as all of them were.
_SPELLINGS = "key spellings"


def key_columns(
    frame: pd.DataFrame,
    names: Sequence[object],
    categorical: Collection[str] = (),
    target: np.ndarray | None = None,
) -> pd.DataFrame | None:
    """Return the named columns with their spellings, or None if no column is named."""
    if not names:
        return None
    return spelt_beside(frame[[find_column(frame, name) for name in names]], frame, categorical, target)


def spelt_beside(
    columns: pd.DataFrame, frame: pd.DataFrame, categorical: Collection[str], target: np.ndarray | None
) -> pd.DataFrame:
    """Spellings stay apart if they are `categorical`, or as the frame and the `target` tell them apart."""
    if len(columns) != len(frame):
        return columns
    declared = set(map(name_key, categorical))
    outcome = [] if target is None or len(target) != len(frame) else [pd.DataFrame(target)[0]]
    spellings = [
        _spelling(column, name_key(name) in declared, chain(outcome, other_columns(frame, name)))
        for name, column in columns.items()
    ]
    return spelt_as(columns, spellings)


def spelt_as(columns: pd.DataFrame, spellings: Sequence[Spelling]) -> pd.DataFrame:
    columns = columns.copy(deep=False)
    columns.attrs = {_SPELLINGS: tuple(spellings)}
    return columns


def spellings_of(columns: pd.DataFrame) -> Sequence[Spelling]:
    known = columns.attrs.get(_SPELLINGS, ())
    return known if len(known) == columns.shape[1] else [_spelling(cells) for _, cells in columns.items()]


def _spelling(column: pd.Series, declared: bool = False, witnesses: Iterable[pd.Series] = ()) -> Spelling:
    if column.dtype.kind in "biuf":
        return Spelling()
    text = ColumnText.of(column)
    if declared or is_declared(column):
        return declared_spelling(text)
    return key_spelling(text.as_categories(keeps_na=True), witnesses)


def read_keys(columns: pd.DataFrame) -> np.ndarray:
    """Return one key for each row. Another file gives the same keys if it is `spelt_as` this one."""
    parts = []
    for (_, column), spelling in zip(columns.items(), spellings_of(columns), strict=True):
        # NA stays a key of its own: it may be a region, and no other row may decide that.
        text = spelling.present(ColumnText.of(column), keeps_na=True)
        keys = [key.replace(" / ", "/") if columns.shape[1] > 1 else key for key in spelling.levels(text)]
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
