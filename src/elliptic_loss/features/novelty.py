"""The part of a row's distance from the training data that its features cannot show.

Features are clipped, gaps are filled with the mean, and an unknown level is all zeros. So in the features, a
wild value looks merely large, and a blank row looks more typical than any real one.
"""

import math
from typing import Self

import numpy as np
import pandas as pd

from elliptic_loss.features.category import OneHot
from elliptic_loss.features.featurizer import Featurizer
from elliptic_loss.features.quantiles import quantities_of
from elliptic_loss.privacy import microaggregated
from elliptic_loss.stored import Record

# A column's usual range leaves out this share on each side, where a normal one is 2.58 deviations out.
_TAIL, _DEVIATIONS = 0.005, 2.58
_MOST_ROWS, _LARGEST = 20_000, 1e6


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

    def beyond(self, values: np.ndarray) -> np.ndarray:
        """Return how far outside the usual range the values lie, in standard deviations of that side."""
        assert self.marks is not None
        low, middle, high = self.marks
        # A side at whose end most rows sit, as at zero, borrows its scale from the other.
        below, above = middle - low or high - low, high - middle or high - low
        with np.errstate(over="ignore"):
            excess = np.maximum((low - values) / below, (values - high) / above)
            return np.nan_to_num(_DEVIATIONS * excess).clip(0, _LARGEST)


class Novelty(Record):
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
        blanks = _blanks(featurizer, typed)
        shares = {name: float(blank.sum() + 0.5) / (len(typed) + 1) for name, blank in blanks.items()}
        columns = tuple(UsualValues(name, share, _marks(typed[name])) for name, share in shares.items())
        return cls(columns, float(np.quantile(cls(columns).gaps(blanks, len(typed)), 0.9)))

    def gaps(self, blanks: dict[str, np.ndarray], rows: int) -> np.ndarray:
        return sum((-4 * math.log(c.blank) * blanks[c.column] for c in self.columns), np.zeros(rows))

    def __call__(self, featurizer: Featurizer, typed: pd.DataFrame) -> np.ndarray:
        """Return one distance for each row of a typed frame."""
        squares = (self.gaps(_blanks(featurizer, typed), len(typed)) - self.usual_gaps).clip(0)
        for usual in self.columns:
            if usual.marks is not None:
                squares += usual.beyond(np.asarray(quantities_of(typed[usual.column]))) ** 2
        return np.sqrt(squares)


def _blanks(featurizer: Featurizer, typed: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each column with features, mark the rows that have no value in them."""
    levels = {
        encoder.column: encoder.levels for encoder in featurizer.encoders if isinstance(encoder, OneHot)
    }
    return {
        name: (~typed[name].isin(levels[name]) if name in levels else typed[name].isna()).to_numpy()
        for name in dict.fromkeys(encoder.column for encoder in featurizer.encoders)
    }


def _marks(column: pd.Series) -> tuple[float, float, float] | None:
    if (values := quantities_of(column.dropna())) is None:
        return None
    points, rows = microaggregated(values)
    if len(points) < 2:
        return None
    low, middle, high = np.quantile(points, [_TAIL, 0.5, 1 - _TAIL], weights=rows, method="inverted_cdf")
    low, high = (low, high) if low < high else points[[0, -1]]
    return (float(low), float(middle), float(high)) if math.isfinite(float(high) - float(low)) else None
