"""A second view of a column whose z-scores hide most of its values."""

from typing import Self

import numpy as np
import pandas as pd
import scipy

from elliptic_loss.arrays import zero_for_nan
from elliptic_loss.features.base import Encoder, Workspace
from elliptic_loss.features.coded import CodedRows
from elliptic_loss.features.date import days_of
from elliptic_loss.features.scaling import Scaling
from elliptic_loss.privacy import microaggregated

# How many times its robust estimate a standard deviation must be to count as inflated.
_INFLATION = 3.0
_MAD_OF_NORMAL = 0.6745
# No value weighs more than this share of the rows, so that zeros or a code cannot crowd out the rest.
_LARGEST_SHARE = 0.05
_KNOTS, _MOST_ROWS = 64, 20_000


def quantities_of(column: pd.Series) -> np.ndarray | None:
    """Return a typed column's numbers or days, with NaN for its gaps, or None if it has neither."""
    return (
        days_of(column)
        if column.dtype.kind == "M"
        else column.to_numpy()
        if column.dtype.kind == "f"
        else None
    )


class NormalScore(Encoder, tag="normal-score"):
    """An encoder that gives a value's rank as a quantile of the normal distribution (van der Waerden 1952).

    A long tail, or a code such as -9999, inflates the standard deviation and leaves all the other values at
    nearly one z-score. The z-score stays beside this feature, for targets that are linear in the tail.
    """

    knots: tuple[float, ...]
    scores: tuple[float, ...]

    @classmethod
    def fit(cls, column: pd.Series) -> Self | None:
        """Return None where the z-score does well enough."""
        if (values := quantities_of(column.dropna())) is None or len(values) == 0:
            return None
        sample = values if len(values) <= _MOST_ROWS else np.random.default_rng(0).choice(values, _MOST_ROWS)
        points, rows = microaggregated(sample)
        if len(points) < 3:
            return None
        weights = rows.clip(max=_LARGEST_SHARE * len(sample))
        deviations = np.abs(points - np.quantile(points, 0.5, weights=weights, method="inverted_cdf"))
        mad = np.quantile(deviations, 0.5, weights=weights, method="inverted_cdf")
        if not 0 < _INFLATION * mad / _MAD_OF_NORMAL < Scaling.fit(sample).spread:
            return None
        scores = scipy.special.ndtri((weights.cumsum() - weights / 2) / weights.sum())
        scores /= np.sqrt(np.average(scores**2, weights=weights))
        kept = np.unique(scores.searchsorted(np.linspace(scores[0], scores[-1], _KNOTS)))
        return cls(str(column.name), tuple(points[kept].tolist()), tuple(scores[kept].tolist()))

    def encode(self, rows: CodedRows, workspace: Workspace) -> np.ndarray:
        return zero_for_nan(np.interp(rows[self.column], self.knots, self.scores))[:, None]
