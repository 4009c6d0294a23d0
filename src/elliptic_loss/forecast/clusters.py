"""Summaries of clusters of rows, which stand in for the rows themselves."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from elliptic_loss.arrays import in_blocks, looked_up, smallest
from elliptic_loss.forecast.partition import bisect, sketch, tighten

MIN_ROWS = 10
MAX_CLUSTERS = 512
MAX_NUMBERS = 500_000
NEIGHBORS = 8
_ROWS_IN_CACHE = 256
# A squared distance below this is rounding.
_ON_TOP = 1e-10


@dataclass(frozen=True)
class Clusters:
    """The mean features x, mean prediction p and mean values of clusters of at least ten different rows.

    With fewer than ten different rows there is one cluster, at the origin, which keeps only the mean values.

    >>> x = np.arange(20, dtype=np.float32)[:, None]
    >>> clusters = Clusters.of(x, x, x**2, identities(x), np.random.default_rng(0))
    >>> np.sort(clusters.x.ravel()).round(1), clusters.distance(np.array([[0.5]])).round(1)
    (array([ 4.5, 14.5], dtype=float32), array([4.]))
    """

    x: np.ndarray
    p: np.ndarray
    values: np.ndarray

    @classmethod
    def of(
        cls, x: np.ndarray, p: np.ndarray, values: np.ndarray, identity: np.ndarray, rng: np.random.Generator
    ) -> Self:
        """Summarise rows, of which those with the same `identity` are copies."""
        # Copies count once towards a cluster's size and place: the mean of ten copies is the row itself.
        _, first, copy_of = np.unique(identity, return_index=True, return_inverse=True)
        if len(first) < MIN_ROWS:
            return cls(np.zeros_like(x[:1]), np.zeros_like(p[:1]), values.mean(0, keepdims=True))
        count = max(1, min(len(first) // MIN_ROWS, MAX_CLUSTERS, MAX_NUMBERS // (x.shape[1] + p.shape[1])))
        z = np.hstack([sketch(x, rng), sketch(p, rng)])[first]
        labels = tighten(z, bisect(z, count, rng))
        place = _averaging(labels, first, len(x))
        return cls(place @ x, place @ p, _averaging(labels[copy_of], np.arange(len(x)), len(x)) @ values)

    def distance(self, x: np.ndarray) -> np.ndarray:
        """Return the distance from each row's features to the nearest cluster's."""
        centres = self._by_features

        def distance(x: np.ndarray) -> np.ndarray:
            nearest = smallest(centres.ranked(x), 1)[:, 0]
            return np.sqrt(np.square(x - looked_up(nearest, centres.points)).sum(1))

        return in_blocks(x, rows=_ROWS_IN_CACHE, compute=distance)

    def landscape(self, x: np.ndarray, p: np.ndarray) -> np.ndarray:
        """Return the graph landscape of the values, in the space of features and predictions."""
        centres = self._by_both

        def landscape(x: np.ndarray, p: np.ndarray) -> np.ndarray:
            ranked = centres.ranked(z := np.concatenate([x, p], axis=1).astype(np.float64))
            j = smallest(ranked, min(NEIGHBORS, len(self.x)))
            squared = np.take_along_axis(ranked, j, 1) - j * centres.step + np.square(z).sum(1, keepdims=True)
            # Steps go as 1 / distance⁴: a cluster is a mean already, which 1 / distance would blur again.
            step = np.square(1 / squared.clip(_ON_TOP))
            return (step[..., None] * looked_up(j, self.values)).sum(1) / step.sum(1, keepdims=True)

        return in_blocks(x, p, rows=_ROWS_IN_CACHE, compute=landscape)

    @cached_property
    def _by_features(self) -> "_Centres":
        return _Centres(self.x)

    @cached_property
    def _by_both(self) -> "_Centres":
        return _Centres(np.hstack([self.x, self.p]))


class _Centres:
    """So few points that each is measured. A `step` for each place gives any tie to the earlier one."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points.astype(np.float64)
        squares = np.square(self.points).sum(1)
        self.step = 1e-12 * (1 + float(squares.max()))
        self._slopes, self._offsets = -2 * self.points.T.copy(), squares + self.step * np.arange(len(points))

    def ranked(self, x: np.ndarray) -> np.ndarray:
        """Return the squared distances (rows, points) with their steps, less each row's own square."""
        ranked = x.astype(np.float64, copy=False) @ self._slopes
        ranked += self._offsets
        return ranked


def _averaging(labels: np.ndarray, rows: np.ndarray, n: int) -> "scipy.sparse.csr_array":
    """Return the (clusters, n) matrix that takes the mean of the `rows` with each label."""
    sizes = np.bincount(labels)
    return scipy.sparse.csr_array(
        ((1 / sizes[labels]).astype(np.float32), (labels, rows)), shape=(len(sizes), n)
    )


def identities(x: np.ndarray) -> np.ndarray:
    """Number the float32 rows from 0, with one number for all copies of a row.

    >>> a, b, c = identities(np.array([[2, 0], [2, 5], [2, -0.0]], dtype=np.float32))
    >>> bool(a == c != b)
    True
    """
    # A hash of the bits spares sorting wide rows, and a collision would only make a cluster larger.
    key = np.random.default_rng(0).integers(2**64, size=x.shape[1], dtype=np.uint64)
    blocks = np.array_split(x, 1 + x.size // 2**16)
    hashes = [(block + 0).view(np.uint32) @ key for block in blocks]  # Adding zero turns −0 into 0.
    return np.unique(np.concatenate(hashes), return_inverse=True)[1]
