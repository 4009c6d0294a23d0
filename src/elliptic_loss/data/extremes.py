"""The ends of a regression's target: the bounds that it plainly has, and its outliers."""

import numpy as np
import pandas as pd
from scipy.stats import skew
from sklearn.ensemble import RandomForestRegressor

_FEWEST_ROWS = 10
# Scales end at these, so values need only crowd against them.
_ENDS = (0.0, 1.0, 100.0)
_RATINGS = (5.0, 10.0)
# How many times commoner than the next value any other extreme must be, to be a cap and not a trend's end.
_PILE = 2.0
_SKEWED, _NEAR_ZERO = 0.5, 0.15
# In spans of the middle 98% of the distinct values. A heavy tail of real values stays within this.
_REACH = 5
_FEWEST_VALUES = 20
_FOLDS, _MOST_ROWS, _SLACK = 5, 2_000, 3


def plain_bounds(values: np.ndarray) -> tuple[float | None, float | None]:
    """Return the floor and the ceiling of a target, each None unless the values show it.

    >>> rng = np.random.default_rng(0)
    >>> plain_bounds(rng.lognormal(size=500)), plain_bounds(rng.normal(30, 2, 500).clip(max=33))
    ((0.0, None), (None, 33.0))
    """
    ceiling = _floor(-values, -1)
    return _floor(values, 1), None if ceiling is None else 0.0 - ceiling


def _floor(values: np.ndarray, sign: int) -> float | None:
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2:
        return None
    least, near = float(distinct[0]), 0.02 * float(np.quantile(values, 0.99) - distinct[0])
    if counts[0] >= _FEWEST_ROWS and (
        sign * least in _ENDS + _RATINGS or counts[0] >= _PILE * counts[1] + 10
    ):
        return least
    for end in sorted((sign * end for end in _ENDS), reverse=True):
        # Positive amounts crowd against 0, and may all be above 1 by chance.
        if end <= least and (values <= end + near).sum() >= _FEWEST_ROWS and (end == 0 or sign < 0):
            return end + 0.0
    if least < 0:
        return None
    # Counts stay above 0 however far from it they are, and so do amounts that have come near it.
    counts_or_near = len(values) >= _FEWEST_ROWS and (
        not (distinct % 1).any() or least <= _NEAR_ZERO * distinct[-1]
    )
    with np.errstate(all="ignore"):
        return 0.0 if counts_or_near or skew(values / distinct[-1]) > _SKEWED else None


def winsorised(values: np.ndarray) -> np.ndarray:
    """Winsorise each column: clip its few outliers to a bound far beyond its other values.

    >>> float(winsorised(np.r_[np.arange(99.0), 99_999][:, None]).max())
    583.0
    >>> float(winsorised(np.r_[np.zeros(50), np.arange(5000.0, 5100)][:, None]).min())
    0.0
    """
    columns = []
    for column in values.T:
        distinct = np.unique(column)
        low, high = np.quantile(distinct, 0.01, method="higher"), np.quantile(distinct, 0.99, method="lower")
        reach = _REACH * (high - low) if len(distinct) >= _FEWEST_VALUES else np.inf
        pulled = column.clip(low - reach, high + reach)
        # Many rows at one far value, such as zero, are part of the distribution.
        columns.append(pulled if (pulled != column).sum() <= 1 + len(column) // 100 else column)
    return np.stack(columns, axis=1)


def explained_outliers(
    values: np.ndarray, pulled: np.ndarray, x: np.ndarray, copies: np.ndarray
) -> np.ndarray:
    """Give back to the `pulled` targets (N,) as much of their `values` as the other rows bear out.

    A forest that has seen neither a row nor its `copies` predicts it from the features x. The target may lie
    a few times as far out as that prediction. An error, which no column explains, stays pulled in.
    """
    far, rng = np.flatnonzero(pulled != values), np.random.default_rng(0)
    rows = np.union1d(far, rng.permutation(len(values))[:_MOST_ROWS])
    # Dealt in turn, so that even two such rows are predicted from each other.
    fold = pd.factorize(np.r_[copies[far], copies[rows]])[0][len(far) :] % _FOLDS
    middle, foreseen = np.median(values), np.zeros(len(values))
    for each in np.unique(fold[rows.searchsorted(far)]):
        held, others = np.intersect1d(far, rows[fold == each]), rows[fold != each]
        forest = RandomForestRegressor(15, max_depth=8, max_features=0.7, bootstrap=False, random_state=0)
        forest.fit(x[others], (values[others] - middle) / np.ptp(pulled))
        # The median tree is not swayed by another error that happens to lie close by.
        foreseen[held] = np.median([tree.predict(x[held]) for tree in forest], axis=0) * np.ptp(pulled)
    bound = middle + _SLACK * foreseen
    return values.clip(np.minimum(pulled, bound), np.maximum(pulled, bound))
