"""The reading of a table's columns: inferred once at fit, then applied to every table that follows."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, Self, Union

import pandas as pd

from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.names import ColumnFinder, listed, names_a_key, names_an_index
from elliptic_loss.cells.numbers import TableMark, table_mark
from elliptic_loss.cells.prose import mean_words
from elliptic_loss.data.targets import Target
from elliptic_loss.errors import InputError
from elliptic_loss.features.base import Column, RawColumn, UnusedColumn
from elliptic_loss.features.category import CategoryColumn, has_categorical_dtype
from elliptic_loss.features.image import ImageColumn
from elliptic_loss.features.kinds import KINDS
from elliptic_loss.features.number import NumberColumn
from elliptic_loss.features.text import TextColumn
from elliptic_loss.io.tables.layout import check_size
from elliptic_loss.stored import Record

if TYPE_CHECKING:
    StoredColumn = Column
else:
    StoredColumn = Union[UnusedColumn, *KINDS]

_NO_HINTS = Hints()
# Gives the reading of a column, of which the user may have declared the kind.
Rule = Callable[[RawColumn, type[Column] | None], Column]
# A column, its position in a frame, and its marks for gaps there.
Source = tuple[Column, int, tuple[str, ...]]


def _infer_column(raw: RawColumn, declared: type[Column] | None) -> Column:
    kinds = (TextColumn, CategoryColumn) if has_categorical_dtype(raw.cells) else KINDS
    return next(filter(None, (kind.infer(raw) for kind in ([declared] if declared else kinds))))


class Schema(Record, dict=True):
    """The reading of every column of the training table, used or not, in its order."""

    columns: tuple[StoredColumn, ...]

    @cached_property
    def used(self) -> list[Column]:
        return [column for column in self.columns if not isinstance(column, UnusedColumn)]

    @property
    def kinds(self) -> dict[str, str]:
        """Each column's kind, or the reason why it is not used."""
        return {column.name: column.kind for column in self.columns}

    @property
    def is_image_set(self) -> bool:
        """Whether the input is a set of images, and not a table, which may have a column of them."""
        return len(self.columns) == 1 and isinstance(only := self.columns[0], ImageColumn) and not only.paths

    @classmethod
    def infer(
        cls,
        frame: pd.DataFrame,
        hints: Hints = _NO_HINTS,
        rule: Rule = _infer_column,
        target: Target | None = None,
    ) -> Self:
        """Decide each column's kind by the `rule`. Every column that `hints` names must be in `frame`."""
        check_size(*frame.shape)
        if len(frame) == 0:
            raise InputError("The table has no rows.")
        find = ColumnFinder(frame)
        for label in frame.columns:
            find(label)  # refuses a name that two columns share
        missing, dropped = _by_label(hints.missing, find), set(map(find, hints.drop))
        declared: dict[Any, type[Column]] = dict.fromkeys(map(find, hints.categorical), CategoryColumn)
        declared |= dict.fromkeys(map(find, hints.numeric), NumberColumn)
        declared |= dict.fromkeys(map(find, hints.text), TextColumn)
        mark = cache(partial(table_mark, frame))

        def raw(label: Any) -> RawColumn:
            return RawColumn(frame[label], missing.get(label, ()), hints, mark, label in declared, target)

        columns = {
            label: UnusedColumn(str(label)) if label in dropped else rule(raw(label), declared.get(label))
            for label in frame.columns
        }
        alone, time = not cls(tuple(columns.values())).used, None if hints.time is None else find(hints.time)
        for label, column in columns.items():
            # With nothing else to learn from, 1, 2, 3... is a dose or a day rather than a row counter.
            counts = label == time or (
                alone and not names_a_key(column.name) and not names_an_index(column.name)
            )
            if column.kind == "id" and counts and NumberColumn.infer(raw(label)):
                columns[label] = rule(replace(raw(label), declared=True), NumberColumn)
            # And single words are more likely short texts than names of rows.
            elif (
                column.kind == "id" and counts and label != time and mean_words(raw(label).text.texts) >= 0.9
            ):
                columns[label] = rule(replace(raw(label), declared=True), TextColumn)
        return cls(tuple(columns.values()))

    def without(self, *kinds: type[Column]) -> Self:
        """Return the schema with the columns of these kinds left unread."""
        return type(self)(
            tuple(UnusedColumn(c.name, reason=c.kind) if isinstance(c, kinds) else c for c in self.columns)
        )

    def read(self, frame: pd.DataFrame, hints: Hints = _NO_HINTS) -> pd.DataFrame:
        """Return the used columns, typed, in the order and under the names that they had at fit."""
        sources, mark = self.sources(frame, hints), cache(partial(table_mark, frame))
        typed = {column.name: _read(frame, column, at, marks, hints, mark) for column, at, marks in sources}
        return pd.DataFrame(typed, index=frame.index)

    def read_few(self, frame: pd.DataFrame, hints: Hints) -> dict[str, Any]:
        """As `read`, but a column of plain cells is the list that `Column.read_plain` makes of it."""
        sources, cells = self.sources(frame, hints), frame.to_numpy(object).T.tolist()
        typed: dict[str, Any] = {}
        mark = cache(partial(table_mark, frame))
        for column, position, marks in sources:
            if marks or (own := column.read_plain(cells[position])) is None:
                own = pd.Series(_read(frame, column, position, marks, hints, mark), frame.index)
            typed[column.name] = own
        return typed

    def sources(self, frame: pd.DataFrame, hints: Hints) -> list[Source]:
        """Find each used column in a frame. A model that serves is shown the same names again and again."""
        check_size(*frame.shape)
        asked, (answered, found) = (frame.columns.tolist(), hints.missing), vars(self).get("last", (None, []))
        if asked != answered:
            vars(self)["last"] = asked, (found := self._find(frame, hints))
        return found

    def _find(self, frame: pd.DataFrame, hints: Hints) -> list[Source]:
        find, used, names = ColumnFinder(frame), self.used, self.kinds
        labels = {column.name: find(column.name) for column in used if column.name in find}
        # Where the training table had both x and X, neither stands in for the other.
        labels = {name: own for name, own in labels.items() if str(own) == name or str(own) not in names}
        absent = [column.name for column in used if column.name not in labels]
        if len(absent) == 1:
            find(absent[0])  # raises with the close matches
        if absent:
            raise InputError(
                f"The model needs columns that the table lacks: {listed(absent)}. "
                f"The table has {listed(frame.columns)}."
            )
        missing = _by_label((pair for pair in hints.missing if pair[0] in find), find)
        position = {label: place for place, label in enumerate(frame.columns)}
        return [(c, position[labels[c.name]], c.missing + missing.get(labels[c.name], ())) for c in used]


def _read(
    frame: pd.DataFrame, column: Column, position: int, marks: tuple[str, ...], hints: Hints, mark: TableMark
) -> Any:
    return column.read(RawColumn(frame[frame.columns[position]], marks, hints, mark))


def _by_label(pairs: Iterable[tuple[str, str]], find: ColumnFinder) -> dict[Any, tuple[str, ...]]:
    values: dict[Any, tuple[str, ...]] = {}
    for name, value in pairs:
        values[find(name)] = (*values.get(find(name), ()), str(value))
    return values
