"""Writing tables that are safe to open in a spreadsheet, a chunk at a time."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from elliptic_loss.errors import InputError
from elliptic_loss.files import replacing
from elliptic_loss.io.tables.sheets import SHEET_ROWS, sheet_header, write_sheet
from elliptic_loss.limits import MAX_LINE_LENGTH

_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
_FORMULA = re.compile(r"\s*[=+@-].", re.DOTALL)
_SIGNED_NUMBER = re.compile(r"\s*[+-][\d.,]+([eE][+-]?\d+)?%?")


def check_writable_table(path: str | Path, rows: int = 0) -> None:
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
    if path.suffix.lower() == ".xlsx" and rows >= SHEET_ROWS:
        raise InputError(f"A sheet holds {SHEET_ROWS - 1:,} rows, not {rows:,}. Write CSV or Parquet.")


def write_table(frame: pd.DataFrame, path: str | Path, encoding: str = "utf-8") -> None:
    """Write `frame`, without its index, in the format that the extension names."""
    check_writable_table(path, len(frame))
    write_chunks([frame], path, {}, encoding)


def write_chunks(
    chunks: Iterable[pd.DataFrame],
    path: str | Path,
    types: Mapping[str, pa.DataType],
    encoding: str = "utf-8",
) -> None:
    """Write frames with the same columns as one table, which appears whole or not at all.

    `types` are for the columns whose type the first chunk may not show, as when it has only gaps.
    """
    suffix = Path(path).suffix.lower()
    try:
        with replacing(path) as scratch:
            if suffix == ".parquet":
                _write_parquet((chunk.rename(columns=str) for chunk in chunks), scratch, types)
            elif suffix == ".xlsx":
                write_sheet(chunks, scratch)
            else:
                _write_text(iter(chunks), scratch, "\t" if suffix == ".tsv" else ",", encoding)
    except OSError as error:
        raise InputError(f"{path}: It cannot be written ({error.strerror or error}).") from error


def ends_in_columns(path: Path, names: Sequence[str]) -> bool:
    """Say whether `path` is a table as they are written here, with these columns last. No row is read."""
    try:
        if path.suffix.lower() == ".parquet":
            header = pq.read_schema(path).names
        elif path.suffix.lower() == ".xlsx":
            header = sheet_header(path)
        else:
            with path.open(encoding="utf-8", errors="replace") as file:
                header = re.split(r"[,;\t]", file.readline(MAX_LINE_LENGTH).rstrip())
    except (OSError, KeyError, BadZipFile, pa.ArrowException):
        return False
    return header[-len(names) :] == list(names)


def _write_parquet(chunks: Iterator[pd.DataFrame], path: Path, types: Mapping[str, pa.DataType]) -> None:
    first = next(chunks)
    shown = pa.Schema.from_pandas(first, preserve_index=False)
    schema = pa.schema([(field.name, types.get(field.name, field.type)) for field in shown])
    tables = (pa.Table.from_pandas(chunk, schema, preserve_index=False) for chunk in chain([first], chunks))
    start = next(tables)
    with pq.ParquetWriter(path, start.schema) as writer:
        for table in chain([start], tables):
            writer.write_table(table)


def _escape_formula(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula (CSV injection)."""
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _SIGNED_NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def _write_text(chunks: Iterator[pd.DataFrame], path: Path, separator: str, encoding: str) -> None:
    start = list(islice(chunks, 2))
    # pandas leaves out the time where a whole column has none, which would differ from chunk to chunk.
    by_cell = "OU" if len(start) == 1 else "OUMm"
    for number, frame in enumerate(chain(start, chunks)):
        safe = frame.rename(columns=_escape_formula)
        for position, (_, column) in enumerate(frame.items()):
            if column.dtype.kind in by_cell:
                safe.isetitem(position, pd.Series(map(_escape_formula, column), frame.index, dtype=object))
        safe.to_csv(path, sep=separator, index=False, header=number == 0, mode="a", encoding=encoding)
