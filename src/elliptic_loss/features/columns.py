"""How one column is read."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from elliptic_loss.cells.dates import read_dates
from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.numbers import Notation, Numbers, TableMark, typed_numbers
from elliptic_loss.cells.text import TEXT, ColumnText

Kind = Literal["number", "category", "date", "id", "text", "constant", "dropped"]


@dataclass(frozen=True)
class Column:
    """A column's kind, and what it takes to read it the same way again. It holds no cell's contents."""

    name: str
    kind: Kind
    missing: tuple[str, ...] = ()
    notation: Notation | None = None
    text_is_missing: bool = False
    date_order: str | None = None
    keeps_na: bool = False

    @property
    def used(self) -> bool:
        return self.kind in ("number", "category", "date")

    def read(self, column: pd.Series, missing: tuple[str, ...], hints: Hints, table_mark: TableMark) -> Any:
        """The typed values of a used column, as an array. `missing` adds to the marks given at fit."""
        missing = self.missing + missing
        if self.kind == "date":
            return read_dates(column, missing, hints.date_order, self.date_order)[0]
        if self.kind == "category":
            cells = ColumnText.of(column, missing).as_categories(self.keeps_na)
            return pd.array(cells.canonical(), dtype=TEXT).take(cells.codes, allow_fill=True)
        values: np.ndarray | None = typed_numbers(column, missing)
        if values is not None:
            return values
        numbers = Numbers.of(ColumnText.of(column, missing))
        if not self.text_is_missing:
            numbers.refuse_strays("Mend it, or name it as missing with --missing COL=VALUE.")
        return numbers.read(hints.decimal, self.notation, table_mark)[0]
