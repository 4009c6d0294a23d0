"""Thinning out rows that are too many to be worth their time."""

import numpy as np


def at_most(rows: np.ndarray, most: int) -> np.ndarray:
    """Return a fixed random sample, in order. Every n-th row could be just one unit of a panel.

    >>> len(at_most(np.arange(100), 10)), at_most(np.arange(3), 10)
    (10, array([0, 1, 2]))
    """
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]
