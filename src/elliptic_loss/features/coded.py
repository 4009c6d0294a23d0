"""The used columns of some rows as plain arrays, which is what encoders take."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any, NamedTuple, Self

import mmh3
import numpy as np
import pandas as pd

from elliptic_loss.cells.text import spell

UNKNOWN = -1.0


class Levels(NamedTuple):
    """A column's distinct `names`, and in `codes` which of them each row holds (-1 for a gap)."""

    names: Sequence[Any]
    codes: np.ndarray

    @classmethod
    def of(cls, cells: Any) -> Self:
        """Take a Series, an array, or a short list with None for its gaps."""
        if isinstance(cells, list):
            codes = np.array([-1 if cell is None else row for row, cell in enumerate(cells)], np.int64)
            return cls([cell or "" for cell in cells], codes)
        codes, names = pd.factorize(cells)
        return cls(names.tolist(), codes)

    def each(self, function: Callable[[Any], Any], gap: Any) -> np.ndarray:
        """Return a function of each row's level, calling it once for each distinct one."""
        return np.array([*map(function, self.names), gap], type(gap))[self.codes]


@dataclass(frozen=True)
class CodedRows:
    """Some rows, with one of the `numbers` (rows, columns) in each cell, and NaN in each gap.

    That is a quantity's value, a date's days since 1970, or a level's place among those with an indicator
    (else `UNKNOWN`). It is 0 for any other cell. `places` has each column's place, and `contents` has the
    `Levels` of each category and the Series of each text, vector or image.
    """

    numbers: np.ndarray
    places: Mapping[str, int]
    contents: Mapping[str, Any]
    _hashes: dict[str, np.ndarray] = field(default_factory=dict)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.numbers[:, self.places[name]]

    def hashes(self, name: str) -> np.ndarray:
        if name not in self._hashes:
            self._hashes[name] = hashes_of(self.contents[name] if name in self.contents else self[name])
        return self._hashes[name]


@singledispatch
def places_among(levels: Levels, known: Mapping[str, int]) -> np.ndarray:
    """Return the `numbers` of a category. With no `known` levels, none is unknown."""
    return levels.each(lambda name: known.get(name, UNKNOWN if known else 0), np.nan)


@singledispatch
def hashes_of(cells: Levels | np.ndarray) -> np.ndarray:
    """Return 31 bits for each level or number. A gap is a level of its own."""
    levels = cells if isinstance(cells, Levels) else Levels.of(cells)
    return levels.each(lambda name: mmh3.hash(spell(name).encode(), signed=False) >> 1, np.int64(0))
