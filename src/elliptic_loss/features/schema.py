"""The reading of a table's columns: inferred once at fit, then applied to every table that follows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Self

import pandas as pd

from elliptic_loss.cells.hints import DATE_ORDERS, DECIMAL_MARKS, Hints
from elliptic_loss.cells.names import ColumnFinder, listed
from elliptic_loss.cells.numbers import table_mark
from elliptic_loss.errors import InputError
from elliptic_loss.features.columns import Column, Kind
from elliptic_loss.features.inference import infer_column, is_bare_counter
from elliptic_loss.io.tables.sizes import check_size
from elliptic_loss.stored import damaged, plain, restore

__all__ = ["Column", "Hints", "Schema"]

_NO_HINTS = Hints()


def _by_label(pairs: Iterable[tuple[str, str]], find: ColumnFinder) -> dict[Any, tuple[str, ...]]:
    values: dict[Any, tuple[str, ...]] = {}
    for name, value in pairs:
        values[find(name)] = (*values.get(find(name), ()), str(value))
    return values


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
        for label in frame.columns:
            find(label)  # refuses a name that two columns share
        missing = _by_label(hints.missing, find)
        told: dict[Any, Kind] = {find(name): "category" for name in hints.categorical}
        told |= {find(name): "number" for name in hints.numeric}
        told |= {find(name): "dropped" for name in hints.drop}
        mark = cache(partial(table_mark, frame))
        columns = [
            infer_column(cells, told.get(label), missing.get(label, ()), hints, mark)
            for label, cells in frame.items()
        ]
        if not any(column.used for column in columns):
            # With nothing else to learn from, 1, 2, 3... is a dose or a day rather than a row counter.
            columns = [replace(c, kind="number") if is_bare_counter(c) else c for c in columns]
        return cls(tuple(columns))

    def read(self, frame: pd.DataFrame, hints: Hints = _NO_HINTS) -> pd.DataFrame:
        """The used columns, typed, in the order and under the names that they had at fit."""
        check_size(*frame.shape)
        find = ColumnFinder(frame)
        used = [column for column in self.columns if column.used]
        labels = {column.name: find(column.name) for column in used if column.name in find}
        # Where the training table had both x and X, neither stands in for the other.
        names = {column.name for column in self.columns}
        labels = {
            name: label for name, label in labels.items() if str(label) == name or str(label) not in names
        }
        absent = [column.name for column in used if column.name not in labels]
        if len(absent) == 1:
            find(absent[0])  # raises with the close matches
        if absent:
            raise InputError(
                f"The model needs columns that the table lacks: {listed(absent)}. "
                f"The table has {listed(frame.columns)}."
            )
        mark = cache(partial(table_mark, frame))
        missing = _by_label((pair for pair in hints.missing if pair[0] in find), find)
        typed = {}
        for column in used:
            label = labels[column.name]
            typed[column.name] = column.read(frame[label], missing.get(label, ()), hints, mark)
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
