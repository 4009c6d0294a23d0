"""Choosing the rows whose true labels would teach the most."""

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics.pairwise import euclidean_distances

from elliptic_loss.data.sampling import at_most
from elliptic_loss.labels.evidence import LabelEvidence

_POOL = 2_000
# The weight of the label, and of the prediction, beside that of the features.
_LABEL_WEIGHT, _DOUBT_WEIGHT = 0.25, 1.5


def review_order(
    evidence: LabelEvidence, open_rows: np.ndarray, checked: np.ndarray, seed: int
) -> np.ndarray:
    """Order the `open_rows` so that the first n, with those `checked` already, stand for all rows.

    Kernel herding (Chen et al. 2010) takes each next row from where features, labels and predictions are
    least covered so far. Errors that a model has learnt look sound to it, so doubt alone is no guide.
    """
    shuffled = np.random.default_rng(seed).permutation(open_rows)
    pool, done = shuffled[:_POOL], at_most(checked, _POOL)
    if len(pool) < 2:
        return shuffled
    x, predicted = evidence.standardised(rows := np.r_[pool, done])
    # Herding keeps to the middle of a thin direction, as a value's miss is. Its rank makes that wide.
    doubt = _DOUBT_WEIGHT * rankdata(evidence.doubt[rows]) / len(rows)
    points = np.c_[x, _LABEL_WEIGHT * evidence.labels(rows), _LABEL_WEIGHT * predicted, doubt].astype(
        np.float32
    )
    squares = euclidean_distances(points, points[: len(pool)], squared=True)
    kernel = np.exp(-squares / (squares.mean() or 1))
    wanted, covered, order = kernel.mean(0), kernel[len(pool) :].sum(0), []
    for count in range(len(done), len(rows)):
        order.append(best := int((wanted - covered / max(count, 1)).argmax()))
        wanted[best] = -np.inf
        covered += kernel[best]
    return np.r_[pool[order], shuffled[_POOL:]]
