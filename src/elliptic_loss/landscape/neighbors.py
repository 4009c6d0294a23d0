"""Nearest neighbours that are the same whatever else is in the batch."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

_BLOCK = 2**20  # Coordinates of candidates held at once.


class Neighbors:
    """An exact index of the k nearest points, with ties going to the earlier point.

    scikit-learn's fast search rounds distances and breaks ties in ways that vary with the batch. So it only
    proposes candidates, which are measured again here.

    >>> Neighbors(np.array([[0.0], [2.0], [5.0]])).query(np.array([[1.0]]), k=2)
    (array([[1., 1.]]), array([[0, 1]]))
    """

    def __init__(self, points: np.ndarray) -> None:
        self.points = np.asarray(points, dtype=np.float64)
        self.search = NearestNeighbors(algorithm="kd_tree" if points.shape[1] <= 6 else "brute").fit(
            self.points
        )

    def query(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return distances and indices, each of shape (queries, min(k, points)), nearest first."""
        n, d = self.points.shape
        k = min(k, n)
        distance, index = np.empty((len(queries), k)), np.empty((len(queries), k), dtype=np.intp)
        pending, candidates = np.arange(len(queries)), min(k + 1, n)
        while pending.size:
            unsettled = []
            for rows in np.array_split(
                pending, min(pending.size, 1 + pending.size * candidates * d // _BLOCK)
            ):
                z = queries[rows].astype(np.float64)
                r, j = self._measure(z, candidates)
                distance[rows], index[rows] = r[:, :k], j[:, :k]
                # Unless the last candidate is clearly beyond the k-th, a tied point may have been left out.
                rounding = 16 * d * np.finfo(float).eps * (np.linalg.norm(z, axis=1) + r[:, -1]) ** 2
                unsettled.append(rows[r[:, -1] ** 2 - r[:, k - 1] ** 2 <= rounding])
            if candidates == n:
                break
            pending, candidates = np.concatenate(unsettled), min(4 * candidates, n)
        return distance, index

    def _measure(self, z: np.ndarray, candidates: int) -> tuple[np.ndarray, np.ndarray]:
        j = np.sort(self.search.kneighbors(z, candidates, return_distance=False), axis=1)
        gap = self.points[j]
        gap -= z[:, None]
        r = np.sqrt(np.square(gap, out=gap).sum(-1))
        order = np.argsort(r, axis=1, kind="stable")
        return np.take_along_axis(r, order, 1), np.take_along_axis(j, order, 1)
