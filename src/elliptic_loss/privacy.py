"""Keeping the values of single rows out of model files and reports, which travel further than the data."""

import numpy as np

# A value that fewer rows have could point at a person.
FEWEST_ROWS = 3
POOLED_ROWS = 5


def microaggregated(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return sorted points that stand for the values, and the number of rows at each.

    A value that several rows share stays. The others are replaced, at least five neighbours at a time, by
    their mean (Defays and Nanopoulos 1993), or are left out if there are too few.

    >>> microaggregated(np.array([0, 0, 0, 1, 2, 3, 4, 990.0]))
    (array([  0., 200.]), array([3., 5.]))
    """
    distinct, counts = np.unique(values, return_counts=True)
    shared = counts >= FEWEST_ROWS
    rare = distinct[~shared].repeat(counts[~shared])
    if pools := len(rare) // POOLED_ROWS:
        starts = np.arange(pools) * len(rare) // pools
        sizes = np.diff(starts, append=len(rare))
        means = np.add.reduceat(rare / sizes.repeat(sizes), starts)
        distinct, counts = np.r_[distinct[shared], means], np.r_[counts[shared], sizes]
    else:
        distinct, counts = distinct[shared], counts[shared]
    points, position = np.unique(distinct, return_inverse=True)
    return points, np.bincount(position, counts)
