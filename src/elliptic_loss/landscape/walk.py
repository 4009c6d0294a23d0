"""The Feynman-Kac solver: Brownian motions in a box with reflecting walls, stopped at ε-balls."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

MAX_STEPS = 5_000
_SHELL = 1e-3  # A walk only approaches a ball, so it counts as arrived within this fraction of ε.
_BLOCK = 2**20  # Coordinates in flight at once.


def reflect(z: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Reflect z into the box, as mirrors on its walls would.

    >>> reflect(np.array([-0.25, 0.5, 1.25, 2.25]), np.zeros(1), np.ones(1))
    array([0.25, 0.5 , 0.75, 0.25])
    """
    width = high - low
    return high - np.abs((z - low) % (2 * width) - width)


@dataclass(eq=False)
class WalkSolver:
    """A walk-on-spheres solver (Muller 1956) of u(z) = E[ℓ(Z_τ) | Z₀ = z], with τ the first time in a ball.

    A Brownian motion leaves a sphere around its start at a uniform point, so each step jumps to the largest
    sphere that touches no ball. The sphere may cross a wall: no mirror image of a ball is nearer than the
    ball itself, so reflecting the step back into the box is exact.

    >>> ends = np.array([[0.0], [1.0]])
    >>> solver = WalkSolver(ends, np.array([0.0, 1.0]), ends[0], ends[1], epsilon=1e-3, walks=10_000, seed=0)
    >>> u, error = solver.solve(np.array([[0.3]]))
    >>> u.round(1), error.round(3)
    (array([0.3]), array([0.005]))
    """

    points: np.ndarray
    losses: np.ndarray
    low: np.ndarray
    high: np.ndarray
    epsilon: float
    walks: int
    seed: int

    def __post_init__(self) -> None:
        self.tree = KDTree(self.points)

    def solve(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return u at each query, and its Monte Carlo standard error."""
        u, error = np.empty((2, len(queries)))
        rows = max(1, _BLOCK // (self.walks * self.tree.m))
        unfinished = 0
        for start in range(0, len(queries), rows):
            block = slice(start, start + rows)
            ends, cut_short = self._walk(queries[block])
            losses = self.losses[ends]
            u[block], error[block] = losses.mean(1), losses.std(1, ddof=1) / np.sqrt(self.walks)
            unfinished += cut_short
        if unfinished:
            warnings.warn(
                f"{unfinished} of {len(queries) * self.walks} walks reached no ball in {MAX_STEPS} steps and "
                'took the loss of the nearest point. Use solver="graph", or a larger epsilon.',
                RuntimeWarning,
                stacklevel=3,
            )
        return u, error

    def _walk(self, queries: np.ndarray) -> tuple[np.ndarray, int]:
        """Return the point at which each walk ends, as (queries, walks), and how many were cut short."""
        rng = np.random.default_rng(self.seed)
        z = np.repeat(queries, self.walks, axis=0)
        alive = np.arange(len(z))
        ends = np.empty(len(z), dtype=np.intp)
        for _ in range(MAX_STEPS):
            distance, ends[alive] = self.tree.query(z)
            radius = distance - self.epsilon
            free = radius > _SHELL * self.epsilon
            alive, z, radius = alive[free], z[free], radius[free]
            if not alive.size:
                break
            # All queries share one set of directions, so that no answer depends on the rest of its batch.
            direction = rng.standard_normal((self.walks, self.tree.m))
            direction /= np.linalg.norm(direction, axis=1, keepdims=True)
            z = reflect(z + radius[:, None] * direction[alive % self.walks], self.low, self.high)
        return ends.reshape(len(queries), self.walks), alive.size
