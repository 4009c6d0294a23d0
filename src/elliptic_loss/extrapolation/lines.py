"""How a regression's values go on beyond the range of a quantity, where a network soon flattens."""

from typing import Self

import numpy as np

from elliptic_loss.features.ranges import LONGEST_LINE, Ranges
from elliptic_loss.features.scaling import unclipped
from elliptic_loss.stored import Record

Matrix = tuple[tuple[float, ...], ...]
_MOST_LINES = 32
# A quantity with less than this share of the steepest slope is left to the network.
_LEAST_SLOPE = 0.1
# For each row, so that columns that say the same share their slope and are not set against each other.
_RIDGE = 0.003


def as_matrix(array: np.ndarray) -> Matrix:
    return tuple(map(tuple, array.tolist()))


def ridge_slopes(x: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (columns, outputs)."""
    from sklearn.linear_model import Ridge  # Predicting does without scikit-learn.

    return Ridge(_RIDGE * weights.sum()).fit(x, values, weights).coef_.reshape(-1, x.shape[1]).T


class Lines(Record):
    """The slopes (m, outputs) `below` and `above` the ranges of the quantities at m `places`, per z-score.

    The network sees those quantities stopped at the ends of their ranges.
    """

    places: tuple[int, ...]
    below: Matrix
    above: Matrix

    @classmethod
    def fit(
        cls, features: np.ndarray, values: np.ndarray, weights: np.ndarray, ranges: Ranges
    ) -> Self | None:
        """Take the lesser of a quantity's overall slope and an outer quarter's, if their signs agree.

        So a curve that has turned or levelled off is not continued. This is the minmod limiter (Roe 1986).
        """
        x = ranges.z_scores(ranges.within(features))
        overall = ridge_slopes(x, values, weights)[: len(ranges.low)]
        steepest = np.argsort(-abs(overall).sum(1), kind="stable")[:_MOST_LINES]
        low, high = np.quantile(z := x[:, steepest], [0.25, 0.75], axis=0)
        bent = ridge_slopes(np.c_[(z - low).clip(max=0), (z - high).clip(0), x], values, weights)
        outer = bent[2 * len(steepest) + steepest] + bent[: 2 * len(steepest)].reshape(2, len(steepest), -1)
        slopes = outer.clip(overall[steepest].clip(max=0), overall[steepest].clip(0))
        sizes = abs(slopes).sum(2).max(0)
        kept = sizes > _LEAST_SLOPE * sizes.max()
        return cls(tuple(steepest[kept].tolist()), *map(as_matrix, slopes[:, kept])) if kept.any() else None

    def added(self, features: np.ndarray, ranges: Ranges) -> np.ndarray:
        places = np.array(self.places)
        low, high, widths = np.array([ranges.low, ranges.high, ranges.widths])[:, places]
        z, longest = unclipped(features[:, places]), LONGEST_LINE * widths
        return (z - low).clip(-longest, 0) @ np.array(self.below) + (z - high).clip(0, longest) @ np.array(
            self.above
        )
