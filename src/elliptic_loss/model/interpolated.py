"""Finding the rows that an oversampler such as SMOTE put on the line between two rows of their class.

Such rows tie a whole class together, so no folds can keep a row apart from all that was made of it. As
copies of one original they weigh the same, and share its fold.
"""

from itertools import islice

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from elliptic_loss.forecast.clusters import bisect

# With fewer columns that vary freely, three rows are often in line by chance.
_FEWEST_COLUMNS = 3
# An angle of 0.003, which a file's rounding stays within.
_OPPOSITE = -1 + 5e-6
# An oversampler leaves the commonest class alone. What lines up in every class is the shape of the data.
_LEAST_SHARE, _SHARE_BY_CHANCE = 0.1, 0.02
_FEWEST_ORIGINALS = 6
_NEIGHBOURS, _SAMPLE, _BLOCK, _MOST_COLUMNS, _PASSES = 32, 200, 5_000, 32, 8


def originals(typed: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    """Return each row's own position or, if it was interpolated, that of the nearest row that was not."""
    source, x, rng = np.arange(len(y)), _measurements(typed), np.random.default_rng(0)
    classes = [rows for rows in pd.Series(y).groupby(y).indices.values() if len(rows) > _NEIGHBOURS]
    if x.shape[1] < _FEWEST_COLUMNS or len(classes) < 2:
        return source
    shares = [_share_between(x[rows], rng) for rows in classes]
    if min(shares) > _SHARE_BY_CHANCE:
        return source
    for rows, share in zip(classes, shares, strict=True):
        if share < _LEAST_SHARE or _are_runs(x[rows], share, rng):
            continue
        # A class that is one long line has only two ends.
        if len(ends := _ends(x, rows, rng)) >= _FEWEST_ORIGINALS:
            made = np.setdiff1d(rows, ends)
            source[made] = ends[NearestNeighbors().fit(x[ends]).kneighbors(x[made], 1)[1][:, 0]]
    return source


def _measurements(typed: pd.DataFrame) -> np.ndarray:
    """Standardise the full columns of fractions. Whole numbers line up on their grid, or were rounded."""
    numbers = typed.select_dtypes("floating")
    names = (name for name, column in numbers.items() if (column % 1 > 0).any() and column.notna().all())
    x = numbers[list(islice(names, _MOST_COLUMNS))].to_numpy(np.float64)
    x = x / np.abs(x).max(0)
    return (x - x.mean(0)) / x.std(0).clip(1e-300)


def _ends(x: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Remove rows that lie between others until none does. Each pass lets the rest see further."""
    for _ in range(_PASSES):
        blocks = bisect(x[rows], -(-len(rows) // _BLOCK), rng)
        parts = [rows[blocks == block] for block in range(blocks.max() + 1)]
        kept = np.concatenate([part[~_are_opposite(_steps(x[part], x[part]))] for part in parts])
        if len(kept) == len(rows):
            break
        rows = kept
    return rows


def _share_between(x: np.ndarray, rng: np.random.Generator) -> float:
    return float(_are_opposite(_steps(x[rng.permutation(len(x))[:_SAMPLE]], x)).mean())


def _are_runs(x: np.ndarray, share: float, rng: np.random.Generator) -> bool:
    """Whether the rows in line follow each other, or are evenly spaced, as in a track or a filled gap."""
    middle = 1 + rng.permutation(len(x) - 2)[:_SAMPLE]
    in_order = _are_opposite(np.stack([x[middle - 1], x[middle + 1]], axis=1) - x[middle, None])
    steps = _steps(x[middle], x)
    lengths = np.linalg.norm(steps, axis=2)
    even = (np.linalg.norm(steps[:, :, None] + steps[:, None], axis=3) < 1e-4 * lengths[..., None]).any(
        (1, 2)
    )
    return bool((in_order | even).mean() > share / 2)


def _steps(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the steps (points, neighbours, columns) from each point to the nearest of the `others`."""
    search = NearestNeighbors(algorithm="brute").fit(others)
    return others[search.kneighbors(points, min(_NEIGHBOURS, len(others)))[1]] - points[:, None]


def _are_opposite(steps: np.ndarray) -> np.ndarray:
    """Whether two of each point's steps go in opposite directions."""
    steps = steps * ((steps != 0).sum(2) >= _FEWEST_COLUMNS)[..., None]
    steps /= np.linalg.norm(steps, axis=2, keepdims=True).clip(1e-300)
    return (steps @ steps.transpose(0, 2, 1)).min((1, 2)) < _OPPOSITE
