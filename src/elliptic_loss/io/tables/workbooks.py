"""Choosing a sheet of an xlsx, xls or ods workbook, and reading its cells as text."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice
from typing import IO

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from elliptic_loss.cells.names import listed, name_key
from elliptic_loss.cells.text import spell
from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.extents import check_workbook
from elliptic_loss.io.tables.layout import Row


def sheet_rows(file: IO[bytes], name: str | None, expected: Collection[str]) -> Iterator[Row]:
    """Yield the rows of the sheet `name`, or else of the one sheet that holds the expected table."""
    ods_merges = check_workbook(file)
    file.seek(0)
    with CalamineWorkbook.from_filelike(file) as book:
        sheet = _choose_sheet(book, name, expected, load_merges=ods_merges is None)
    # A cell merged down a column holds for all its rows, but only the first stores the value.
    left = sheet.start[1] if sheet.start else 0
    merges: dict[int, list[tuple[int, int]]] = defaultdict(list)
    ranges = sheet.merged_cell_ranges if ods_merges is None else ods_merges[sheet.name]
    for (top, column), (bottom, right) in ranges or ():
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


def _choose_sheet(
    book: CalamineWorkbook, name: str | None, expected: Collection[str], load_merges: bool
) -> CalamineSheet:
    if name is not None:
        for title in book.sheet_names:
            if name_key(title) == name_key(name):
                return _filled_sheets(book, [title], load_merges)[0]
        raise InputError(f"There is no sheet {name!r}. The sheets are {listed(book.sheet_names, 10)}.")
    visible = [sheet for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    sheets = _filled_sheets(
        book, [sheet.name for sheet in visible if sheet.typ == SheetTypeEnum.WorkSheet], load_merges
    )
    sheets = [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1] or sheets
    sheets = [sheet for sheet in sheets if _names_all(sheet, expected)] or sheets
    if len(sheets) > 1:
        raise InputError(f"It has several tables: {listed(sheet.name for sheet in sheets)}. Give --sheet.")
    return sheets[0]


def _filled_sheets(book: CalamineWorkbook, titles: list[str], load_merges: bool) -> list[CalamineSheet]:
    sheets = [book.get_sheet_by_name(title, load_merged_cells=load_merges) for title in titles]
    if filled := [sheet for sheet in sheets if sheet.height]:
        return filled
    raise InputError("It is empty.")


def _names_all(sheet: CalamineSheet, expected: Collection[str]) -> bool:
    wanted = set(map(name_key, expected))
    return any(wanted <= set(map(name_key, cells)) for cells in islice(sheet.iter_rows(), 20))
