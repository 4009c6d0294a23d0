"""Typed columns into standardised features, the space in which bridges run."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_float_dtype

from elliptic_loss.cells.names import name_key
from elliptic_loss.features.point_masses import find_point_masses
from elliptic_loss.limits import MAX_CELLS

# Features level off towards this many standard deviations, so that no outlier dominates a distance.
_CLIP = 5.0
# All categories together get this many features, or fewer in a very long table; the rarest levels go without.
_MOST_LEVELS = 512
# Heaps get room for one flag to this many levels.
_LEVELS_PER_HEAP = 4
# A rarer level teaches nothing, and its name could point at a person.
_FEWEST_ROWS = 3
# A heap's flag is low, so that the number itself remains the easier thing to learn.
_HEAP_HEIGHT = 0.3
_DAY = np.timedelta64(1, "D")
_CYCLES_IN_DAYS = (1.0, 7.0, 365.2425)


@dataclass(frozen=True)
class Number:
    """A column's value, or with a `period` in days a date's place in that cycle, standardised."""

    column: int
    centre: float
    spread: float
    period: float = 0.0
    phase: float = 0.0


@dataclass(frozen=True)
class Levels:
    column: int
    names: tuple[str, ...]


@dataclass(frozen=True)
class Heap:
    column: int
    value: float


@dataclass(frozen=True)
class Encoder:
    """Numbers first, then a flag for each column that had gaps, each heap and each category level.

    >>> table = pd.DataFrame({"age": [20.0, 30.0, 40.0, None], "town": ["a", "a", "a", "b"]})
    >>> Encoder.fit(table).transform(table).shape
    (4, 3)
    """

    numbers: tuple[Number, ...]
    gaps: tuple[int, ...]
    heaps: tuple[Heap, ...]
    levels: tuple[Levels, ...]

    @classmethod
    def fit(cls, table: pd.DataFrame, flag_heaps: bool = True) -> Self:
        numbers, gaps, heaps, counts = [], [], [], []
        # Features follow the columns' names, so that the order of a file's columns changes no result.
        order = sorted(range(table.shape[1]), key=lambda index: _natural(table.columns[index]))
        for rank, index in enumerate(order):
            column = table.iloc[:, index]
            if 0 < column.isna().sum() < len(column):
                gaps.append(index)
            if flag_heaps and is_float_dtype(column):
                heaps += [(-n, rank, value) for value, n in find_point_masses(_single(column)).items()]
            if is_float_dtype(column) or is_datetime64_any_dtype(column):
                numbers += _numbers(index, column)
            else:
                sizes = column.value_counts()
                counts += [(-n, rank, str(level)) for level, n in sizes[sizes >= _FEWEST_ROWS].items()]
        levels: dict[int, list[str]] = {}
        room = min(_MOST_LEVELS, MAX_CELLS // max(len(table), 1))
        commonest_levels, commonest_heaps = sorted(counts)[:room], sorted(heaps)[: room // _LEVELS_PER_HEAP]
        for _, rank, level in sorted(commonest_levels, key=lambda entry: entry[1:]):
            levels.setdefault(order[rank], []).append(level)
        return cls(
            tuple(numbers),
            tuple(gaps),
            tuple(Heap(order[rank], value) for _, rank, value in commonest_heaps),
            tuple(Levels(i, tuple(n)) for i, n in levels.items()),
        )

    @property
    def width(self) -> int:
        """At least one, so that a table with nothing to learn from still gets a constant model."""
        levels = sum(len(levels.names) for levels in self.levels)
        return max(len(self.numbers) + len(self.gaps) + len(self.heaps) + levels, 1)

    def transform(self, table: pd.DataFrame) -> np.ndarray:
        """Return float32 features. A missing number sits at the centre, and a new level is all zeros."""
        features = np.zeros((len(table), self.width), np.float32)
        for position, number in enumerate(self.numbers):
            values = _values(table.iloc[:, number.column], number.period, number.phase)
            with np.errstate(over="ignore"):
                z = np.nan_to_num((values - number.centre) / number.spread).clip(-1e6, 1e6)
            features[:, position] = z / np.hypot(1, z / _CLIP)
        start = len(self.numbers) + len(self.gaps)
        features[:, len(self.numbers) : start] = table.iloc[:, list(self.gaps)].isna()
        heaped = {index: _single(table.iloc[:, index]) for index in {heap.column for heap in self.heaps}}
        for heap in self.heaps:
            features[heaped[heap.column] == heap.value, start] = _HEAP_HEIGHT
            start += 1
        for levels in self.levels:
            codes = pd.Index(levels.names).get_indexer(table.iloc[:, levels.column])
            rows = np.flatnonzero(codes >= 0)
            features[rows, start + codes[rows]] = 1
            start += len(levels.names)
        return features


def _natural(name: object) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name_key(name))


def _single(column: pd.Series) -> np.ndarray:
    """Round to single precision, so that 0.1 is one value whichever type a file stored it in."""
    with np.errstate(over="ignore"):
        return column.to_numpy(np.float32).astype(np.float64)


def _values(column: pd.Series, period: float = 0.0, phase: float = 0.0) -> np.ndarray:
    if not is_datetime64_any_dtype(column):
        return column.to_numpy(np.float64)
    days = (column.to_numpy("datetime64[ms]") - np.datetime64(0, "ms")) / _DAY
    return np.sin(2 * np.pi * (days % period / period + phase)) if period else days


def _numbers(index: int, column: pd.Series) -> list[Number]:
    column = column.dropna()
    if column.empty:
        return []
    views = [(0.0, 0.0)]
    if is_datetime64_any_dtype(column):
        # A cycle seen only once cannot be told from a trend.
        span = np.ptp(_values(column))
        views += [
            (period, phase) for period in _CYCLES_IN_DAYS if span >= 2 * period for phase in (0.0, 0.25)
        ]
    numbers = []
    for period, phase in views:
        centre, spread = centre_and_spread(_values(column, period, phase))
        if spread > (1e-6 if period else 0):
            numbers.append(Number(index, centre, spread, period, phase))
    return numbers


def centre_and_spread(values: np.ndarray) -> tuple[float, float]:
    """Return the mean and standard deviation, after pulling in the outer hundredth on each side."""
    low, high = np.quantile(values, 0.01, method="higher"), np.quantile(values, 0.99, method="lower")
    inner = values.clip(low, high) if low < high else values
    size = np.abs(inner).max()
    if inner.min() == inner.max():
        return float(inner[0]), 0.0
    # Dividing first keeps the squares of huge or minute values within range.
    return float((inner / size).mean() * size), float((inner / size).std() * size)
