"""Summaries of clusters of rows, which stand in for the rows themselves."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from elliptic_loss.forecast.partition import bisect, sketch, tighten
from elliptic_loss.landscape.graph import transition
from elliptic_loss.landscape.neighbors import Neighbors

MIN_ROWS = 10
MAX_CLUSTERS = 512
MAX_NUMBERS = 500_000
NEIGHBORS = 8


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
        return self._by_features.query(x, 1)[0][:, 0]

    def landscape(self, x: np.ndarray, p: np.ndarray) -> np.ndarray:
        """Return the graph landscape of the values, in the space of features and predictions."""
        distance, j = self._by_both.query(np.hstack([x, p]), NEIGHBORS)
        # Steps go as 1 / distance⁴: each cluster is a mean already, and 1 / distance would blur them again.
        step = transition(distance**4, np.ones_like(distance))
        return (step[..., None] * self.values[j]).sum(1)

    @cached_property
    def _by_features(self) -> Neighbors:
        return Neighbors(self.x)

    @cached_property
    def _by_both(self) -> Neighbors:
        return Neighbors(np.hstack([self.x, self.p]))


def _averaging(labels: np.ndarray, rows: np.ndarray, n: int) -> sparse.csr_array:
    """Return the (clusters, n) matrix that takes the mean of the `rows` with each label."""
    sizes = np.bincount(labels)
    return sparse.csr_array(((1 / sizes[labels]).astype(np.float32), (labels, rows)), shape=(len(sizes), n))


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
