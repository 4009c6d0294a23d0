"""Columns of categories."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from elliptic_loss import limits
from elliptic_loss.cells.names import names_a_key
from elliptic_loss.cells.text import TEXT, ColumnText, matches
from elliptic_loss.errors import InputError, setting
from elliptic_loss.features.base import Column, Encoder, RawColumn, UnusedColumn, Workspace
from elliptic_loss.features.unused import FEW_ROWS, is_key

_MOST_LEVELS = 512
# A rarer level teaches nothing, and its name could point at a person.
_FEWEST_ROWS = 3
_MANY_LEVELS = 100


def room_for_levels(rows: int) -> int:
    """Return how many features all categories together may have. A very long table gets fewer."""
    return min(_MOST_LEVELS, limits.MAX_CELLS // max(rows, 1))


def has_categorical_dtype(cells: pd.Series) -> bool:
    if cells.dtype.kind == "b" or isinstance(cells.dtype, pd.CategoricalDtype):
        return True
    return cells.dtype == object and pd.api.types.infer_dtype(cells) == "boolean"


class OneHot(Encoder, tag="one-hot"):
    """An encoder with an indicator for each of some levels. Any other level is all zeros."""

    levels: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.levels)

    def fill(self, block: np.ndarray, values: pd.Series, workspace: Workspace) -> None:
        codes = pd.Index(self.levels).get_indexer(values)
        rows = np.flatnonzero(codes >= 0)
        block[rows, codes[rows]] = 1


class CategoryColumn(Column, tag="category"):
    """A column of levels, read in their canonical spelling. With `keeps_na`, NA is a level and no gap."""

    encoders = (OneHot,)

    keeps_na: bool = False

    @classmethod
    def infer(cls, raw: RawColumn) -> Column:
        text = raw.text.as_categories(keeps_na := raw.text.has_code_na())
        distinct = len(pc.unique(pc.utf8_lower(text.texts)))
        if raw.declared and distinct > limits.MAX_CATEGORIES:
            raise InputError(
                f"Column {raw.name!r} has {distinct:,} categories; the limit is {limits.MAX_CATEGORIES:,}. "
                f"Leave it out with {setting('drop')}."
            )
        if not raw.declared and not has_categorical_dtype(raw.cells):
            _refuse_measurements(text)
        if not raw.declared and (reason := _reason_to_leave_out(text, distinct)):
            return UnusedColumn(raw.name, raw.missing, reason)
        return cls(raw.name, raw.missing, keeps_na)

    def read(self, raw: RawColumn) -> Any:
        text = raw.text.as_categories(self.keeps_na)
        return pd.array(text.canonical(), dtype=TEXT).take(text.codes, allow_fill=True)

    @classmethod
    def fit_encoders(cls, typed: pd.DataFrame, workspace: Workspace) -> list[Encoder]:
        """The commonest levels of all the columns get the room."""
        common = [
            (-rows, position, level)
            for position, (_, column) in enumerate(typed.items())
            for level, rows in column.value_counts().items()
            if rows >= _FEWEST_ROWS
        ]
        levels: dict[str, list[str]] = {}
        for _, position, level in sorted(common)[: room_for_levels(len(typed))]:
            levels.setdefault(typed.columns[position], []).append(level)
        return [OneHot(name, tuple(sorted(kept))) for name, kept in levels.items()]


def _refuse_measurements(text: ColumnText) -> None:
    """Measurements such as 12.5 kg or <0.1 would otherwise pass for categories or IDs."""
    measured = matches(text.texts, r"^[<>~≤≥]? ?-?\d+([.,]\d+)?( ?[^\d\s]{1,8})?$")
    if measured.sum() <= FEW_ROWS or measured.mean() < 0.9 or names_a_key(text.name):
        return
    # Seats and flats, such as 12A, have many endings; measurements have few.
    if len(pc.unique(pc.replace_substring_regex(text.texts.filter(measured), r".*\d ?", ""))) <= 3:
        ways_out = f"{setting('categorical')} or {setting('drop')}"
        raise text.error(measured, f"is a number with text attached. Remove the text, or use {ways_out}.")


def _reason_to_leave_out(text: ColumnText, distinct: int) -> str | None:
    rows = int((text.codes >= 0).sum())
    if distinct == 0 or (distinct == 1 and rows == len(text.codes)):
        return "constant"
    unique = rows >= FEW_ROWS and distinct >= 0.9 * rows
    if unique or distinct > min(limits.MAX_CATEGORIES, max(_MANY_LEVELS, rows / 2)):
        return "text" if matches(text.texts, r"(\S+\s+){3}").mean() > 0.5 else "id"
    return "id" if is_key(text.name, distinct, rows) else None
