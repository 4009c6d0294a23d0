"""Writing tables that are safe to open in a spreadsheet."""

import os
import re
from pathlib import Path
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from elliptic_loss.errors import InputError
from elliptic_loss.files import replacing

_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
_FORMULA = re.compile(r"\s*[=+@-].", re.DOTALL)
_SIGNED_NUMBER = re.compile(r"\s*[+-][\d.,]+([eE][+-]?\d+)?%?")
_SHEET_ROWS = 1_048_576


def check_writable_table(path: str | Path) -> None:
    """Refuse a path that `write_table` could not write, before any work is spent."""
    path = Path(path)
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: The name must end in one of {', '.join(_SUFFIXES)}.")
    if path.is_dir():
        raise InputError(f"{path}: It is a folder.")
    if not path.parent.is_dir():
        raise InputError(f"{path}: The folder {path.parent} does not exist.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: The folder {path.parent} is not writable.")


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame`, without its index, in the format that the extension names."""
    check_writable_table(path)
    suffix = Path(path).suffix.lower()
    try:
        with replacing(path) as scratch:
            if suffix == ".parquet":
                frame.rename(columns=str).to_parquet(scratch, index=False)
            elif suffix == ".xlsx":
                _write_sheet(frame, scratch)
            else:
                _write_text(frame, scratch, "\t" if suffix == ".tsv" else ",")
    except OSError as error:
        raise InputError(f"{path}: It cannot be written ({error.strerror or error}).") from error


def _escape_formula(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula (CSV injection)."""
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _SIGNED_NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def _write_text(frame: pd.DataFrame, path: Path, separator: str) -> None:
    safe = frame.rename(columns=_escape_formula)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind in "OU":
            safe.isetitem(position, pd.Series(map(_escape_formula, column), index=frame.index, dtype=object))
    safe.to_csv(path, sep=separator, index=False)


def _write_sheet(frame: pd.DataFrame, path: Path) -> None:
    if len(frame) >= _SHEET_ROWS:
        raise InputError(f"A sheet holds {_SHEET_ROWS - 1:,} rows, not {len(frame):,}. Write CSV or Parquet.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        if not pd.api.types.is_scalar(value) or isinstance(value, bytes) or getattr(value, "tzinfo", None):
            value = str(value)
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        text.data_type = "s"  # openpyxl takes text that starts with = for a formula
        return text

    sheet.append([cell(str(name)) for name in frame.columns])
    for row in frame.itertuples(index=False, name=None):
        sheet.append([cell(value) for value in row])
    book.save(path)
