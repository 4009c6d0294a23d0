"""Whether an attribute is a shortcut, and not a weak feature, a tail of hard rows or wrong labels."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from elliptic_loss.shortcuts.mixture import AttributeMixture, class_sums

_FOLDS, _SMALLEST_CELL = 4, 10
# Twice the log-likelihood ratio by which a minority must be two kinds of row, and not one.
_CLEAR, _ROUNDS = 12.0, 50
_FEWEST_ROWS = 10
# Hard rows shade into the easy ones: the mixture is not sure of them, and they lie only part of the way.
_LEAST_PURITY, _LEAST_DEPTH, _LEAST_LIFT = 0.87, 0.75, 0.15
# A faint attribute cannot be sure of its rows either. But it leaves a small, far cluster in both classes,
# where hard rows would make a large one or none.
_SMALL, _PURITY_IF_SMALL, _ERRORS_IF_SMALL = 0.05, 0.65, 0.5
# An attribute that nearly gives the label away is a shortcut if anything else can be learnt.
_NEARLY_ALWAYS, _ERRORS_IF_NEARLY_ALWAYS = 1 / 6, 0.85
# A weaker one must leave a rare cell, and the other features must do well without it.
_RARE, _MOSTLY, _ERRORS = 1 / 8, 0.22, 0.62
# Among many classes some always resemble others, so the attribute must be plain, and affect most classes.
_PURITY_OF_MANY, _ROWS_IN_MOST_CLASSES = 0.98, 4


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


class ShortcutEvidence(NamedTuple):
    """What is known of a minority.

    Attributes:
        classes: How many classes there are.
        rows: Its number of rows in the median class.
        share: Its share of a class, on average.
        rarest: Its share of the class in which that is least.
        lift: How much more of a class it would be, if the attribute had nothing to do with the label.
        purity: The mixture's mean certainty about its rows.
        depth: How far its rows lie from their class's usual attribute (0) towards their own (1).
        errors: Among rows of one attribute value, the held-out errors on the minority and on the others, and
            a standard error, added up. It is 1 if nothing tells them apart, as with random wrong labels.
    """

    classes: int
    rows: float
    share: float
    rarest: float
    lift: float
    purity: float
    depth: float
    errors: float

    @classmethod
    def of(cls, mixture: AttributeMixture, x: np.ndarray, y: np.ndarray) -> Self | None:
        """Return None if the minority has too few rows to judge."""
        chances, classes = mixture.chances(x, y), len(mixture.shares)
        minority = mixture.unusual[y, attribute := chances.argmax(1)]
        counts = np.bincount(y, minority, classes)
        shares = counts / np.bincount(y, minlength=classes).clip(1)
        # Of two classes, one may have a common minority, which says nothing about the rare one.
        judged = minority & (y == shares.argmin()) if classes == 2 else minority
        if judged.sum() < _FEWEST_ROWS:
            return None
        lift = (mixture.unusual * (mixture.shares.mean(0) - mixture.shares)).sum(1).mean()
        errors = _summed_errors(
            fit_cue(x, y, classes, minority)[1].argmax(1) != y, attribute, minority, classes
        )
        purity, depth = chances.max(1)[judged].mean(), _depth(mixture, x, y, attribute, judged)
        return cls(
            classes,
            *map(float, (np.median(counts), shares.mean(), shares.min(), lift, purity, depth, errors)),
        )

    @property
    def suffices(self) -> bool:
        if self.depth < _LEAST_DEPTH or self.lift < _LEAST_LIFT:
            return False
        if self.purity < _LEAST_PURITY:
            small = self.classes == 2 and self.share <= min(_SMALL, 3 * self.rarest)
            return small and self.purity >= _PURITY_IF_SMALL and self.errors <= _ERRORS_IF_SMALL
        if self.classes > 2:
            plain = self.purity >= _PURITY_OF_MANY and self.rows >= _ROWS_IN_MOST_CLASSES
            return plain and self.share <= _MOSTLY and self.errors <= _ERRORS
        if self.share <= _NEARLY_ALWAYS:
            return self.errors <= _ERRORS_IF_NEARLY_ALWAYS
        return (self.rarest <= _RARE or self.share <= _MOSTLY) and self.errors <= _ERRORS


def _depth(
    mixture: AttributeMixture, x: np.ndarray, y: np.ndarray, attribute: np.ndarray, judged: np.ndarray
) -> float:
    scores, usual = x @ mixture.slopes, ~mixture.unusual[y, attribute]
    values = scores.shape[1]
    typical = class_sums(scores[usual], attribute[usual], values)
    typical /= np.bincount(attribute[usual], minlength=values).clip(1)[:, None]
    own, other = attribute[judged], (mixture.shares - mixture.shares.mean(0)).argmax(1)[y[judged]]
    rows = np.flatnonzero(judged)
    start, end = (typical[value, own] - typical[value, other] for value in (other, own))
    return float(np.median((scores[rows, own] - scores[rows, other] - start) / (end - start).clip(1e-9)))


def _summed_errors(wrong: np.ndarray, attribute: np.ndarray, minority: np.ndarray, classes: int) -> float:
    """With two classes, every value has to pass. With more, the cells are small, so they are pooled."""
    cells, size = 2 * attribute + minority, 2 * attribute.max() + 2
    sizes, misses = (np.bincount(cells, each, size).reshape(-1, 2) for each in (None, wrong))
    if classes > 2:
        # Each value counts for the others as it does for the minority.
        misses[:, 0], sizes[:, 0] = misses[:, 0] / sizes[:, 0].clip(1) * sizes[:, 1], sizes[:, 1]
        sizes, misses = sizes.sum(0, keepdims=True), misses.sum(0, keepdims=True)
    kept = sizes.min(1) >= _FEWEST_ROWS
    rates = (misses[kept] + 0.5) / (sizes[kept] + 1)
    bounds = rates.sum(1) + np.sqrt((rates * (1 - rates) / sizes[kept]).sum(1))
    return float(bounds.max()) if kept.any() else 1.0
