"""Cutting rows into compact clusters of equal size."""

import numpy as np
import scipy

_SKETCH = 32
_MAX_TIGHTENED = 4_000
# Rows that trade places at once, in each round. The sizes differ so that the blocks' borders move.
_BLOCKS = (250, 350, 250, 350)


def sketch(z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Project wide rows at random onto a few columns, which roughly keeps their distances."""
    if z.shape[1] <= 2 * _SKETCH:
        return z
    return z @ (rng.standard_normal((z.shape[1], _SKETCH), dtype=np.float32) / _SKETCH**0.5)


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
        along = part @ rng.standard_normal(z.shape[1], dtype=np.float32)
        for _ in range(3):  # Power iteration, towards the first principal axis.
            along = part @ (along @ part)
        middle = (first + last) // 2
        cut = edges[middle] - edges[first]
        rows = rows[np.argpartition(along, cut)]
        parts += [(rows[:cut], first, middle), (rows[cut:], middle, last)]
    return labels


def tighten(z: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Let rows trade places between the clusters of `bisect`: rounds of k-means that keep every size.

    Large data are left as they are: the trade is slow, and their clusters are close together anyway.

    >>> tighten(np.array([[0.0], [1.0], [8.0], [2.0], [9.0], [10.0]]), np.array([0, 0, 0, 1, 1, 1]))
    array([0, 0, 1, 0, 1, 1])
    """
    if len(z) > _MAX_TIGHTENED:
        return labels
    labels, sizes = labels.copy(), np.bincount(labels)
    for block in _BLOCKS:
        order = np.argsort(labels, kind="stable")
        centres = np.add.reduceat(z[order], sizes.cumsum() - sizes) / sizes[:, None]
        # `bisect` numbers its clusters along its tree, so a run of labels is a compact region.
        for rows in np.array_split(order, 1 + len(z) // block):
            seats = labels[rows]
            cost = scipy.spatial.distance.cdist(z[rows], centres[seats[0] : seats[-1] + 1], "sqeuclidean")
            cost -= cost.min(1, keepdims=True)
            labels[rows] = seats[scipy.optimize.linear_sum_assignment(cost[:, seats - seats[0]])[1]]
    return labels
