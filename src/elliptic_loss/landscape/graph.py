"""The discrete solver: a walk on the nearest-neighbour graph, absorbed at the training points."""

import numpy as np

from elliptic_loss.landscape.neighbors import Neighbors


def transition(distance: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the chance of a step to each neighbour, p ∝ count / distance. A walk on a point stays there.

    >>> transition(np.array([[1.0, 3.0], [0.0, 3.0]]), np.ones((2, 2)))
    array([[0.75, 0.25],
           [1.  , 0.  ]])
    """
    nearest = distance.min(1, keepdims=True)
    weight = counts * np.divide(nearest, distance, out=np.ones_like(distance), where=distance > 0)
    return weight / weight.sum(1, keepdims=True)


class GraphSolver:
    """A solver that takes u(z) = Σⱼ pⱼ ℓⱼ over the k nearest points, with pⱼ ∝ countⱼ / ‖z − zⱼ‖.

    Every node but the query is a training point, so the walk ends in one step and u is the inverse-distance
    mean of the neighbours' losses (Shepard 1968).

    >>> solver = GraphSolver(np.array([[0.0], [1.0]]), np.array([0.0, 1.0]), np.ones(2), k=2)
    >>> solver.solve(np.array([[0.25]]))[0]
    array([0.25])
    """

    def __init__(self, points: np.ndarray, losses: np.ndarray, counts: np.ndarray, *, k: int) -> None:
        self.neighbors, self.losses, self.counts, self.k = Neighbors(points), losses, counts, k

    def solve(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return u at each query, and its standard error if the neighbours' losses are independent draws."""
        distance, j = self.neighbors.query(queries, self.k)
        p, losses = transition(distance, self.counts[j]), self.losses[j]
        u = (p * losses).sum(1)
        variance = (p * (losses - u[:, None]) ** 2).sum(1)
        return u, np.sqrt(variance * (p**2).sum(1))
