"""Assembling the rows of a text file or a sheet into a frame, without dropping any data silently."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from elliptic_loss.cells.names import listed
from elliptic_loss.cells.text import TEXT
from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.headers import Heading, find_heading
from elliptic_loss.io.tables.layout import Layout, Row
from elliptic_loss.io.tables.sizes import check_size

_HEAD_ROWS = 100
_BATCH_CELLS = 500_000
_BATCH_ROWS = 500
_TOTAL = re.compile(r"(?i)(grand )?totals?:?|sum:?|average:?|mean:?")


def _is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


def assemble(rows: Iterator[Row], layout: Layout, expected: Collection[str]) -> pd.DataFrame:
    """Build a frame of text from the rows below the header, refusing ragged rows and a row of totals."""
    filled = (row for row in rows if not _is_blank(row[1]))
    head = list(islice(filled, _HEAD_ROWS))
    if not head:
        raise InputError("It is empty.")
    heading = find_heading(head, layout, expected)
    lines, columns = _gather(_data_rows(chain(head, filled), heading), len(heading.names))
    if not lines:
        raise InputError("It has column names but no rows.")

    named = [
        (name or f"Unnamed: {position}", pd.array(cells, dtype=TEXT))
        for position, (name, cells) in enumerate(zip(heading.names, columns, strict=True))
        if name or pc.any(pc.not_equal(cells, "")).as_py()
    ]
    if twice := [name for name, count in Counter(name for name, _ in named).items() if count > 1]:
        raise InputError(f"More than one column is named {listed(twice)}. Rename them, or give --names.")
    frame = pd.DataFrame(dict(named), index=pd.Index(lines, name="line"))
    _refuse_footer(frame)
    return frame


def _data_rows(rows: Iterator[Row], heading: Heading) -> Iterator[Row]:
    width, next_line = len(heading.names), heading.first_line
    for line, cells in rows:
        if line < heading.first_line:
            continue
        if width == 1:
            # Here an empty line is the only way to write a missing value.
            yield from ((gap, [""]) for gap in range(next_line, line))
            next_line = line + 1 + cells[0].count("\n")
        elif cells[0].startswith("# ") and (len(cells) != width or _is_blank(cells[1:])):
            continue
        if len(cells) != width:
            if len(cells) < width or not _is_blank(cells[width:]):
                raise InputError(
                    f"Line {line} has {len(cells)} cell(s) ({listed(cells, 3)}), where the table has {width} "
                    "columns. Mend or remove it, or give --separator."
                )
            cells = cells[:width]
        yield line, cells


def _gather(rows: Iterator[Row], width: int) -> tuple[list[int], list[pa.ChunkedArray]]:
    """Turn rows into columns in batches: Python strings take ten times the memory of Arrow's."""
    lines: list[int] = []
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    while True:
        cells: list[str] = []
        for line, row in islice(rows, max(_BATCH_CELLS // width, _BATCH_ROWS)):
            lines.append(line)
            cells += row
        if not cells:
            return lines, [pa.chunked_array(column, pa.large_string()) for column in chunks]
        check_size(len(lines), width)
        batch = pc.utf8_trim_whitespace(pa.array(cells, pa.large_string()))
        for position, column in enumerate(chunks):
            column.append(batch.take(np.arange(position, len(batch), width)))


def _refuse_footer(frame: pd.DataFrame) -> None:
    if len(frame) < 3 or frame.shape[1] < 2:
        return
    last = frame.iloc[-1]
    filled = np.flatnonzero(last != "")
    label = last.iloc[filled[0]]
    is_note = len(filled) == 1 < frame.shape[1] - 1 and " " in label and frame.index[-1] - frame.index[-2] > 1
    if (is_note or _TOTAL.fullmatch(label)) and (frame.iloc[:, filled[0]] == label).sum() == 1:
        raise InputError(f"Line {frame.index[-1]} ({listed([label])}) is a total or a note. Remove it.")
