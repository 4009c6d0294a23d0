"""First guesses at a shortcut: what the weakest of learners take from the features."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from elliptic_loss.shortcuts.mixture import class_sums

_ROUNDS = 15


def telling_views(x: np.ndarray, y: np.ndarray, categories: Sequence[slice], each_class: bool) -> np.ndarray:
    """Return the map (d, m) to the one view of x that best parts the classes, or the best for each class.

    A view is a column, or the sum of those levels among one category's indicators that point to one class.

    >>> x = np.array([[0.0, 0.1], [1.0, 0.0], [0.0, 0.9], [1.0, 1.0]])
    >>> telling_views(x, np.array([0, 0, 1, 1]), [], each_class=False).tolist()
    [[0.0], [1.0]]
    """
    classes, sizes = y.max() + 1, np.bincount(y)[:, None]
    means = class_sums(x, y, classes) / sizes
    views = sparse.eye_array(x.shape[1], dtype=np.float32, format="csc")
    for levels in (np.arange(x.shape[1])[block] for block in categories):
        pointing = np.unique(means[:, levels].argmax(0), return_inverse=True)[1]
        lumps = sparse.csc_array(
            (np.ones(len(levels), np.float32), (levels, pointing)), (x.shape[1], len(levels))
        )
        views = sparse.hstack([views, lumps[:, : pointing.max() + 1]], "csc")
    seen = np.hstack([x, x @ views[:, x.shape[1] :]])
    means = class_sums(seen, y, classes) / sizes
    within = (class_sums(seen * seen, y, classes) / sizes - means**2).mean(0).clip(0)
    effects = (means - means.mean(0)) / np.sqrt(within + 1e-4 * means.var(0) + 1e-12)
    best = (
        np.unique(effects.argmax(1)) if each_class and classes > 2 else [np.square(effects).sum(0).argmax()]
    )
    return views[:, best].toarray()


def clusters_from(x: np.ndarray, start: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Run k-means from the means of the parts in `start`, with every class of y counting alike."""
    weight = (1 / np.bincount(y)[y]).astype(np.float32)[:, None]
    weighted, cluster = np.hstack([x * weight, weight]), start
    for _ in range(_ROUNDS):
        sums = class_sums(weighted, cluster, cluster.max() + 1)
        sums = sums[sums[:, -1] > 0]
        centres = sums[:, :-1] / sums[:, -1:]
        before, cluster = cluster, (x @ centres.T - np.square(centres).sum(1) / 2).argmax(1)
        if (before == cluster).all():
            break
    return cluster
