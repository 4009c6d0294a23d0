"""What the user says about a file's layout."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

# A line number in the source, and the cells on that line.
Row = tuple[int, list[str]]
# Opens a table's bytes at their start, unpacked. Some formats are read more than once.
Opener = Callable[[], IO[bytes]]


@dataclass(frozen=True)
class Layout:
    """A file's layout as the user's flags give it. A field that is None is detected."""

    separator: str | None = None
    header: bool | None = None
    names: tuple[str, ...] | None = None
    encoding: str | None = None
    sheet: str | None = None
