"""Outlying targets, so far from all others that a squared error would attend to nothing else."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

# In spans of the middle 98% of the distinct values. A heavy tail of real values stays within this.
_REACH = 5
_FEWEST_VALUES = 20
_FOLDS, _MOST_ROWS, _SLACK = 5, 2_000, 3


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
