"""The reading of a table's columns: inferred once at fit, then applied to every table that follows."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

import pandas as pd

from elliptic_loss.data.tables.columns import Column, Kind
from elliptic_loss.data.tables.hints import DATE_ORDERS, DECIMAL_MARKS, Hints
from elliptic_loss.data.tables.inference import infer_column
from elliptic_loss.data.tables.names import ColumnFinder, listed
from elliptic_loss.data.tables.numbers import table_mark
from elliptic_loss.data.tables.sizes import check_size
from elliptic_loss.data.tables.stored import damaged, plain, restore
from elliptic_loss.errors import InputError

__all__ = ["Column", "Hints", "Schema"]

_NO_HINTS = Hints()


@dataclass(frozen=True)
class Schema:
    """Every column of the training table, used or not, in its order."""

    columns: tuple[Column, ...]

    @classmethod
    def infer(cls, frame: pd.DataFrame, hints: Hints = _NO_HINTS) -> Self:
        """Decide each column's kind. Every column that `hints` names must be in `frame`."""
        check_size(*frame.shape)
        if len(frame) == 0:
            raise InputError("The table has no rows.")
        find = ColumnFinder(frame)
        for name in (*frame.columns, *(name for name, _ in hints.missing)):
            find(name)
        told: dict[Any, Kind] = {find(name): "category" for name in hints.categorical}
        told |= {find(name): "number" for name in hints.numeric}
        told |= {find(name): "dropped" for name in hints.drop}
        mark = cache(partial(table_mark, frame))
        return cls(tuple(infer_column(cells, hints, told.get(label), mark) for label, cells in frame.items()))

    def read(self, frame: pd.DataFrame, hints: Hints = _NO_HINTS) -> pd.DataFrame:
        """The used columns, typed, in the order and under the names that they had at fit."""
        check_size(*frame.shape)
        find = ColumnFinder(frame)
        used = [column for column in self.columns if column.used]
        absent = [column.name for column in used if column.name not in find]
        if len(absent) > 1:
            raise InputError(
                f"The model needs columns that the table lacks: {listed(absent)}. "
                f"The table has {listed(frame.columns)}."
            )
        mark = cache(partial(table_mark, frame))
        typed = {column.name: column.read(frame[find(column.name)], hints, mark) for column in used}
        return pd.DataFrame(typed, index=frame.index)

    def to_json(self) -> dict[str, Any]:
        return plain(self)

    @classmethod
    def from_json(cls, content: Any) -> Self:
        schema = restore(cls, content)
        if len({column.name for column in schema.columns}) < len(schema.columns):
            raise damaged("list of columns")
        for column in schema.columns:
            decimal = column.notation.decimal if column.notation else "."
            if column.date_order not in (None, *DATE_ORDERS) or decimal not in DECIMAL_MARKS:
                raise damaged(f"reading of column {column.name!r}")
        return schema
