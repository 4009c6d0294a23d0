"""Opening a table file, whatever its format."""

import zlib
from collections.abc import Collection
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from elliptic_loss.errors import InputError, prefixed
from elliptic_loss.io.tables.delimited import delimited_rows
from elliptic_loss.io.tables.layout import Layout
from elliptic_loss.io.tables.parquet import read_parquet
from elliptic_loss.io.tables.rows import assemble
from elliptic_loss.io.tables.sizes import check_size
from elliptic_loss.io.tables.workbooks import sheet_rows

_DETECT = Layout()
# zipfile raises RuntimeError for encrypted members and unknown compression.
_DAMAGE = (CalamineError, BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError, pa.ArrowException)
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an xls or password-protected workbook. Save it as plain xlsx or CSV",
    b"\x1f\x8b": "compressed. Unpack it first",
}


def read_table(
    path: str | Path, layout: Layout = _DETECT, expected: Collection[str] = (), notes: list[str] | None = None
) -> pd.DataFrame:
    """Read delimited text, Parquet or xlsx into a frame whose index is the line in the source.

    Cells of text files and sheets come back as stripped text, '' where empty. `expected` holds column
    names that are known already, which help to find the header and the sheet. Sentences for the user, such
    as which encoding was guessed, are added to `notes`.
    """
    path = Path(path)
    try:
        with prefixed(path):
            return _read(path, layout, expected, [] if notes is None else notes)
    except _DAMAGE as error:
        raise InputError(f"{path}: It is damaged, or is not a table ({error}).") from error
    except OSError as error:
        raise InputError(f"{path}: It cannot be read ({error.strerror or error}).") from error


def _read(path: Path, layout: Layout, expected: Collection[str], notes: list[str]) -> pd.DataFrame:
    check_size(size=path.stat().st_size)
    if not path.is_file():
        raise InputError("It is not a file.")
    with path.open("rb") as file:
        start = file.read(5)
    # The content decides, since exports are often named for a format that they are not in.
    if start == b"PAR1\x15" or path.suffix.lower() == ".parquet":
        return read_parquet(path)
    if start.startswith(b"PK\x03\x04"):
        return assemble(sheet_rows(path, layout.sheet, expected), layout, expected)
    for signature, description in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise InputError(f"It is {description}.")
    return assemble(delimited_rows(path, layout, notes), layout, expected)
