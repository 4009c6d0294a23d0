"""From a few checked rows to the true labels of all, as far as cross-validation supports.

The model is a Gaussian process on the features, the given label and the prediction. Its prior mean is what
the evidence says unchecked. Several strengths of it, and the rule "change nothing", are averaged by how well
they foresee checked rows that they were not fitted to.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.metrics.pairwise import euclidean_distances

from elliptic_loss.data.sampling import at_most
from elliptic_loss.labels.evidence import LabelEvidence, chance_wrong

_STRENGTHS = (0.0, 0.3, 1.0, 2.0)
# How many times the changes in values may exceed their own noise, in variance.
_PRECISIONS = (2.0, 20.0, 200.0)
_FOLDS, _LANDMARKS, _MOST_CHECKED, _BLOCK = 5, 200, 5_000, 8_192
# In standard deviations of the target: a checked value this close to the given one confirms it.
_SAME_VALUE = 1e-4

# Gives, for some rows, an offset (n, K) and terms (n, K, m) whose weights all K outputs share.
Terms = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
# Gives the loss of outputs (n, K) on the checked rows at some places, and its gradient.
Loss = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray]]


class Corrected(NamedTuple):
    """What checked rows say about all N rows. A checked row has its own true label.

    Attributes:
        targets: (N, outputs), class probabilities or values to train on.
        drawn: One plausible true label for each row, to judge and calibrate on.
        chance_wrong: (N,), of the given label.
    """

    targets: np.ndarray
    drawn: np.ndarray
    chance_wrong: np.ndarray


def correct(evidence: LabelEvidence, checked: np.ndarray, truth: np.ndarray, seed: int) -> Corrected:
    """Learn from the `truth` of the `checked` rows, which has the form of the given labels."""
    targets, given = evidence.labels(np.arange(len(evidence.given))).astype(np.float64), evidence.given
    if len(checked) == 0:
        return Corrected(targets, given, evidence.doubt)
    some, rng = at_most(np.arange(len(checked)), _MOST_CHECKED), np.random.default_rng(seed)
    process, like = _Process(evidence, checked[some]), evidence.are_like(checked)
    if evidence.true is None:
        wrong = (abs(truth - given[checked]) > _SAME_VALUE).any(1)
        change, misses = _value_changes(process, changes := (truth - given[checked])[some])
        change[checked[some]] = changes - misses  # as it would be expected unchecked
        chance = _classes(process, _doubt_terms(evidence, change), wrong[some].astype(int))[0][:, 1]
        targets[like] += change[like]
        drawn = targets + like[:, None] * rng.choice(misses, len(given))
        targets[checked] = drawn[checked] = truth
    else:
        wrong = truth != given[checked]
        true, losses = _classes(process, _class_terms(evidence), truth[some])
        unchanged = _loss_of_changing_nothing(wrong[some], true.shape[1])
        support = wrong.any() * (1 - softmax(-np.r_[unchanged, losses.min()])[0])
        targets[like] += support * (true - targets)[like]
        targets[checked] = np.eye(true.shape[1])[truth]
        drawn = (targets.cumsum(1)[:, :-1] <= rng.random((len(given), 1))).sum(1)
        chance = chance_wrong(true, given)
    chance = np.where(like, chance, evidence.doubt)
    chance[checked] = wrong
    return Corrected(targets, drawn, chance)


class _Process:
    """The kernel around the `checked` rows, as features on a few landmarks (Nyström's method)."""

    def __init__(self, evidence: LabelEvidence, checked: np.ndarray) -> None:
        self.evidence, self.checked, self._landmarks = evidence, checked, at_most(checked, _LANDMARKS)
        sizes, axes = np.linalg.eigh(self._kernel(self._landmarks))
        self._whitening = axes[:, sizes > 1e-4] / np.sqrt(sizes[sizes > 1e-4])
        self.features = self._kernel(checked) @ self._whitening

    def _kernel(self, rows: np.ndarray) -> np.ndarray:
        both = [(*self.evidence.standardised(r), self.evidence.labels(r)) for r in (rows, self._landmarks)]
        inputs, predicted, labels = (a.astype(np.float64) @ b.T for a, b in zip(*both, strict=True))
        near = np.exp(-euclidean_distances(both[0][0].astype(np.float64), both[1][0], squared=True))
        # The products let a label go wrong in one part of the data, and stay right in another.
        return (1 + labels) * (1 + 2 * inputs + 2 * near) + predicted + 4 * inputs

    def cross_validated(self, terms: Terms, loss: Loss, strength: float) -> np.ndarray:
        """Return the outputs for the checked rows, each from a fit without it."""
        offset, shared = terms(self.checked)
        fold, outputs = np.arange(len(offset)) % _FOLDS, np.zeros_like(offset)
        for own in (fold == f for f in np.unique(fold)):
            a, weights = self._fit(terms, loss, strength, np.flatnonzero(~own))
            outputs[own] = offset[own] + shared[own] @ a + self.features[own] @ weights
        return outputs

    def outputs(self, terms: Terms, models: list[tuple[Loss, float]], shares: np.ndarray) -> np.ndarray:
        """Return the outputs for all rows, averaged over some losses and strengths by their `shares`."""
        every = np.arange(len(self.checked))
        fits = [self._fit(terms, *model, every) for model in models]
        a, weights = (np.tensordot(shares, part, 1) for part in zip(*fits, strict=True))
        count, parts = len(self.evidence.given), []
        for rows in np.array_split(np.arange(count), count // _BLOCK + 1):
            offset, shared = terms(rows)
            parts.append(offset + shared @ a + self._kernel(rows) @ (self._whitening @ weights))
        return np.concatenate(parts)

    def _fit(
        self, terms: Terms, loss: Loss, strength: float, known: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the likeliest weights under standard normal priors."""
        (offset, shared), z = terms(self.checked[known]), strength * self.features[known]
        count, shape = shared.shape[2], (z.shape[1], offset.shape[1])

        def cost(theta: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = loss(offset + shared @ theta[:count] + z @ theta[count:].reshape(shape), known)
            gradient = np.r_[np.tensordot(slope, shared, 2), (z.T @ slope).ravel()]
            return value + theta @ theta / 2, gradient + theta

        start, options = np.zeros(count + np.prod(shape)), {"ftol": 1e-6, "maxiter": 200}
        theta = minimize(cost, start, jac=True, method="L-BFGS-B", options=options).x
        return theta[:count], strength * theta[count:].reshape(shape)


def _class_terms(evidence: LabelEvidence) -> Terms:
    def terms(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offset = np.log(np.asarray(evidence.true)[rows].clip(1e-3))
        return offset, np.stack([2 * evidence.labels(rows), 0.5 * evidence.predicted[rows], 0.3 * offset], 2)

    return terms


def _doubt_terms(evidence: LabelEvidence, change: np.ndarray) -> Terms:
    """For two classes: the given value is right, or it is wrong."""
    offsets = evidence.log_odds[:, None] * [0, 1]
    size = np.linalg.norm(change, axis=1, keepdims=True)
    size = 2 * (size - size.mean()) / (size.std() or 1)
    shared = np.stack([np.broadcast_to([0, 3.0], offsets.shape), 0.3 * offsets, size * [0, 1]], 2)
    return lambda rows: (offsets[rows], shared[rows])


def _classes(process: _Process, terms: Terms, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return all rows' probabilities, and each strength's cross-validated loss."""

    def loss(outputs: np.ndarray, known: np.ndarray) -> tuple[float, np.ndarray]:
        logs, own = log_softmax(outputs, axis=1), (np.arange(len(known)), truth[known])
        slope = np.exp(logs)
        slope[own] -= 1
        return -logs[own].sum(), slope

    every = np.arange(len(truth))
    losses = np.array([loss(process.cross_validated(terms, loss, s), every)[0] for s in _STRENGTHS])
    return softmax(process.outputs(terms, [(loss, s) for s in _STRENGTHS], softmax(-losses)), axis=1), losses


def _loss_of_changing_nothing(wrong: np.ndarray, classes: int) -> float:
    """That rule takes every label to be wrong with the same chance, which the other checked rows give."""
    share = (wrong.sum() - wrong + 0.5) / len(wrong)
    return float(-np.log(np.where(wrong, share / (classes - 1), 1 - share).clip(1e-6)).sum())


def _value_changes(process: _Process, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the change to expect in every row's value, and what that misses on unseen checked rows."""
    evidence, size = process.evidence, float(np.sqrt(np.square(changes).mean()))
    if size <= _SAME_VALUE:
        return np.zeros_like(evidence.given), np.zeros_like(changes)

    def terms(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gap = (evidence.predicted[rows] - evidence.given[rows]) / size
        shared = [evidence.doubt[rows, None] * gap, 0.3 * gap, 0.3 * evidence.given[rows] / size]
        return np.zeros_like(gap), np.stack([*shared, np.ones_like(gap)], 2)

    def loss(precision: float, outputs: np.ndarray, known: np.ndarray) -> tuple[float, np.ndarray]:
        misses = outputs - changes[known] / size
        return precision * np.square(misses).sum() / 2, precision * misses

    models: list[tuple[Loss, float]] = [(partial(loss, p), s) for p in _PRECISIONS for s in _STRENGTHS[:2]]
    unseen = np.array([0 * changes, *(size * process.cross_validated(terms, *model) for model in models)])
    # Only the changed rows are evidence: a single gross error must not pass for a hundred small ones.
    changed = (abs(changes) > _SAME_VALUE).any(1).sum()
    shares = softmax(-changed / 2 * np.log(np.square(unseen - changes).sum((1, 2)) + 1e-12))
    return size * process.outputs(terms, models, shares[1:]), changes - np.tensordot(shares, unseen, 1)
