"""Cutting rows into compact clusters of nearly equal size."""

import numpy as np

MIN_ROWS = 10


def bisect(z: np.ndarray, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Label the rows with `clusters` labels, by cutting each part across its widest direction.

    k-means would leave an outlier alone in its cluster; here each gets at least ⌊N / clusters⌋ rows.

    >>> labels = bisect(np.arange(35.0)[:, None], 3, np.random.default_rng(0))
    >>> np.bincount(labels)
    array([11, 12, 12])
    """
    edges = np.arange(clusters + 1) * len(z) // clusters
    labels = np.empty(len(z), dtype=np.intp)
    parts = [(np.arange(len(z)), 0, clusters)]
    while parts:
        rows, first, last = parts.pop()
        if last - first == 1:
            labels[rows] = first
            continue
        part = z[rows]
        part -= part.mean(0)
        part /= np.abs(part).max() or 1
        along = part @ rng.standard_normal(z.shape[1]).astype(z.dtype)
        for _ in range(3):  # Power iteration, towards the first principal axis.
            along = part @ (along @ part)
        middle = (first + last) // 2
        cut = edges[middle] - edges[first]
        rows = rows[np.argpartition(along, cut)]
        parts += [(rows[:cut], first, middle), (rows[cut:], middle, last)]
    return labels
