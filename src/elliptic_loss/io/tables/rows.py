"""Gathering the rows of a text file or a sheet into batches, without dropping any data silently."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elliptic_loss.cells.names import listed
from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.headers import Heading, find_heading
from elliptic_loss.io.tables.layout import BATCH_BYTES, Layout, Row, RowBatch, batch_rows

_HEAD_ROWS = 100


def _is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


def unnamed(position: int) -> str:
    return f"Unnamed: {position}"


def below_header(rows: Iterator[Row], layout: Layout, expected: Collection[str]) -> Iterator[RowBatch]:
    """Find the header, and return the rows below it. A ragged row is refused."""
    filled = (row for row in rows if not _is_blank(row[1]))
    head = list(islice(filled, _HEAD_ROWS))
    if not head:
        raise InputError("It is empty.")
    heading = find_heading(head, layout, expected)
    return in_batches(_data_rows(chain(head, filled), heading), heading.names)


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


def in_batches(rows: Iterator[Row], names: list[str]) -> Iterator[RowBatch]:
    """Turn rows into columns a batch at a time: Python strings take ten times the memory of Arrow's."""
    names, width = [name or unnamed(position) for position, name in enumerate(names)], len(names)
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column is named {listed(twice)}. Rename them, or give --names.")
    while True:
        lines, cells, size = list[int](), list[str](), 0
        for line, row in islice(rows, batch_rows(width)):
            lines.append(line)
            cells += row
            if (size := size + len("".join(row))) > BATCH_BYTES:
                break
        if not lines:
            return
        texts = pc.utf8_trim_whitespace(pa.array(cells, pa.large_string()))
        del cells
        columns = [texts.take(np.arange(position, len(texts), width)) for position in range(width)]
        yield RowBatch(np.array(lines), pa.table(columns, names), size)
