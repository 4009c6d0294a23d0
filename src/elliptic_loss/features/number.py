"""Columns of numbers."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from elliptic_loss.cells.meanings import names_a_code, names_a_measure, names_a_person, names_a_time
from elliptic_loss.cells.names import names_a_key, names_an_index
from elliptic_loss.cells.numbers import Notation, Numbers, read_numbers, typed_notation, typed_numbers
from elliptic_loss.cells.periods import may_be_dates
from elliptic_loss.cells.spellings import feature_spelling, look_like_versions
from elliptic_loss.cells.text import matches
from elliptic_loss.cells.truths import TRUTH, mixed_pair
from elliptic_loss.errors import InputError, setting
from elliptic_loss.features.base import (
    FEW_ROWS,
    QUANTITIES,
    Column,
    Encoder,
    Encoding,
    RawColumn,
    UnusedColumn,
    Workspace,
    is_constant,
    is_key,
    of_numbers,
)
from elliptic_loss.features.category import CategoryColumn
from elliptic_loss.features.date import written_digits
from elliptic_loss.features.point_masses import PointMass, fit_point_masses
from elliptic_loss.features.scaling import Scaling, side_by_side

_ARRAY_COLUMN = re.compile(r"x?\d+")
_LARGEST = 1e300
_SHORTEST_CODE = 5  # 0930 is more likely a time of day


class Standardised(Encoder, tag="standardised"):
    """An encoder that gives a number in standard deviations from its mean."""

    section = QUANTITIES

    scaling: Scaling

    @classmethod
    def together(cls, encoders: Sequence[Self], places: Mapping[str, int]) -> list[Encoding]:
        scaled = side_by_side(encoder.scaling for encoder in encoders)
        return [of_numbers([places[encoder.column] for encoder in encoders], scaled)]


class NumberColumn(Column, tag="number"):
    """A column of numbers, typed or written in a `notation`. Durations are numbers of seconds."""

    encoders = (Standardised, PointMass)

    notation: Notation | None = None
    text_is_missing: bool = False

    @classmethod
    def infer(cls, raw: RawColumn) -> Column | None:
        numbers, named = None, _names_levels(raw.name)
        if (values := typed_numbers(raw.cells, raw.missing)) is not None:
            notation, whole = typed_notation(raw.cells, values), raw.cells.infer_objects().dtype.kind in "iu"
            # pandas holds whole numbers with gaps as floats. Floats that never repeat are measured.
            named = named and (whole or np.isnan(values).any() or len(pd.unique(values)) < len(values))
        elif (numbers := _written_numbers(raw)) is not None:
            values, notation = numbers.read(raw.hints.decimal, None, raw.table_mark)
            whole = notation.decimal not in notation.marks
        else:
            return None
        if raw.declared:
            return cls(raw.name, raw.missing, notation, text_is_missing=True)
        if is_constant(values):
            return UnusedColumn(raw.name, raw.missing, "constant")
        if notation.durations or notation.currency:
            return cls(raw.name, raw.missing, notation)
        if may_be_dates(values) and not np.nansum(values % 1) and written_digits(raw):
            return None
        # Keys with gaps are often exported as 1001.0.
        whole = not np.nansum(values % 1) if named else whole
        if whole and not _ARRAY_COLUMN.fullmatch(raw.name) and _identifies_rows(raw.name, values):
            return UnusedColumn(raw.name, raw.missing, "id")
        # In child_number and in count_by_id, the few values are still quantities.
        is_code = (
            named and not names_a_measure(raw.name) and (names_a_key(raw.name) or names_a_code(raw.name))
        )
        if (is_code and whole and not notation.binary and not _counts_up(values)) or (
            numbers is not None and _are_codes(numbers, raw)
        ):
            return CategoryColumn.infer(raw)
        return cls(raw.name, raw.missing, notation)

    def read(self, raw: RawColumn) -> np.ndarray:
        notation = raw.hints.decimal, self.notation, raw.table_mark
        return read_numbers(raw.cells, raw.missing, *notation, self.text_is_missing)

    def read_plain(self, cells: list[Any]) -> list[Any] | None:
        for cell in cells:
            if type(cell) not in (float, int) or abs(cell) > _LARGEST:
                return None
        return cells

    @classmethod
    def fit_encoders(cls, typed: pd.DataFrame, workspace: Workspace) -> list[Encoder]:
        scalings = {name: Scaling.fit(c.dropna().to_numpy()) for name, c in typed.items() if c.notna().any()}
        varying = [Standardised(name, scaling) for name, scaling in scalings.items() if scaling.spread > 0]
        return [*varying, *fit_point_masses(typed)]


def _written_numbers(raw: RawColumn) -> Numbers | None:
    """Return the column's texts as numbers, if that is what they are."""
    if (raw.cells.dtype.kind == "M" or isinstance(raw.cells.dtype, pd.PeriodDtype)) and not raw.declared:
        return None
    is_code = not raw.declared and _names_levels(raw.name)
    numbers = Numbers.of(raw.text) if is_code else Numbers.written(raw.text)
    if raw.declared:
        if not numbers.valid.any():
            raise InputError(f"Column {raw.name!r} is given to {setting('numeric')}, but holds no number.")
        return numbers
    if not numbers.prevail():
        return None
    few = len(numbers.valid) <= 2 * len(TRUTH)
    if not numbers.valid.all() and (is_code or (few and mixed_pair(numbers.cells.canonical()))):
        return None
    numbers.refuse_strays(
        f"Use {setting('missing')} if it marks a gap, {setting('numeric')} to read all such text as missing, "
        f"{setting('categorical')} if these are codes, or {setting('drop')} to leave the column out."
    )
    return numbers


def _names_levels(name: str) -> bool:
    return names_a_key(name) or names_a_person(name) or names_a_code(name)


def _counts_up(values: np.ndarray) -> bool:
    return bool(len(values) >= FEW_ROWS and values[0] in (0, 1) and (np.diff(values) == 1).all())


def _identifies_rows(name: str, values: np.ndarray) -> bool:
    if _counts_up(values):
        # Only its name tells a day from a row counter, which would give away the order of a sorted file.
        return not names_a_time(name)
    if not (names_a_key(name) or names_a_person(name) or names_an_index(name)):
        return False
    return is_key(name, np.unique(values[~np.isnan(values)], return_counts=True)[1])


def _are_codes(numbers: Numbers, raw: RawColumn) -> bool:
    """Whether the way they are written shows it, as for 02139 and for versions 3.1 and 3.10."""
    cells = numbers.cells
    if 2 * len(cells.texts) > len(cells.codes):
        return False
    if look_like_versions(cells):
        return feature_spelling(cells, raw.outcomes()).match != "loose"
    if (width := len(cells.texts[0].as_py())) < _SHORTEST_CODE:
        return False
    if not matches(cells.texts, rf"^\d{{{min(width, 99)}}}$").all():
        return False
    # An amount that is padded to its field has zeros to spare, or is round.
    padded = matches(cells.texts, "^00").mean() > 0.1 or matches(cells.texts, "0$").mean() > 0.5
    return bool(matches(cells.texts, "^0").any() and not padded)
