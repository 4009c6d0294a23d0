"""Decoding a delimited text file, finding its separator and splitting it into rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import chardet

from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.layout import Layout, Row
from elliptic_loss.io.tables.sizes import check_size
from elliptic_loss.limits import MAX_LINE_LENGTH

# With any other code page among these, some Windows-1252 tables that have few accents are misread.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
# chardet takes a file with control characters for binary, but exports end in Ctrl-Z or separate by Ctrl-A.
_NO_CONTROLS = bytes.maketrans(bytes([*range(1, 9), *range(14, 32)]), b" " * 26)
# Commas come late: they also occur in the numbers and the prose of files that use another separator.
_SEPARATORS = "\t;|, "
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 2**21
_SPLIT_NUMBER = re.compile(r" *(-?\d+([ .]\d{3})*(,\d+)?|-?\d+(,\d{3})+(\.\d+)?)? *")
_NUMBER = r"[-+]?[\d.,]+([eE][-+]?\d+)?"


def delimited_rows(path: Path, layout: Layout, notes: list[str]) -> Iterator[Row]:
    """Return the rows of a text file. A detected encoding other than UTF-8 adds a sentence to `notes`."""
    with path.open("rb") as file:
        lines = sum(block.count(b"\n") for block in iter(lambda: file.read(2**20), b""))
    check_size(rows=lines - 1)
    text = _decode(path, layout.encoding, notes).replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"Line {line} holds a NUL character. If the file is text, give its --encoding.")
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    declared = re.match(r'"?sep=(.)"?\n', text)  # Excel's way to state the separator
    if declared:
        text = text[declared.end() - 1 :]
    separator = layout.separator or (declared[1] if declared else _find_separator(text[:_SAMPLE_CHARACTERS]))
    separator = _NAMED_SEPARATORS.get(separator, separator)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"--separator must be one character, 'tab' or 'space', not {separator!r}.")
    if separator != " ":
        check_size(rows=lines - 1, columns=text.count(separator) // (lines + 1))
    return _split(text, separator)


def _decode(path: Path, given: str | None, notes: list[str]) -> str:
    content = path.read_bytes()
    encoding = given or chardet.detect(
        content.translate(_NO_CONTROLS), max_bytes=len(content) + 1, include_encodings=_ENCODINGS
    ).get("encoding")
    if encoding is None:
        raise InputError("It holds NUL or other bytes that are not text. If it is text, give its --encoding.")
    try:
        text = content.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise InputError(f"It cannot be read as {encoding} ({error}). Give its --encoding.") from error
    if not given and not encoding.lower().startswith(("ascii", "utf-8")):
        at = found.start() if (found := re.search(r"[^\0-\x7f]", text)) else 0
        words = re.split(r'[\0- ,;|"]+', text[max(at - 20, 0) : at + 20])
        word = min(filter(None, words), key=str.isascii, default="")
        notes.append(f"{path} was read as {encoding}. If {word!r} is spelled wrongly, give its --encoding.")
    return text


def _lines(text: str) -> Iterator[str]:
    for number, line in enumerate(re.finditer(r".*\n|.+", text), start=1):
        if line.end() - line.start() > MAX_LINE_LENGTH:
            raise InputError(f"Line {number} is longer than the limit of {MAX_LINE_LENGTH:,} characters.")
        yield line[0]


def _split(text: str, separator: str) -> Iterator[Row]:
    lines = _lines(text)
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    elif '" ' in text:
        # Strict parsing catches a quote left open, but also objects to spaces after a closing one.
        padding = re.compile(f'" +(?={re.escape(separator)}|$)')
        lines = (padding.sub('"', line) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Line {line} has a stray or unclosed quote, or a huge cell ({error}).") from error


def _find_separator(sample: str) -> str:
    """Return the separator that gives most lines the same number of cells."""
    # The sniffers of DuckDB and CleverCSV split a column of numbers such as 1,5 in two.
    agreement = {separator: _agreement(sample, separator) for separator in _SEPARATORS}
    best = max(agreement, key=agreement.__getitem__)
    # One name above lines such as 1,5 or 1 500 is a single column of numbers.
    name, _, body = sample.strip().partition("\n")
    numbers = body.split("\n")[:_SAMPLE_ROWS]
    single = best in ", " and best not in name and all(map(_SPLIT_NUMBER.fullmatch, numbers))
    return "\t" if single else best


def _agreement(sample: str, separator: str) -> int:
    """Count the rows that have the commonest width, or return 0 if the separator is implausible."""
    rows: list[list[str]] = []
    with suppress(InputError):
        for _, cells in islice(_split(sample, separator), _SAMPLE_ROWS):
            if cells:
                rows.append(cells)
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    if not widths:
        return 0
    if separator == " ":
        # Spaces separate only bare numbers and words; else they are part of the cells.
        words = [word for cells in rows for word in cells]
        numbers = sum(bool(re.fullmatch(_NUMBER, word)) and word[-1] != "," for word in words)
        if 2 * numbers < len(words) or any(re.search(r"[;|]|,$|,.*,", word) for word in rows[-1]):
            return 0
    agreeing = max(widths.values())
    return agreeing if 3 * widths.total() >= len(rows) else 0
