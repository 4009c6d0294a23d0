"""Finding, in a file's first rows, where the table starts and whether it has a header."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from elliptic_loss.cells.dates import look_like_dates
from elliptic_loss.cells.names import listed, name_key
from elliptic_loss.cells.numbers import Numbers
from elliptic_loss.cells.text import VALUE_GAPS, ColumnText
from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.layout import Layout, Row, check_size

_MOST_TITLE_ROWS = 10
_MADE_UP_NAME = re.compile(r"column_\d+")


@dataclass(frozen=True)
class Heading:
    """A table's heading: the column names ('' where there is none), and the line where the data starts."""

    names: list[str]
    first_line: int


def find_heading(head: list[Row], layout: Layout, expected: Collection[str]) -> Heading:
    """Find the column names below any titles in `head`, the first rows that are not blank."""
    head = [(line, [cell.strip() for cell in cells]) for line, cells in head]
    width = _width([cells for _, cells in head])
    check_size(columns=width)
    known = {name_key(name) for name in (*expected, *(layout.names or ()))}
    full = [(line, cells[:width]) for line, cells in head if len(cells) >= width and not any(cells[width:])]
    # Spreadsheets pad a title with empty cells, up to the table's width.
    fullest = max(_filled(cells) for _, cells in full)
    start = next(i for i, (_, cells) in enumerate(full) if not _may_be_title(cells, fullest, known))
    start = _named_row([cells for _, cells in full[:_MOST_TITLE_ROWS]], known, start)
    line, first = full[start]

    header = layout.header
    if header is None:
        header = _is_header(first, [cells for _, cells in full[start + 1 :]], known)
    if header is None and (layout.names or any(map(_MADE_UP_NAME.fullmatch, known))) and len(full) == 1:
        header = False
    if header is None:
        raise InputError(
            f"Line {line} ({listed(first)}) may be column names or data. Give --header or --no-header."
        )
    if not header:
        # Without a header below it, only a lone piece of text can be taken for a title.
        above_values = _are_values([first])[0, 0] == 1
        data = (n for n, cells in head if n == line or not _is_remark(cells, above_values))
        line = next(data)

    if layout.names and len(layout.names) != width:
        raise InputError(f"--names gives {len(layout.names)} names, but the table has {width} columns.")
    names = [first[0].removeprefix("# "), *first[1:]] if header else [f"column_{i + 1}" for i in range(width)]
    return Heading(list(layout.names or names), line + header)


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _width(rows: list[list[str]]) -> int:
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    if 3 * widths.total() < len(rows):
        return 1
    width = widths.most_common(1)[0][0]
    # Data lines may end in a separator that the header lacks.
    if width - 1 in widths and not any(cells[-1] for cells in rows if len(cells) == width):
        return width - 1
    return width


def _is_remark(cells: list[str], above_values: bool) -> bool:
    alone = len(cells) == 1 or (above_values and not any(cells[1:]))
    return cells[0].startswith("# ") or (alone and _are_values([cells[:1]])[0, 0] == 0)


def _named_row(rows: list[list[str]], known: set[str], default: int) -> int:
    """Return the first row that holds a known name and has only text above it, or else `default`."""
    for position, cells in enumerate(rows[default:], start=default):
        if (_are_values([cells]) == 1).any():
            break
        if any(name_key(cell) in known for cell in cells if cell):
            return position
    return default


def _may_be_title(cells: list[str], fullest: int, known: set[str]) -> bool:
    named = any(name_key(cell) in known for cell in cells if cell)
    return not named and not cells[-1] and _filled(cells) <= max(1, fullest // 2) < fullest


def _are_values(rows: list[list[str]]) -> np.ndarray:
    """Return, for each cell, 1 for a number or a date, 0 for other text, and NaN for a missing value."""
    cells = ColumnText.of(pd.Series([cell for row in rows for cell in row], dtype=object)).without(VALUE_GAPS)
    is_value = Numbers.of(cells).valid | look_like_dates(cells.texts)
    return cells.spread(is_value, np.nan).reshape(len(rows), -1)


def _is_header(first: list[str], body: list[list[str]], known: set[str]) -> bool | None:
    """Say whether `first` is a header, or return None if the evidence is mixed."""
    kinds = _are_values([first, *body])
    named = np.array([bool(cell) and name_key(cell) in known for cell in first])
    if (named & (kinds[0] != 1)).any() or named.sum() > 1:
        return True
    if named.any():
        return None
    if not body:
        return False if (kinds[0] == 1).any() else None if known else True
    columns = [Counter(map(name_key, column)) for column in zip(*body, strict=True)]
    recurs = np.array([name_key(cell) in seen for cell, seen in zip(first, columns, strict=True)])
    of_values = (kinds[1:] == 1).sum(axis=0) > (kinds[1:] == 0).sum(axis=0)
    words, values = of_values & (kinds[0] == 0), of_values & (kinds[0] == 1)
    repeated = recurs & (kinds[0] == 0)
    if words.any():
        # A header repeated further down recurs in every column; a row of data only in some.
        return True if words.sum() > values.sum() and (repeated.all() or not repeated.any()) else None
    if values.any():
        numbered = _may_number_columns([cell for cell, value in zip(first, values, strict=True) if value])
        return None if (numbered or not first[0]) and not repeated.any() else False
    if any(map(_MADE_UP_NAME.fullmatch, known)) or 2 * repeated.sum() > len(first):
        return False
    # A cell that never recurs, above a column in which nearly all do, is a name.
    settled = any(20 * list(seen.values()).count(1) < len(body) for seen in columns)
    return True if settled and not repeated.any() else None


def _may_number_columns(cells: list[str]) -> bool:
    """Say whether numbers or dates could be column names, as 0, 1, 2, years, days and wavelengths are."""
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    if len(cells) < 2 or not np.isfinite(numbers).all():
        return len(cells) > 2 and bool(np.isnan(numbers).all()) and cells == sorted(set(cells))
    steps = np.diff(numbers)
    even = np.allclose(steps, steps[0]) and (len(cells) > 2 or cells == ["0", "1"])
    return bool((steps > 0).all() and (even or len(cells) > 7 or 1900 <= numbers[0] < numbers[-1] <= 2100))
