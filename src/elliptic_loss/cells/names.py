"""Column names: finding the one that a user means, and telling what a name suggests."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from difflib import get_close_matches
from typing import Any

import pandas as pd

from elliptic_loss.errors import InputError

_ID_WORD = re.compile(r"(?i:(^|[\W_])(id|uid|uuid|guid)$|^id[\W_])|[a-z](ID|Id)$|^(ID|id)[A-Z][a-z]")
_INDEX = re.compile(r"unnamed:\d+|index|idx|level_0|row_?(no|num|number|names)?|#|")


def name_key(name: object) -> str:
    """The form in which names that differ only in case and spaces are equal."""
    return "".join(str(name).casefold().split())


def as_names(given: Any) -> tuple[str, ...]:
    """None, one name or several, as text."""
    return () if given is None else tuple(map(str, given if pd.api.types.is_list_like(given) else [given]))


def names_a_key(name: str) -> bool:
    return bool(_ID_WORD.search(name.strip()))


def names_an_index(name: str) -> bool:
    return bool(_INDEX.fullmatch(name_key(name)))


def listed(names: Iterable[object], most: int = 5) -> str:
    """Quote a few names for a message.

    >>> listed("abc", most=2)
    "'a', 'b' and 1 more"
    """
    quoted = [repr(str(name)[:60]) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


class ColumnFinder:
    """Looks up many names in one frame, each in constant time."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._labels: dict[str, list[Hashable]] = defaultdict(list)
        for label in frame.columns:
            self._labels[name_key(label)].append(label)

    def __contains__(self, name: object) -> bool:
        return name_key(name) in self._labels

    def __call__(self, name: object) -> Hashable:
        if name not in self:
            close = get_close_matches(name_key(name), self._labels, n=3)
            known = listed((self._labels[key][0] for key in close or self._labels), most=10)
            advice = f"Did you mean {known}?" if close else f"The columns are {known}."
            raise InputError(f"There is no column {str(name)!r}. {advice}")
        alike = self._labels[name_key(name)]
        found = [label for label in alike if str(label) == str(name)] or alike
        if len(found) > 1:
            raise InputError(f"More than one column is named {str(name)!r}: {listed(found)}. Rename one.")
        return found[0]


def split_names(frame: pd.DataFrame, given: Any) -> list[str]:
    """Read the names in a flag, where a,b means two columns unless one is called that."""
    find, names = ColumnFinder(frame), []
    for parts in (name.split(",") for name in as_names(given)):
        while parts:
            taken = next((n for n in range(len(parts), 1, -1) if ",".join(parts[:n]) in find), 1)
            if (name := ",".join(parts[:taken])) in find or name.strip():
                names.append(name if name in find else name.strip())
            parts = parts[taken:]
    return names


def possible_names(given: Iterable[str]) -> list[str]:
    """Every name that flags may mean, while the table is not yet read."""
    return [name for text in given for name in dict.fromkeys([text, *text.split(",")])]


def find_column(frame: pd.DataFrame, name: object) -> Hashable:
    """The label of the column called `name`: exactly so, or else but for case and spaces."""
    return ColumnFinder(frame)(name)
