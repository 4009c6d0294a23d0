"""Choosing a sheet of an xlsx workbook, and reading its cells as text."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from zipfile import ZipFile

from openpyxl.utils import column_index_from_string
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from elliptic_loss.cells.names import listed, name_key
from elliptic_loss.cells.text import spell
from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.layout import Row
from elliptic_loss.io.tables.sizes import check_size

# Cells that hold only a style close themselves, and take no room.
_FILLED_CELL = re.compile(rb"""\sr=["']([A-Z]{1,3})(\d{1,10})["'][^<>/]*>""")
_HARMLESS_CELLS = 5_000_000


def sheet_rows(path: Path, name: str | None, expected: Collection[str]) -> Iterator[Row]:
    """Yield the rows of the sheet `name`, or else of the one sheet that holds the expected table."""
    _check_extent(path)
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        sheet = _choose_sheet(book, name, expected)
    # A cell merged down a column holds for all its rows, but only the first stores the value.
    left = sheet.start[1] if sheet.start else 0
    merges: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for (top, column), (bottom, right) in sheet.merged_cell_ranges or ():
        if column == right and 0 <= column - left < sheet.width:
            merges[top].append((column - left, bottom))
    held: dict[int, tuple[str, int]] = {}
    for row, values in enumerate(sheet.iter_rows()):
        cells = [spell(value) for value in values]
        held = {column: (text, bottom) for column, (text, bottom) in held.items() if row <= bottom}
        for column, (text, _) in held.items():
            cells[column] = text
        held |= {column: (cells[column], bottom) for column, bottom in merges.get(row, ())}
        yield row + 1, cells


def _check_extent(path: Path) -> None:
    """Calamine allocates the whole rectangle that a sheet's cells span, so measure it first."""
    with ZipFile(path) as archive:
        check_size(size=sum(member.file_size for member in archive.infolist()))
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
                        check_size(rows, columns)
                    tail = block[-200:]
            if rows * columns > max(_HARMLESS_CELLS, 100 * filled):
                raise InputError(
                    f"A sheet spans {rows:,} rows and {columns:,} columns but is nearly empty. "
                    "Delete the stray cells far from the table."
                )


def _choose_sheet(book: CalamineWorkbook, name: str | None, expected: Collection[str]) -> CalamineSheet:
    if name is not None:
        for title in book.sheet_names:
            if name_key(title) == name_key(name):
                return _filled_sheets(book, [title])[0]
        raise InputError(f"There is no sheet {name!r}. The sheets are {listed(book.sheet_names, 10)}.")
    visible = [sheet for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    sheets = _filled_sheets(book, [sheet.name for sheet in visible if sheet.typ == SheetTypeEnum.WorkSheet])
    sheets = [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1] or sheets
    sheets = [sheet for sheet in sheets if _names_all(sheet, expected)] or sheets
    if len(sheets) > 1:
        raise InputError(f"It has several tables: {listed(sheet.name for sheet in sheets)}. Give --sheet.")
    return sheets[0]


def _filled_sheets(book: CalamineWorkbook, titles: list[str]) -> list[CalamineSheet]:
    sheets = [book.get_sheet_by_name(title, load_merged_cells=True) for title in titles]
    if filled := [sheet for sheet in sheets if sheet.height]:
        return filled
    raise InputError("It is empty.")


def _names_all(sheet: CalamineSheet, expected: Collection[str]) -> bool:
    wanted = set(map(name_key, expected))
    return any(wanted <= set(map(name_key, cells)) for cells in islice(sheet.iter_rows(), 20))
