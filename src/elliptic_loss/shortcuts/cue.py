"""What tells the classes apart without the shortcut, and which of a minority's labels it disowns."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

_FOLDS, _SMALLEST_CELL = 4, 10
# Twice the log-likelihood ratio by which a minority must be two kinds of row, and not one.
_CLEAR, _ROUNDS = 12.0, 50


def fit_cue(
    x: np.ndarray, y: np.ndarray, classes: int, minority: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a ridge classifier for which each class's minority counts as much as the rest of it.

    Returns its weights (d + 1, classes), with the bias last, and cross-validated scores (N, classes).
    """
    cells = 2 * y + minority
    weight = (1 / np.bincount(cells).clip(_SMALLEST_CELL)[cells]).astype(np.float32)
    weight /= weight.sum()
    fold, centre = np.empty(len(y), int), weight @ x
    fold[np.lexsort((np.random.default_rng(0).random(len(y)), cells))] = np.arange(len(y)) % _FOLDS
    design = np.hstack([x - centre, np.ones((len(x), 1), np.float32)])
    weighted, targets = design * weight[:, None], np.eye(classes, dtype=np.float32)[y]
    parts = [fold == part for part in range(_FOLDS)]
    grams, sums = (np.array([weighted[p].T @ right[p] for p in parts], float) for right in (design, targets))
    # The penalty grows with the features for each effective row.
    penalty = max(0.03, x.shape[1] * np.square(weight).sum() / 2) * grams.sum(0).diagonal()[:-1].mean()
    ridge = np.diag(np.r_[np.full(x.shape[1], penalty), 0] + 1e-9)
    solved = np.linalg.solve(grams.sum(0) - grams + ridge, sums.sum(0) - sums).astype(np.float32)
    scores = np.empty_like(targets)
    for own, weights in zip(parts, solved, strict=True):
        scores[own] = design[own] @ weights
    mean = solved.mean(0)
    return np.vstack([mean[:-1], mean[-1] - centre @ mean[:-1]]), scores


class WrongLabels(NamedTuple):
    """A rule for two classes. A wrong label puts a row that is like the other class in a minority.

    Such a row's score by the `slopes` (d,) stays on the other class's side of its class's `limits` (2,).
    """

    slopes: np.ndarray
    limits: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, minority: np.ndarray) -> Self | None:
        """Return None unless the minorities clearly hold such rows beside their own."""
        usual = [~minority & (y == k) for k in (0, 1)]
        if min(minority.sum(), *map(np.sum, usual)) < 2 * _SMALLEST_CELL:
            return None
        weights, scores = fit_cue(x, y, 2, minority)
        slopes, margin = weights[:, 1] - weights[:, 0], scores[:, 1] - scores[:, 0]
        others, spreads = np.array(
            [(margin[rows].mean(), margin[rows].std() + 1e-9) for rows in usual[::-1]]
        ).T
        signs, own = np.array([-1, 1]), y[minority]
        # For a wrong label z is standard normal. For a right one it is so much higher, by an unknown gap.
        z = signs[own] * (margin[minority] - others[own]) / spreads[own]
        gap, share = max(2 * z.mean(), 0.1), 0.5
        for _ in range(_ROUNDS):
            right = expit(logit(share) + gap * z - gap**2 / 2)
            gap, share = max(right @ z / right.sum().clip(1e-9), 0.1), right.mean().clip(1e-3, 1 - 1e-3)
        mixed = np.logaddexp(np.log(share) - (z - gap) ** 2 / 2, np.log(1 - share) - z**2 / 2).sum()
        if 2 * mixed + np.square(z - z.mean()).sum() < _CLEAR:
            return None
        return cls(slopes[:-1], others - slopes[-1] + signs * spreads * (gap / 2 - logit(share) / gap))

    def __call__(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (x @ self.slopes > self.limits[y]) != (y == 1)
