"""The decision rule for the worst cell: one offset per class on the log-probabilities."""

import numpy as np

from elliptic_loss.arrays import expit
from elliptic_loss.methods.erm import TINY_CELL

_ROUNDS = 60
_MOST_OUTPUTS = 400_000
_FEWEST_IN_CLASS = 10


def worst_cell_offsets(proba: np.ndarray, y: np.ndarray, cells: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Move the offsets until every class's worst cell errs alike.

    Errors are softened near the boundary, and a tiny cell is filled up with average rows, so that a
    few rows cannot drag the rule. Beside larger ones, a class of a few rows is not favoured at all: to be
    right on it, the rule would have to give it a large share of all rows.
    """
    classes = proba.shape[1]
    keys = np.random.default_rng(0).random(len(y)) * np.bincount(cells)[cells]
    some = keys.argsort()[: max(_MOST_OUTPUTS // classes, 5000)]
    prior = proba.mean(0)
    scores, y, weight = np.log(proba[some].T, order="C"), y[some], weight[some]
    _, first, cells = np.unique(cells[some], return_index=True, return_inverse=True)
    truth, sizes = (y, np.arange(len(y))), np.bincount(cells, weight)
    lacking = (TINY_CELL - sizes).clip(0)
    counts = np.bincount(y, minlength=classes)
    present = counts >= (_FEWEST_IN_CLASS if (counts >= _FEWEST_IN_CLASS).sum() > 1 else 1)
    spread = max(float((scores - scores.mean(0)).std(1).mean()), 1e-6)

    offsets = -np.log(prior)
    best = np.inf, offsets
    for round_ in range(_ROUNDS):
        offsets = np.where(present, offsets, offsets[present].min())
        rivals = scores + offsets[:, None]
        own, rivals[truth] = rivals[truth], -np.inf
        wrong = weight * expit((rivals.max(0) - own) / (0.1 * spread))
        errors = (np.bincount(cells, wrong) + lacking * wrong.mean()) / (sizes + lacking) * present[y[first]]
        if errors.max() < best[0]:
            best = errors.max(), offsets
        by_class = np.zeros(classes)
        np.maximum.at(by_class, y[first], errors)
        excess = (by_class - by_class[present].mean()) * present
        offsets = offsets + spread * 0.5 * 0.92**round_ * excess / max(np.abs(excess).max(), 1e-12)
    return best[1]
