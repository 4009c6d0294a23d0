"""Finding the separator of delimited text, and splitting it into rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import StringIO
from itertools import islice

from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.decoding import Text
from elliptic_loss.io.tables.layout import Row, check_size

# Commas come late: they also occur in the numbers and the prose of files that use another separator.
_SEPARATORS = "\t;|, "
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 2**21
_SPLIT_NUMBER = re.compile(r" *(-?\d+([ .]\d{3})*(,\d+)?|-?\d+(,\d{3})+(\.\d+)?)? *")
_NUMBER = r"[-+]?[\d.,]+([eE][-+]?\d+)?"


def delimited_rows(text: Text, separator: str | None, whole: bool) -> Iterator[Row]:
    """Return the rows of a text. One that is to be held `whole` is first measured against the limits."""
    sample, lines = text.start(_SAMPLE_CHARACTERS), text.lines()
    if declared := re.match(r'"?sep=(.)"?\n', sample):  # Excel's way to state the separator
        lines = (line if position else "\n" for position, line in enumerate(lines))
    separator = separator or (declared[1] if declared else _find_separator(sample))
    separator = _NAMED_SEPARATORS.get(separator, separator)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"--separator must be one character, 'tab' or 'space', not {separator!r}.")
    if whole:
        breaks = separators = 0
        for block in text.blocks():
            breaks, separators = breaks + block.count("\n"), separators + block.count(separator)
            check_size(rows=breaks - 1)
        check_size(rows=breaks - 1, columns=0 if separator == " " else separators // (breaks + 1))
    return _split(lines, separator)


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    else:
        # Strict parsing catches a quote left open, but also objects to spaces after a closing one.
        padding = re.compile(f'" +(?={re.escape(separator)}|$)')
        lines = (padding.sub('"', line) if '" ' in line else line for line in lines)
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
        for _, cells in islice(_split(StringIO(sample), separator), _SAMPLE_ROWS):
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
