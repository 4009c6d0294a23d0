"""Writing xlsx. A value that a sheet would change is written as text, or refused."""

import datetime as dt
import math
import re
from collections.abc import Callable, Iterable
from contextlib import closing
from decimal import Decimal
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from elliptic_loss.errors import InputError

SHEET_ROWS = 1_048_576
_CELL_CHARACTERS = 32_767
_DIGITS = 15
# Excel's calendar starts in 1900, and gives that year a 29th of February.
_FIRST_DAY = (1900, 3)
# XML cannot hold these, so xlsx spells them as _x0001_. Text of that look has its underscore spelled too.
_SPELLED = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def write_sheet(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    from openpyxl import Workbook  # It is slow to load, and few runs need it.
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    with closing(book.create_sheet()) as sheet:
        new = partial(WriteOnlyCell, sheet)
        for number, frame in enumerate(chunks):
            names = list(map(str, frame.columns))
            if number == 0:
                sheet.append([_cell(new, name, name) for name in names])
            for row in frame.itertuples(index=False, name=None):
                sheet.append([_cell(new, value, name) for value, name in zip(row, names, strict=True)])
    book.save(path)


def sheet_header(path: Path) -> list[str]:
    """Return the first row of a file from `write_sheet`. openpyxl and Calamine would parse all the rows."""
    with ZipFile(path) as archive, archive.open("xl/worksheets/sheet1.xml") as sheet:
        row = sheet.read(2**22).partition(b"</row>")[0].decode(errors="replace")
    return re.findall(r"<t\b[^>]*>([^<]*)</t>", row)


def _cell(new: Callable[[str], Any], value: Any, column: str) -> Any:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, float | np.floating) and math.isfinite(value):
        text, kind = str(value), "n"  # openpyxl would drop the 17th digit
    elif _survives(value):
        return value
    else:
        text, kind = _spelled(value, column), "s"  # openpyxl takes text that starts with = for a formula
    cell = new(text)
    cell.data_type = kind
    return cell


def _survives(value: Any) -> bool:
    """Say whether a sheet holds this value as it is, in a type of its own."""
    if isinstance(value, Integral | np.bool_):
        return abs(int(value)) < 10**_DIGITS
    if isinstance(value, Decimal):
        return value.is_finite() and len(value.as_tuple().digits) <= _DIGITS
    if isinstance(value, dt.date) and (value.year, value.month) < _FIRST_DAY:
        return False
    # A sheet has no time zones, and nothing finer than a millisecond.
    micro, nano = (
        getattr(value, unit, 0) or getattr(value, f"{unit}s", 0) for unit in ("microsecond", "nanosecond")
    )
    is_time = isinstance(value, dt.date | dt.time | dt.timedelta)
    return is_time and not (getattr(value, "tzinfo", None) or micro % 1000 or nano)


def _spelled(value: Any, column: str) -> str:
    # numpy prints a long array with its middle left out.
    text = str(value.tolist() if isinstance(value, np.ndarray) else value)
    text = _SPELLED.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    if (length := len(text.encode("utf-16-le")) // 2) > _CELL_CHARACTERS:
        raise InputError(
            f"Column {column[:60]!r} has a cell of {length:,} characters, and a sheet holds "
            f"{_CELL_CHARACTERS:,}. Write CSV or Parquet."
        )
    return text
