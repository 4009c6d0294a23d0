"""Finding rows that are copies but for jitter, rounding or re-encoding, so that they share a fold.

A near copy is closer to its original than the data's own spacing can explain: after it, the distances to
the original's neighbours jump. Clusters of real rows can look the same, and holding those out whole would
hide from a member what new rows will show. So a table has near copies only if the linked rows agree in every
feature, and their targets agree far better than those just beyond the jump. Only small sets count.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from elliptic_loss.data.dataset import Dataset
from elliptic_loss.forecast.clusters import bisect, identities, sketch
from elliptic_loss.io.images.pictures import Pictures

_MOST_COPIES, _FEWEST_SETS, _FEWEST_SETS_IN_CLASS = 64, 20, 5
# The least size of a jump, and its largest chance among evenly spread rows: first to show that a table has
# near copies, and then to link some.
_TO_SHOW, _TO_LINK = (1.5, 0.001), (1.2, 0.02)
# With fewer of its rows copied, a table's scores hardly move.
_LEAST_SHARE = 0.04
# The most that linked rows may differ: in a feature, beside any two rows, and in target, beside neighbours.
_IN_A_FEATURE, _IN_TARGET = 0.25, 0.25
_SAMPLE, _BLOCK = 400, 20_000


def with_near_copies(copies: np.ndarray, features: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Return the numbers in `copies`, which equal rows share, with those of near copies merged."""
    distinct, rng = np.unique(identities(features), return_index=True)[1], np.random.default_rng(0)
    if len(distinct) < 2 * _FEWEST_SETS:
        return copies
    x, most = sketch(features, rng)[distinct], min(_MOST_COPIES, len(distinct) // 10)
    # A sample costs one pass over the rows, and is all that most tables need.
    sample = rng.permutation(len(x))[:_SAMPLE]
    radii, neighbours = NearestNeighbors(algorithm="brute").fit(x).kneighbors(x[sample], 4 * most + 1)
    # The intrinsic dimension d, from how the radius grows with the count k: k ∝ radius^d.
    growth = np.median(np.log(radii[:, -1].clip(1e-12) / radii[:, 2 * most].clip(1e-12)))
    dimension = np.log(2) / max(growth, 1e-3)
    links = distinct[_links(sample, radii[:, : most + 2], neighbours, dimension, *_TO_SHOW)]
    if len(set(links[0])) < _LEAST_SHARE * len(sample) or not _agree(links, features, dataset):
        return copies

    blocks, found = bisect(x, -(-len(x) // _BLOCK), rng), []
    for rows in (np.flatnonzero(blocks == block) for block in range(blocks.max() + 1)):
        radii, neighbours = NearestNeighbors().fit(x[rows]).kneighbors(x[rows], most + 2)
        found.append(copies[distinct[_links(rows, radii, rows[neighbours], dimension, *_TO_LINK)[:2]]])
    ends = np.concatenate(found, axis=1)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(copies.max() + 1,) * 2)
    merged = connected_components(graph, directed=False)[1][copies]
    sizes = np.bincount(merged)[merged]
    is_small = sizes * _FEWEST_SETS <= len(merged)
    if dataset.classes:
        is_small &= sizes * _FEWEST_SETS_IN_CLASS <= np.bincount(dataset.y)[dataset.y]
    return np.unique(np.where(is_small, merged, len(merged) + copies), return_inverse=True)[1]


def thumbnails(pictures: Pictures) -> np.ndarray:
    """Return 8 × 8 pixels of each image, as features that resizing and re-encoding hardly change."""
    return pictures.read(slice(None), 8).reshape(len(pictures), -1).astype(np.float32) / 64


def _links(
    rows: np.ndarray, radii: np.ndarray, neighbours: np.ndarray, dimension: float, size: float, chance: float
) -> np.ndarray:
    """Link each row to the neighbours before its largest jump. Its first neighbour is itself.

    Returns (3, links): the row, the linked neighbour, and the first neighbour beyond the jump.
    """
    radii = radii[:, 1:].clip(1e-9)
    jumps, count = np.log(radii[:, 1:] / radii[:, :-1]), np.arange(1, radii.shape[1])
    # Among evenly spread rows, the chance of a jump by the factor t after m neighbours is t^(−m·d).
    jumps *= (jumps > np.log(size)) & (count * dimension * jumps > -np.log(chance))
    linked = count[jumps.argmax(1)] * jumps.any(1)
    row, rank = np.nonzero(count <= linked[:, None])
    return np.stack([rows[row], neighbours[row, rank + 1], neighbours[row, linked[row] + 1]])


def _agree(links: np.ndarray, features: np.ndarray, dataset: Dataset) -> bool:
    squares = np.square(features[links[0]] - features[links[1]]).mean(0)
    if (squares > _IN_A_FEATURE * np.maximum(2 * features.var(0), 0.01)).any():
        return False
    own, linked, beyond = dataset.y.reshape(len(dataset), -1)[links]
    # Values agree if they are much closer than neighbours usually are, or than could matter.
    tolerance = 0 if dataset.classes else np.maximum(0.3 * abs(own - beyond).mean(0), 0.05 * dataset.y.std(0))
    within, outside = ((abs(own - other) > tolerance).any(1).mean() for other in (linked, beyond))
    return bool(within < _IN_TARGET * outside and outside > _LEAST_SHARE)
