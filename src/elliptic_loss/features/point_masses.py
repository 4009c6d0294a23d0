"""Point masses: numbers that act as categories, such as a standard fee or 999 for "unknown"."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
import scipy

from elliptic_loss.features.base import POINT_MASSES, Encoder, Encoding, of_numbers
from elliptic_loss.features.category import room_for_levels

# Indicators on fewer rows are mostly fitted to noise.
_FEWEST_ROWS = 30
# The network tells fewer values apart unaided, and indicators would only hide their order.
_FEWEST_VALUES = 24
# How many times commoner than the values just beside it a point mass must be.
_STEEPNESS = 8
_NEARBY_VALUES = 41
# An indicator is low, so that the number itself remains the easier thing to learn.
_HEIGHT = 0.3


class PointMass(Encoder, tag="point-mass"):
    """An encoder that marks the rows with exactly one `value`, which so many training `rows` had."""

    section = POINT_MASSES

    value: float
    rows: int = 0

    @property
    def order(self) -> tuple[int, ...]:
        return self.section, -self.rows

    @classmethod
    def together(cls, encoders: Sequence[Self], places: Mapping[str, int]) -> list[Encoding]:
        values = np.array([encoder.value for encoder in encoders], np.float32)

        def compute(numbers: np.ndarray) -> np.ndarray:
            with np.errstate(over="ignore"):
                return (numbers.astype(np.float32) == values) * np.float32(_HEIGHT)

        return [of_numbers([places[encoder.column] for encoder in encoders], compute)]


def fit_point_masses(typed: pd.DataFrame) -> list[PointMass]:
    """Return the commonest point masses of all the columns, in a quarter of the room that levels have."""
    found = [
        PointMass(name, value, rows)
        for name, column in typed.items()
        for value, rows in find_point_masses(single_precision(column)).items()
    ]
    return sorted(found, key=lambda mass: mass.order)[: room_for_levels(len(typed)) // 4]


def find_point_masses(values: np.ndarray) -> dict[float, int]:
    """Return the values that far more rows share than share their neighbours, each with its count.

    The neighbours are the two places on each side in the column's own steps, taken or not. So evenly
    used scores have no point masses, and a price list is nearly all point masses.

    >>> find_point_masses(np.r_[np.arange(20.0, 60.0).repeat(50), np.full(30, 999.0)])
    {999.0: 30}
    """
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(distinct) < _FEWEST_VALUES:
        return {}
    # The step may change along the column, as when values are rounded to five digits and pass 1,000.
    steps = np.diff(distinct)
    nearby = scipy.ndimage.percentile_filter(np.r_[steps, steps[-1]], 5, size=_NEARBY_VALUES)
    reach = 2.5 * nearby.clip(np.quantile(steps, 0.05, method="lower"))
    below = np.r_[0, counts.cumsum()]
    first, last = distinct.searchsorted(distinct - reach), distinct.searchsorted(distinct + reach, "right")
    beside = below[last] - below[first] - counts
    massed = (counts >= _FEWEST_ROWS) & (counts >= _STEEPNESS * (beside + 1) / 4)
    return dict(zip(distinct[massed].tolist(), counts[massed].tolist(), strict=True))


def single_precision(column: pd.Series) -> np.ndarray:
    """Round, so that 0.1 is one value whichever type a file stored it in."""
    with np.errstate(over="ignore"):
        return column.to_numpy(np.float32).astype(np.float64)
