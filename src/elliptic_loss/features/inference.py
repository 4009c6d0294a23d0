"""Deciding from the training rows what kind of column each one is."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from elliptic_loss import limits
from elliptic_loss.cells.dates import dates_prevail, read_dates
from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.names import names_a_key, names_an_index
from elliptic_loss.cells.numbers import Notation, Numbers, TableMark, typed_numbers
from elliptic_loss.cells.text import ColumnText, matches
from elliptic_loss.errors import InputError
from elliptic_loss.features.columns import Column, Kind

_FEW_ROWS = 20  # below this, distinct values are no sign of anything
_MANY_LEVELS = 100
_ARRAY_COLUMN = re.compile(r"x?\d+")
_STRAY_ADVICE = (
    "Give --missing COL=VALUE if it marks a gap, --numeric COL to read all such text as missing, "
    "--categorical COL if these are codes, or --drop COL."
)


def infer_column(
    column: pd.Series, told: Kind | None, missing: tuple[str, ...], hints: Hints, table_mark: TableMark
) -> Column:
    """The reading of a column; `told` is the kind that the user asked for."""
    name = str(column.name)
    if told == "dropped":
        return Column(name, told)
    number = Column(name, "number", missing, Notation(), text_is_missing=told == "number")
    is_category = told == "category" or (not told and _is_categorical_dtype(column))

    if not is_category:
        values = typed_numbers(column, missing)
        if values is not None:
            whole = column.infer_objects().dtype.kind in "iu"
            return number if told else replace(number, kind=_number_kind(name, values, whole))
        if column.dtype.kind == "M" and not told:
            return _date_column(column, missing, hints)

    cells = ColumnText.of(column, missing)
    keeps_na = cells.has_code_na()
    cells = cells.as_categories(keeps_na)
    if not is_category:
        numbers = Numbers.of(cells)
        if told and not numbers.valid.any():
            raise InputError(f"Column {name!r} is given as --numeric, but holds no number.")
        codes = not numbers.valid.all() and names_a_key(name)
        if told or (numbers.prevail() and not codes):
            if not told:
                numbers.refuse_strays(_STRAY_ADVICE)
            values, notation = numbers.read(hints.decimal, None, table_mark)
            # Keys with gaps are often exported as 1001.0.
            whole = not np.nansum(values % 1) if names_a_key(name) else notation.decimal not in notation.marks
            kind = told or _number_kind(name, values, whole)
            return replace(number, kind=kind, notation=notation)
        if dates_prevail(cells):
            return _date_column(column, missing, hints)
        _refuse_units(cells)
    return Column(name, _text_kind(cells, told), missing, keeps_na=keeps_na)


def is_bare_counter(column: Column) -> bool:
    """Whether a column was taken for an ID only because it counts the rows."""
    named = names_a_key(column.name) or names_an_index(column.name)
    return column.kind == "id" and column.notation is not None and not named


def _is_categorical_dtype(column: pd.Series) -> bool:
    if column.dtype.kind == "b" or isinstance(column.dtype, pd.CategoricalDtype):
        return True
    return column.dtype == object and pd.api.types.infer_dtype(column) == "boolean"


def _is_constant(values: np.ndarray) -> bool:
    """One value beside gaps is not constant: a tick or a blank tells rows apart."""
    return bool(pd.isna(values).all() or (values == values[0]).all())


def _date_column(column: pd.Series, missing: tuple[str, ...], hints: Hints) -> Column:
    moments, order = read_dates(column, missing, hints.date_order)
    return Column(
        str(column.name), "constant" if _is_constant(moments) else "date", missing, date_order=order
    )


def _is_key(name: str, distinct: int, rows: int) -> bool:
    """A key of single rows, or of units too many and too small to learn from, such as patients."""
    if names_an_index(name):
        return distinct == rows or name.startswith("Unnamed")
    return names_a_key(name) and (distinct >= 0.9 * rows or distinct > max(_FEW_ROWS, rows / 20))


def _number_kind(name: str, values: np.ndarray, whole: bool) -> Kind:
    if _is_constant(values):
        return "constant"
    if not whole or _ARRAY_COLUMN.fullmatch(name):
        return "number"
    present = values[~np.isnan(values)]
    counts_rows = len(values) >= _FEW_ROWS and values[0] in (0, 1) and (np.diff(values) == 1).all()
    return "id" if counts_rows or _is_key(name, len(pd.unique(present)), len(present)) else "number"


def _refuse_units(cells: ColumnText) -> None:
    """Measurements such as 12.5 kg or <0.1 would otherwise pass for categories or IDs."""
    measured = matches(cells.texts, r"^[<>~≤≥]? ?-?\d+([.,]\d+)?( ?[^\d\s]{1,8})?$")
    if measured.sum() <= _FEW_ROWS or measured.mean() < 0.9 or names_a_key(cells.name):
        return
    # Seats and flats, such as 12A, have many endings; measurements have few.
    if len(pc.unique(pc.replace_substring_regex(cells.texts.filter(measured), r".*\d ?", ""))) <= 3:
        raise cells.error(
            measured, "is a number with text attached. Remove the text, or give --categorical or --drop."
        )


def _text_kind(cells: ColumnText, told: Kind | None) -> Kind:
    rows = int((cells.codes >= 0).sum())
    distinct = len(pc.unique(pc.utf8_lower(cells.texts)))
    if told:
        if distinct > limits.MAX_CATEGORIES:
            raise InputError(
                f"Column {cells.name!r} has {distinct:,} categories; the limit is {limits.MAX_CATEGORIES:,}. "
                "Leave it out with --drop."
            )
        return told
    if distinct == 0 or (distinct == 1 and rows == len(cells.codes)):
        return "constant"
    unique = rows >= _FEW_ROWS and distinct >= 0.9 * rows
    if unique or distinct > min(limits.MAX_CATEGORIES, max(_MANY_LEVELS, rows / 2)):
        return "text" if matches(cells.texts, r"(\S+\s+){3}").mean() > 0.5 else "id"
    return "id" if _is_key(cells.name, distinct, rows) else "category"
