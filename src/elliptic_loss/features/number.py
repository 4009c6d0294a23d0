"""Columns of numbers."""

import re

import numpy as np
import pandas as pd

from elliptic_loss.cells.names import names_a_key
from elliptic_loss.cells.numbers import Notation, Numbers, read_numbers, typed_numbers
from elliptic_loss.errors import InputError, setting
from elliptic_loss.features.base import QUANTITIES, Column, Encoder, RawColumn, UnusedColumn, Workspace
from elliptic_loss.features.point_masses import PointMass, fit_point_masses
from elliptic_loss.features.scaling import Scaling
from elliptic_loss.features.unused import FEW_ROWS, is_constant, is_key

_ARRAY_COLUMN = re.compile(r"x?\d+")


class Standardised(Encoder, tag="standardised"):
    """An encoder that gives a number in standard deviations from its mean."""

    section = QUANTITIES

    scaling: Scaling

    def fill(self, block: np.ndarray, values: pd.Series, workspace: Workspace) -> None:
        block[:, 0] = self.scaling(values.to_numpy(np.float64))


class NumberColumn(Column, tag="number"):
    """A column of numbers, typed or written in a `notation`. Durations are numbers of seconds."""

    encoders = (Standardised, PointMass)

    notation: Notation | None = None
    text_is_missing: bool = False

    @classmethod
    def infer(cls, raw: RawColumn) -> Column | None:
        notation, values = Notation(), typed_numbers(raw.cells, raw.missing)
        if values is not None:
            whole = raw.cells.infer_objects().dtype.kind in "iu"
        elif (numbers := _written_numbers(raw)) is not None:
            values, notation = numbers.read(raw.hints.decimal, None, raw.table_mark)
            # Keys with gaps are often exported as 1001.0.
            fraction = np.nansum(values % 1) if names_a_key(raw.name) else notation.decimal in notation.marks
            whole = not fraction
        else:
            return None
        if raw.declared:
            return cls(raw.name, raw.missing, notation, text_is_missing=True)
        if is_constant(values):
            return UnusedColumn(raw.name, raw.missing, "constant")
        if whole and not _ARRAY_COLUMN.fullmatch(raw.name) and _identifies_rows(raw.name, values):
            return UnusedColumn(raw.name, raw.missing, "id")
        return cls(raw.name, raw.missing, notation)

    def read(self, raw: RawColumn) -> np.ndarray:
        notation = raw.hints.decimal, self.notation, raw.table_mark
        return read_numbers(raw.cells, raw.missing, *notation, self.text_is_missing)

    @classmethod
    def fit_encoders(cls, typed: pd.DataFrame, workspace: Workspace) -> list[Encoder]:
        scalings = {name: Scaling.fit(c.dropna().to_numpy()) for name, c in typed.items() if c.notna().any()}
        varying = [Standardised(name, scaling) for name, scaling in scalings.items() if scaling.spread > 0]
        return [*varying, *fit_point_masses(typed)]


def _written_numbers(raw: RawColumn) -> Numbers | None:
    """Return the column's texts as numbers, if that is what they are."""
    if raw.cells.dtype.kind == "M" and not raw.declared:
        return None
    numbers = Numbers.of(raw.text)
    if raw.declared:
        if not numbers.valid.any():
            raise InputError(f"Column {raw.name!r} is given to {setting('numeric')}, but holds no number.")
        return numbers
    if not numbers.prevail() or (not numbers.valid.all() and names_a_key(raw.name)):
        return None
    numbers.refuse_strays(
        f"Use {setting('missing')} if it marks a gap, {setting('numeric')} to read all such text as missing, "
        f"{setting('categorical')} if these are codes, or {setting('drop')} to leave the column out."
    )
    return numbers


def _identifies_rows(name: str, values: np.ndarray) -> bool:
    present = values[~np.isnan(values)]
    counts_rows = len(values) >= FEW_ROWS and values[0] in (0, 1) and (np.diff(values) == 1).all()
    return counts_rows or is_key(name, len(pd.unique(present)), len(present))
