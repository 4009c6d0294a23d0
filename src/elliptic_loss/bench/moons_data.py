"""Two solid moons: bands around the two half circles of scikit-learn's `make_moons`."""

import numpy as np

HALF_WIDTH = 0.15
# With interior points next to the edge, the largest losses inside and on it would tie by continuity.
MARGIN = 0.05


def _placed(upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn every other point of the upper moon into one of the lower moon, and label them."""
    y = np.arange(len(upper)) % 2
    return np.where(y[:, None], [1.0, 0.5] - upper, upper), y


def depth(x: np.ndarray) -> np.ndarray:
    """Return how far x (..., 2) is inside each moon, as (..., 2); it is negative outside.

    >>> depth(np.array([0.0, 1.0])).round(2)
    array([ 0.15, -0.35])
    """
    upper = np.stack([x, [1.0, 0.5] - x], axis=-2)
    a, b = upper[..., 0], upper[..., 1]
    return HALF_WIDTH - np.where(b >= 0, np.abs(np.hypot(a, b) - 1), np.hypot(np.abs(a) - 1, b))


def edge_points(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw n points uniformly from the moons' outlines, with their labels."""
    w = HALF_WIDTH
    # The outline is four half circles: the outer arc, the inner arc, and a cap below each end.
    centre, radius, side = np.array([0, 0, -1, 1]), np.array([1 + w, 1 - w, w, w]), np.array([1, 1, -1, -1])
    arc, angle = rng.choice(4, n, p=radius / radius.sum()), rng.uniform(0, np.pi, n)
    a, b = centre[arc] + radius[arc] * np.cos(angle), side[arc] * radius[arc] * np.sin(angle)
    return _placed(np.column_stack([a, b]))


def interior_points(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw n points uniformly from well inside the moons, with their labels."""
    w, inside = HALF_WIDTH, np.empty((0, 2))
    while len(inside) < n:
        x = rng.uniform([-1 - w, -w], [1 + w, 1 + w], (n, 2))
        inside = np.concatenate([inside, x[depth(x)[:, 0] > MARGIN]])
    return _placed(inside[:n])
