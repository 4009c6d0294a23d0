"""Measuring a workbook before Calamine loads it.

Calamine allocates the whole rectangle that a sheet's cells span, and copies a shared or repeated text into
every cell that has it. A small file can so fill the memory.
"""

import re
from collections import defaultdict
from io import StringIO
from typing import IO
from xml.parsers import expat
from zipfile import ZipFile

import numpy as np

from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.layout import check_size
from elliptic_loss.io.tables.packing import ZIP, is_workbook

# By sheet, the first and last (row, column) of each merged range.
Merges = dict[str, list[tuple[tuple[int, int], tuple[int, int]]]]

# Cells that hold only a style close themselves, and take no room.
_FILLED_CELL = re.compile(rb"""\sr=["']([A-Z]{1,3})(\d{1,10})["'][^<>/]*>""")
_SHARED_CELL = re.compile(rb"""t=["']s["'][^<>]*>\s*<(?:\w+:)?v>\s*(\d{1,10})""")
_SHARED_STRING = re.compile(rb"<(?:\w+:)?si[\s/>]")
_HARMLESS_CELLS = 5_000_000
_ODS_CELLS = ("table:table-cell", "table:covered-table-cell")


def check_workbook(file: IO[bytes]) -> Merges | None:
    """Refuse a workbook that is past the limits. Return the merges of an ods, which Calamine lacks."""
    file.seek(0)
    if file.read(len(ZIP)) != ZIP:
        _check_xls(file)
        return None
    with ZipFile(file) as archive:
        check_size(size=sum(member.file_size for member in archive.infolist()))
        if not is_workbook(archive) or "xl/workbook.bin" in archive.namelist():
            raise InputError(
                "It is an xlsb workbook, or a zip file in another. Save it as xlsx, or unpack it."
            )
        if "content.xml" not in archive.namelist():
            _check_xlsx(archive)
            return None
        with archive.open("content.xml") as content:
            return _OdsSurvey(content).merges


def _check_span(rows: int, columns: int, filled: int) -> None:
    if rows * columns > max(_HARMLESS_CELLS, 100 * filled):
        raise InputError(
            f"A sheet spans {rows:,} rows and {columns:,} columns but is nearly empty. "
            "Delete the stray cells far from the table."
        )


def _check_xls(file: IO[bytes]) -> None:
    import xlrd  # It holds a shared text once. Few runs need it.

    file.seek(0)
    try:
        book = xlrd.open_workbook(file_contents=file.read(), logfile=StringIO(), ragged_rows=True)
    except Exception as error:  # Damaged files make xlrd raise errors of many types.
        raise InputError(
            "It is a damaged xls or password-protected workbook. Save it as plain xlsx or CSV."
        ) from error
    rows = (sheet.row_values(row) for sheet in book.sheets() for row in range(sheet.nrows))
    check_size(size=sum(len(cell) for row in rows for cell in row if isinstance(cell, str)))


def _check_xlsx(archive: ZipFile) -> None:
    from openpyxl.utils import column_index_from_string

    shared = b"".join(archive.read(name) for name in archive.namelist() if "sharedstrings" in name.lower())
    starts = np.fromiter((found.start() for found in _SHARED_STRING.finditer(shared)), np.int64)
    lengths, size = np.append(np.diff(starts, append=len(shared)), 0), 0
    for member in archive.namelist():
        if "worksheets/" not in member:
            continue
        rows = columns = filled = 0
        with archive.open(member) as sheet:
            tail = b""
            while block := sheet.read(2**22):
                if found := _FILLED_CELL.findall(tail + block):
                    letters, numbers = map(set, zip(*found, strict=True))
                    rows = max(rows, *map(int, numbers))
                    columns = max(columns, *(column_index_from_string(c.decode()) for c in letters))
                    filled += len(found)
                used = np.fromiter(map(int, _SHARED_CELL.findall(tail + block)), np.int64)
                size += int(lengths.take(used, mode="clip").sum())
                check_size(rows, columns, size)
                tail = block[-200:]
        _check_span(rows, columns, filled)


class _OdsSurvey:
    """One pass over the content of an ods, in which a row, a cell or a space may stand for millions."""

    def __init__(self, content: IO[bytes]) -> None:
        self.merges: Merges = defaultdict(list)
        self._size = self._cell_size = self._row_repeats = self._repeats = 0
        self._begin_sheet("")
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.ParseFile(content)

    def _begin_sheet(self, name: str) -> None:
        self._sheet = name
        self._row = self._column = self._height = self._width = self._filled = 0

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        def count(name: str) -> int:
            given = attributes.get(name, "")
            return int(given[:20]) if given.isdecimal() else 1

        if tag == "table:table":
            self._begin_sheet(attributes.get("table:name", ""))
        elif tag == "table:table-row":
            self._column, self._row_repeats = 0, count("table:number-rows-repeated")
        elif tag in _ODS_CELLS:
            self._repeats = count("table:number-columns-repeated")
            self._cell_size = sum(
                len(v) for name, v in attributes.items() if name.endswith(("value", "formula"))
            )
            if (rows := count("table:number-rows-spanned")) > 1:
                last = self._row + rows - 1, self._column + count("table:number-columns-spanned") - 1
                self.merges[self._sheet].append(((self._row, self._column), last))
        elif tag == "text:s":
            self._cell_size += count("text:c")

    def _text(self, text: str) -> None:
        self._cell_size += len(text) if self._cell_size or text.strip() else 0

    def _end(self, tag: str) -> None:
        if tag in _ODS_CELLS:
            self._column += self._repeats
            if self._cell_size:
                copies = self._repeats * self._row_repeats
                self._filled, self._size = self._filled + copies, self._size + copies * self._cell_size
                self._height, self._width = self._row + self._row_repeats, max(self._width, self._column)
                check_size(self._height, self._width, self._size)
        elif tag == "table:table-row":
            self._row += self._row_repeats
        elif tag == "table:table":
            _check_span(self._height, self._width, self._filled)
