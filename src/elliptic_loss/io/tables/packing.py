"""Opening a table that is compressed, or alone in a zip file."""

import bz2
import gzip
import lzma
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import ZipFile, ZipInfo

from elliptic_loss.cells.names import listed
from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.layout import Opener, check_size

ZIP = b"PK\x03\x04"
_COMPRESSIONS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".feather", ".xlsx", ".xls", ".ods")


def is_workbook(archive: ZipFile) -> bool:
    return any(name.startswith("xl/") or name == "META-INF/manifest.xml" for name in archive.namelist())


def unpacked(path: Path, notes: list[str]) -> Opener | None:
    """Return the way to the file that is packed in `path`, or None if `path` is not packed."""
    with path.open("rb") as file:
        start = file.read(10)
    for signature, unpack in _COMPRESSIONS.items():
        if re.match(signature, start):
            return partial(unpack, path)
    if not start.startswith(ZIP):
        return None
    with ZipFile(path) as archive:
        if is_workbook(archive):
            return None
        files = [member for member in archive.infolist() if not _is_clutter(member)]
    tables = [member for member in files if member.filename.lower().endswith(_TABLES)] or files
    if len(tables) != 1:
        names = listed(member.filename for member in tables) or "nothing"
        raise InputError(f"It holds {names}, and not one table. Unpack it first.")
    if len(files) > 1:
        notes.append(f"Of the {len(files):,} files in {path}, only {tables[0].filename!r} was read.")
    return partial(_open_member, path, tables[0])


def check_unpacked_size(opener: Opener) -> None:
    """Count the bytes without keeping them, since gzip does not declare its size."""
    with opener() as file:
        while file.read(2**20):
            check_size(size=file.tell())


def _is_clutter(member: ZipInfo) -> bool:
    parts = PurePosixPath(member.filename).parts
    return member.is_dir() or any(part.startswith((".", "__MACOSX")) for part in parts)


def _open_member(path: Path, member: ZipInfo) -> IO[bytes]:
    with ZipFile(path) as archive:  # The member keeps the file open.
        return archive.open(member.filename)
