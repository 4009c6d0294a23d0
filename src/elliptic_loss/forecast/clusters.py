"""Summaries of clusters of rows, which stand in for the rows themselves."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy

from elliptic_loss.arrays import in_blocks, looked_up, smallest

_SKETCH = 32
_MAX_TIGHTENED = 4_000
# Rows that trade places at once, in each round. The sizes differ so that the blocks' borders move.
_BLOCKS = (250, 350, 250, 350)
MIN_ROWS = 10
MAX_CLUSTERS = 512
MAX_NUMBERS = 500_000
NEIGHBORS = 8
_ROWS_IN_CACHE = 256
# A squared distance below this is rounding.
_ON_TOP = 1e-10
FOLDS = 4
_REGIONS = 16
_MAX_READ, _MAX_READ_NUMBERS = 8_000, 1_000_000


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


class Points(NamedTuple):
    """For each row: the arguments of `Clusters.of`, and its distance beyond what the features show."""

    x: np.ndarray
    p: np.ndarray
    values: np.ndarray
    identity: np.ndarray
    novelty: np.ndarray

    def clusters(self, rng: np.random.Generator) -> Clusters:
        return Clusters.of(self.x, self.p, self.values, self.identity, rng)


class HeldOutLandscape(NamedTuple):
    """Some rows' indices, and their landscape and distance when their own fold is left out."""

    rows: np.ndarray
    u: np.ndarray
    distance: np.ndarray


def regions(rows: Points, rng: np.random.Generator) -> np.ndarray:
    """Label the rows with compact regions of the features."""
    _, first = np.unique(rows.identity, return_index=True)
    return bisect(sketch(rows.x, rng)[first], min(_REGIONS, len(first)), rng)[rows.identity]


def hold_out(
    rows: Points, groups: np.ndarray, rng: np.random.Generator, *, alike: bool = False
) -> HeldOutLandscape:
    """Deal the groups into folds, and read each fold's rows from clusters of the other folds.

    Large data are read on a sample. If the groups are `alike`, the first folds can supply all of it.
    """
    names, groups = np.unique(groups, return_inverse=True)
    fold = rng.permutation(len(names))[groups] % FOLDS
    budget = min(_MAX_READ, _MAX_READ_NUMBERS // (rows.x.shape[1] + rows.p.shape[1]))
    order = rng.permutation(len(fold))
    sample = (order[np.argsort(fold[order], kind="stable")] if alike else order)[:budget]
    parts = []
    for f in np.unique(fold[sample]):
        index = sample[fold[sample] == f]
        # A single group has no others, and is read against itself.
        rest = (fold != f) | (len(names) == 1)
        clusters = Points(*(column[rest] for column in rows)).clusters(rng)
        x, p = rows.x[index], rows.p[index]
        parts.append((index, clusters.landscape(x, p), np.hypot(clusters.distance(x), rows.novelty[index])))
    return HeldOutLandscape(*(np.concatenate(column) for column in zip(*parts, strict=True)))
