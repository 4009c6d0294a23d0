"""Opening a table file, whatever its format."""

import lzma
import re
import struct
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from elliptic_loss.cells.text import TEXT
from elliptic_loss.errors import InputError, prefixed
from elliptic_loss.io.tables.columnar import parquet_batches
from elliptic_loss.io.tables.decoding import open_text
from elliptic_loss.io.tables.delimited import delimited_rows
from elliptic_loss.io.tables.feather import feather_batches
from elliptic_loss.io.tables.footers import refuse_footer, tail_rows
from elliptic_loss.io.tables.json_lines import is_json, json_names, json_rows
from elliptic_loss.io.tables.layout import Layout, Opener, RowBatch, batch_rows, check_size
from elliptic_loss.io.tables.packing import ZIP, check_unpacked_size, unpacked
from elliptic_loss.io.tables.rows import below_header, in_batches, unnamed
from elliptic_loss.io.tables.workbooks import sheet_rows

NO_ROWS = "It has column names but no rows."
_DETECT = Layout()
_DAMAGE = (
    *(CalamineError, ExpatError, UnicodeError, pa.ArrowException, struct.error),
    # zipfile raises RuntimeError for encrypted members and unknown compression.
    *(BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError),
)
_XLS = b"\xd0\xcf\x11\xe0"
_OTHER_FORMATS = {
    rb"\x1f\x8b|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\0 ][0 ][0\0]": (
        "packed twice, or as tar, zstd, 7z or rar. Unpack it first"
    ),
    rb"FEA1(?s:.*)\0": "Feather of version 1. Save it as version 2, Parquet or CSV",
}


@dataclass(frozen=True)
class TableFile:
    """A table whose format is known. Each call of `batches` goes through its rows from the start.

    It is `typed` if its columns have types and are not all text, and `laid_out` if people may have added
    titles and totals to it.
    """

    batches: Callable[[], Iterator[RowBatch]]
    typed: bool = False
    laid_out: bool = False

    def frame(self, batches: Sequence[RowBatch]) -> pd.DataFrame:
        cells = pa.concat_tables(batch.cells for batch in batches)
        lines = np.concatenate([batch.lines for batch in batches])
        frame = cells.to_pandas(
            integer_object_nulls=True, types_mapper=None if self.typed else lambda _: TEXT
        )
        frame.index = pd.Index(lines, name="line")
        return frame

    def blank_columns(self, frame: pd.DataFrame) -> list[str]:
        """Return the columns that have neither a name nor a cell."""
        nameless = [name for position, name in enumerate(frame) if name == unnamed(position)]
        return [name for name in nameless if self.laid_out and (frame[name] == "").all()]


def read_table(
    path: str | Path, layout: Layout = _DETECT, expected: Collection[str] = (), notes: list[str] | None = None
) -> pd.DataFrame:
    """Read a table, within the limits, into a frame whose index is the line in the source.

    Cells of text files and sheets come back as stripped text, '' where empty. `expected` holds column
    names that are known already, which help to find the header and the sheet. Sentences for the user, such
    as which encoding was guessed, are added to `notes`.
    """
    with explained(path := Path(path)):
        file = open_table(path, layout, expected, [] if notes is None else notes, whole=True)
        frame = file.frame(_held(file.batches()))
        frame = frame.drop(columns=file.blank_columns(frame))
        if file.laid_out:
            rows, step = len(frame), batch_rows(width := frame.shape[1])
            starts = range(0, rows, step)
            refuse_footer(
                frame.tail(tail_rows(width)), rows, lambda: (frame.iloc[i : i + step] for i in starts)
            )
        return frame


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading `path` into a message that names it."""
    try:
        with prefixed(path):
            yield
    except _DAMAGE as error:
        raise InputError(f"{path}: It is damaged, or is not a table ({error}).") from error
    except OSError as error:
        raise InputError(f"{path}: It cannot be read ({error.strerror or error}).") from error


def _held(batches: Iterator[RowBatch]) -> list[RowBatch]:
    held, rows, size = [], 0, 0
    for batch in batches:
        rows, size = rows + len(batch.lines), size + batch.size
        check_size(rows, batch.cells.num_columns, size)
        held.append(batch)
    if not held:
        raise InputError(NO_ROWS)
    return held


def open_table(
    path: Path, layout: Layout, expected: Collection[str], notes: list[str], whole: bool
) -> TableFile:
    """Tell the format. A table that can stream may have any length, unless it is to be held `whole`."""
    size = path.stat().st_size
    if not path.is_file():
        raise InputError("It is not a file.")
    packed = unpacked(path, notes)
    opener: Opener = packed or (lambda: path.open("rb"))
    with opener() as file:
        start = file.read(512)
    # The content decides, since exports are often named for a format that they are not in.
    is_parquet = start.startswith(b"PAR1\x15") or path.suffix.lower() == ".parquet"
    is_feather, is_book = start.startswith(b"ARROW1\0\0"), start.startswith((ZIP, _XLS))
    # These formats are read out of order, which a packed file allows only from memory.
    in_memory = packed and (is_parquet or is_feather or is_book)
    if whole or is_book or in_memory:
        check_size(size=size)
        if packed:
            check_unpacked_size(packed)
    if in_memory:
        with opener() as file:
            opener = partial(BytesIO, file.read())

    if is_parquet or is_feather:

        def typed() -> Iterator[RowBatch]:
            with opener() as file:
                yield from (feather_batches if is_feather else parquet_batches)(file, whole)

        return TableFile(typed, typed=True)
    if is_book:
        with opener() as file:
            held = _held(below_header(sheet_rows(file, layout.sheet, expected), layout, expected))
        return TableFile(lambda: iter(held), laid_out=True)
    for signature, description in _OTHER_FORMATS.items():
        if re.match(signature, start):
            raise InputError(f"It is {description}.")
    text = open_text(opener, layout.encoding, path, notes)
    if is_json(text):
        names = json_names(text, whole)
        return TableFile(lambda: in_batches(json_rows(text, names), names))
    return TableFile(
        lambda: below_header(delimited_rows(text, layout.separator, whole), layout, expected), laid_out=True
    )
