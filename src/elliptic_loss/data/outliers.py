"""Outlying targets, so far from all others that a squared error would attend to nothing else."""

import numpy as np

# In spans of the middle 98% of the distinct values. A heavy tail of real values stays within this.
_REACH = 5
_FEWEST_VALUES = 20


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
