"""The part of a row's distance from the training data that its features cannot show.

Features are clipped, gaps are filled with the mean, and an unknown level is all zeros. So in the features, a
wild value looks merely large, and a blank row looks more typical than any real one.
"""

import math
from collections.abc import Callable
from typing import Self

import numpy as np
import pandas as pd

from elliptic_loss.arrays import in_blocks
from elliptic_loss.features.coded import CodedRows
from elliptic_loss.features.featurizer import Featurizer
from elliptic_loss.features.quantiles import quantities_of
from elliptic_loss.privacy import microaggregated
from elliptic_loss.stored import Record

# A column's usual range leaves out this share on each side, where a normal one is 2.58 deviations out.
_TAIL, _DEVIATIONS = 0.005, 2.58
_MOST_ROWS, _ROWS_AT_ONCE, _LARGEST = 20_000, 2_048, 1e6


class UsualValues(Record):
    """What one column usually holds.

    Attributes:
        column: Its name.
        blank: The share of rows that have a gap, or a level with no feature. It is never 0.
        marks: For numbers and dates, the low end, the middle and the high end of the usual range.
    """

    column: str
    blank: float
    marks: tuple[float, float, float] | None = None


class Novelty(Record, dict=True):
    """A measure of how far beyond the usual ranges a row lies, and how unusual its gaps and levels are.

    It is in the units of the features, and is 0 for most training rows. A gap that occurs in the share p of
    them counts as a deviation of 2·√(−ln p). `usual_gaps` is the sum of those squares that is still ordinary.
    """

    columns: tuple[UsualValues, ...]
    usual_gaps: float = 0.0

    @classmethod
    def fit(cls, featurizer: Featurizer, typed: pd.DataFrame) -> Self:
        if len(typed) > _MOST_ROWS:
            typed = typed.sample(_MOST_ROWS, random_state=0)
        names = list(dict.fromkeys(encoder.column for encoder in featurizer.encoders))
        blanks = _blanks(featurizer, names)(featurizer.coded(typed).numbers)
        shares = ((blanks.sum(0) + 0.5) / (len(typed) + 1)).tolist()
        columns = tuple(
            UsualValues(n, share, _marks(typed[n])) for n, share in zip(names, shares, strict=True)
        )
        return cls(columns, float(np.quantile((blanks * -4 * np.log(shares)).sum(1), 0.9)))

    def __call__(self, featurizer: Featurizer, rows: CodedRows) -> np.ndarray:
        """Return one distance for each row. The `featurizer` is the one that it was fitted with."""
        if "measure" not in vars(self):
            vars(self)["measure"] = self._measure(featurizer)
        return in_blocks(rows.numbers, rows=_ROWS_AT_ONCE, compute=vars(self)["measure"])

    def _measure(self, featurizer: Featurizer) -> Callable[[np.ndarray], np.ndarray]:
        blanks = _blanks(featurizer, [usual.column for usual in self.columns])
        surprises = -4 * np.log([usual.blank for usual in self.columns])
        marks = {featurizer.places[usual.column]: usual.marks for usual in self.columns if usual.marks}
        places, (low, middle, high) = (
            np.array(list(marks), np.int64),
            np.reshape([*marks.values()], (-1, 3)).T,
        )
        # A side at whose end most rows sit, as at zero, borrows its scale from the other.
        below, above = (np.where(side > 0, side, high - low) for side in (middle - low, high - middle))

        def measure(numbers: np.ndarray) -> np.ndarray:
            squares, values = (
                ((blanks(numbers) * surprises).sum(1) - self.usual_gaps).clip(0),
                numbers[:, places],
            )
            with np.errstate(over="ignore"):
                excess = np.maximum((low - values) / below, (values - high) / above) * _DEVIATIONS
            return np.sqrt(squares + np.square(np.where(excess > 0, excess, 0).clip(max=_LARGEST)).sum(1))

        return measure


def _blanks(featurizer: Featurizer, names: list[str]) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function that marks, in these columns of coded numbers, the cells that give no feature."""
    places = np.array([featurizer.places[name] for name in names], np.int64)
    least = np.array([0 if featurizer.known_levels[name] else -np.inf for name in names])
    return lambda numbers: ~(numbers[:, places] >= least)


def _marks(column: pd.Series) -> tuple[float, float, float] | None:
    if (values := quantities_of(column.dropna())) is None:
        return None
    points, rows = microaggregated(values)
    if len(points) < 2:
        return None
    low, middle, high = np.quantile(points, [_TAIL, 0.5, 1 - _TAIL], weights=rows, method="inverted_cdf")
    low, high = (low, high) if low < high else points[[0, -1]]
    return (float(low), float(middle), float(high)) if math.isfinite(float(high) - float(low)) else None
