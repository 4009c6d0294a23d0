"""Random draws of rows: thinning out those that are too many, and shuffling labels."""

import numpy as np


def at_most(rows: np.ndarray, most: int) -> np.ndarray:
    """Return a fixed random sample, in order. Every n-th row could be just one unit of a panel.

    >>> len(at_most(np.arange(100), 10)), at_most(np.arange(3), 10)
    (10, array([0, 1, 2]))
    """
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


def shuffle_half(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Permute the labels of a random half of the rows among themselves."""
    half = rng.permutation(len(labels))[: len(labels) // 2]
    noisy = labels.copy()
    noisy[half] = labels[rng.permutation(half)]
    return noisy
