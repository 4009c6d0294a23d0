"""Reading a table of any length in chunks, each of which reads as it would in the whole table.

What 1,500 or 03/04/2024 means can depend on a row far away. So a first pass collects *witnesses*: the first
rows to show each way of writing a number or a date, in each column. They are few, and go with every chunk.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from elliptic_loss.cells.dates import look_like_dates
from elliptic_loss.cells.names import name_key
from elliptic_loss.cells.numbers import Numbers, split_currency
from elliptic_loss.cells.periods import spelt_out
from elliptic_loss.cells.text import ColumnText, matches
from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.footers import refuse_footer, tail_rows
from elliptic_loss.io.tables.layout import Layout, RowBatch
from elliptic_loss.io.tables.reading import NO_ROWS, TableFile, explained, open_table

# Some rules count distinct texts, up to ten, and some of the texts may be the user's marks for a gap.
_TEXTS_OF_A_FORM = 16


@dataclass(frozen=True)
class Stream:
    """A table that has been read through once. `types` are its columns' own, if its format has any."""

    path: Path
    file: TableFile
    rows: int
    types: dict[str, pa.DataType]
    witnesses: RowBatch
    blank: list[str]

    def chunks(self) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
        """Yield frames in the order of their lines, each with a mask of the rows that are its own."""
        lines, rows = self.witnesses.lines, 0
        with explained(self.path):
            for batch in [self.witnesses] if len(lines) == self.rows else self.file.batches():
                first, last = batch.lines[[0, -1]]
                parts = [_take(self.witnesses, lines < first), batch, _take(self.witnesses, lines > last)]
                frame = self.file.frame([part for part in parts if len(part.lines)]).drop(columns=self.blank)
                rows += len(batch.lines)
                yield frame, (frame.index >= first) & (frame.index <= last)
            if rows != self.rows:
                raise InputError("It changed while it was being read.")


def stream_table(
    path: Path, layout: Layout, expected: Collection[str], dates: Collection[str], notes: list[str]
) -> Stream:
    """Check a table as `read_table` does, without holding it. `dates` names its columns of dates."""
    with explained(path):
        file = open_table(path, layout, expected, notes, whole=False)
        forms, rows = _Forms(dates), 0
        witnesses: list[RowBatch] = []
        last: list[RowBatch] = []
        for batch in file.batches():
            if last:
                witnesses.append(forms.witnesses(file, last[-1]))
            last, rows = [*(_tail(last) if last else ()), batch], rows + len(batch.lines)
        if not last:
            raise InputError(NO_ROWS)
        # A table of one batch is its own witness, and is not read again.
        witnesses.append(forms.witnesses(file, last[-1]) if witnesses else last[-1])
        joined = _joined(witnesses)
        blank = file.blank_columns(file.frame([joined]))
        if file.laid_out:
            tail = file.frame(_tail(last)).drop(columns=blank)
            refuse_footer(tail, rows, lambda: (file.frame([b]).drop(columns=blank) for b in file.batches()))
        types = {field.name: field.type for field in joined.cells.schema if file.typed}
        return Stream(path, file, rows, types, joined, blank)


def _take(batch: RowBatch, rows: np.ndarray) -> RowBatch:
    return RowBatch(batch.lines[rows], batch.cells.filter(rows), 0)


def _joined(batches: list[RowBatch]) -> RowBatch:
    lines = np.concatenate([batch.lines for batch in batches])
    return RowBatch(lines, pa.concat_tables(batch.cells for batch in batches), 0)


def _tail(batches: list[RowBatch]) -> list[RowBatch]:
    joined = _joined(batches)
    rows = len(joined.lines)
    return [_take(joined, np.arange(rows) >= rows - tail_rows(joined.cells.num_columns))]


class _Forms:
    """The forms of writing that each column has shown so far, with a few texts of each."""

    def __init__(self, dates: Collection[str]) -> None:
        self._dates = set(map(name_key, dates))
        self._seen: dict[tuple[int, Hashable], set[int]] = defaultdict(set)

    def witnesses(self, file: TableFile, batch: RowBatch) -> RowBatch:
        """Return the rows of `batch` that show something new."""
        new = np.zeros(len(batch.lines), bool)
        for position, (name, column) in enumerate(file.frame([batch]).items()):
            if column.dtype.kind not in "OU":
                continue
            cells = ColumnText.of(column)
            found = self._new_texts(position, cells.texts, _number_forms(cells), _TEXTS_OF_A_FORM)
            if name_key(name) in self._dates:
                forms = _date_forms(spelt_out(cells, "year-last").texts)
                found += self._new_texts(position, cells.texts, forms, 1)
            if found:
                codes, first_rows = np.unique(cells.codes, return_index=True)
                new[first_rows[np.isin(codes, found)]] = True
        return _take(batch, new)

    def _new_texts(self, position: int, texts: pa.Array, forms: np.ndarray, most: int) -> list[int]:
        found = []
        for code, form in pd.Series(forms).groupby(forms).head(most).items():
            seen = self._seen[position, form]
            if len(seen) < most and (text := hash(texts[code].as_py())) not in seen:
                seen.add(text)
                found.append(code)
        return found


def _number_forms(cells: ColumnText) -> np.ndarray:
    """Give each text a code for the decimal marks under which it is a number, and the signs that it has."""
    each = ColumnText(cells.name, cells.index, split_currency(cells.texts)[0], np.arange(len(cells.texts)))
    numbers = Numbers.of(each)
    point, comma = numbers.point, numbers.comma
    signs = (pc.match_substring(numbers.cells.texts, sign).to_numpy(zero_copy_only=False) for sign in ",%")
    traits = np.stack([np.isnan(point), np.isnan(comma), point == comma, *signs])
    return numbers.cells.spread(2 ** np.arange(len(traits)) @ traits, -1)


def _date_forms(texts: pa.Array) -> np.ndarray:
    """Reduce each text to its day, which may prove an order or a century, and the shape of its time."""
    days = pc.replace_substring_regex(texts, r"\d\d?:\d\d(:\d\d([.,]\d+)?)?", ":")
    shapes = pc.replace_substring_regex(days, r"\d", "0")
    forms = pc.if_else(matches(texts, r"^\d{4}"), shapes, days).to_numpy(zero_copy_only=False)
    return np.where(look_like_dates(texts), forms, "")
