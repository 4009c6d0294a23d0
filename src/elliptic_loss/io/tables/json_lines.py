"""Reading JSON Lines, one object to a row, as text."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from elliptic_loss.cells.text import spell
from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.decoding import Text
from elliptic_loss.io.tables.layout import Row, check_size

_JSON = re.compile(r'\s*(\[\s*)?\{\s*("(\\.|[^"\\])*"\s*:|\})')
_WAY_OUT = "Save it as JSON Lines, with one object for each row on a line of its own."


def is_json(text: Text) -> bool:
    return bool(_JSON.match(text.start(2**12)))


def json_names(text: Text, whole: bool) -> list[str]:
    """Return the keys of all the objects, since a row may leave out its gaps."""
    names: dict[str, Any] = {}
    for rows, (_, record) in enumerate(_records(text), start=1):
        names |= record
        check_size(rows if whole else 0, len(names))
    if not names:
        raise InputError("It is empty.")
    if len(list(islice(_records(text), 2))) == 1 and all(isinstance(v, dict | list) for v in names.values()):
        raise InputError(f"It is a single JSON object. {_WAY_OUT}")
    return list(names)


def json_rows(text: Text, names: list[str]) -> Iterator[Row]:
    return ((line, [_cell(record.get(name)) for name in names]) for line, record in _records(text))


def _records(text: Text) -> Iterator[tuple[int, dict[str, Any]]]:
    # Arrow's reader rounds long whole numbers, and refuses a key whose values differ in type.
    for number, line in enumerate(text.lines(), start=1):
        if line.strip():
            try:
                record = json.loads(line)
            except ValueError as error:
                raise InputError(f"Line {number} is not a whole JSON object. {_WAY_OUT}") from error
            if not isinstance(record, dict):
                raise InputError(f"Line {number} is JSON, but not an object. {_WAY_OUT}")
            yield number, record


def _cell(value: Any) -> str:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else spell(value)
