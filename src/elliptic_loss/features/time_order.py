"""What puts a table's rows in the order of time: a column, their own order, or nothing."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.meanings import names_a_birth, names_a_deadline, names_a_period
from elliptic_loss.cells.names import find_column
from elliptic_loss.errors import InputError, either, setting
from elliptic_loss.features.drift import FEWEST_ROWS, is_ascending, is_sorted
from elliptic_loss.features.quantiles import quantities_of
from elliptic_loss.features.schema import Schema
from elliptic_loss.settings import Settings
from elliptic_loss.stored import Record

# The share of gaps that is allowed, and that for a column which the file follows or which is plainly named.
_FEW_GAPS, _MOST_GAPS = 0.05, 0.5
# Dates in no order that span more years than this are more likely facts about the rows, such as births.
_LONGEST_DAYS = 15 * 365
_YEARS = (1800, 2200)


class TimeOrder(Record):
    """The `column` that tells each row's time, or None for the order of the rows.

    `declared` is whether the user said so.
    """

    column: str | None = None
    declared: bool = False

    @property
    def name(self) -> str:
        """As the setting `time` would have it."""
        return "rows" if self.column is None else self.column

    def cells(self, frame: pd.DataFrame, typed: pd.DataFrame, hints: Hints) -> pd.Series:
        """Return each row's time as a date or a number. The order of the rows counts them from 1."""
        if self.column is None:
            return pd.Series(np.arange(1.0, len(frame) + 1))
        if self.column in typed and quantities_of(typed[self.column]) is not None:
            return typed[self.column]
        # The column is no feature, or is a category, but it may order the rows all the same.
        alone = frame[[find_column(frame, self.column)]]
        missing = tuple((self.column, mark) for mark in hints.missing_in(self.column))
        hints = replace(hints, categorical=(), numeric=(), drop=(), missing=missing, time=self.column)
        for _, cells in Schema.infer(alone, hints).read(alone, hints).items():
            if quantities_of(cells) is not None:
                return cells
        raise InputError(
            f"Column {self.column!r} is given to {setting('time')}, but does not hold several dates or "
            f"numbers. If the rows are in the order of time, give {setting('time', 'rows')}."
        )

    def note(self) -> str:
        found = (
            "The data drift along the rows, so their order is taken as time."
            if self.column is None
            else f"Column {self.column!r} is taken as the time."
        )
        return f"{found} If new rows will not be later ones, give {either('time=None', '--time none')}."


def find_time(
    settings: Settings, frame: pd.DataFrame, typed: pd.DataFrame, drifts: Callable[[], bool]
) -> TimeOrder | None:
    """Follow the setting `time`. `drifts` tells whether the data change along the rows."""
    if column := settings.time_column:
        return TimeOrder(str(find_column(frame, column)), declared=True)
    if settings.time_rule != "auto":
        return TimeOrder(declared=True) if settings.time_rule == "rows" else None
    if len(typed) < FEWEST_ROWS:
        return None
    ranks = {str(name): rank for name, cells in typed.items() if (rank := _rank_as_time(str(name), cells))}
    if ranks:
        return TimeOrder(max(sorted(ranks), key=ranks.__getitem__))
    return TimeOrder() if drifts() else None


def _rank_as_time(name: str, cells: pd.Series) -> tuple[bool, bool, bool, float] | None:
    """Return what speaks for a column as the time, the weightiest first, or None if it is not the time."""
    values = quantities_of(cells)
    if (
        values is None
        or names_a_birth(name)
        or names_a_deadline(name)
        or len(np.unique(values[~np.isnan(values)])) < 2
    ):
        return None
    in_order, named = is_sorted(values), names_a_period(name)
    if np.isnan(values).mean() > (_MOST_GAPS if in_order or named else _FEW_GAPS):
        return None
    low, middle, high = np.nanquantile(values, [0.01, 0.5, 0.99])
    if cells.dtype.kind == "M":
        # A time of day is read as one of the first day of 1970.
        clock = 0 <= low <= high <= 1
        fits = in_order or (not clock and (named or high - low < _LONGEST_DAYS))
        return (in_order, True, named, middle) if fits else None
    # A month or an hour may be a place in a cycle, and a time may be a duration, unless the file follows it.
    years = _YEARS[0] <= low <= high <= _YEARS[1] and not np.nansum(values % 1)
    if named and (years or is_ascending(values)):
        return in_order and not years, False, in_order, len(np.unique(values))
    return None
