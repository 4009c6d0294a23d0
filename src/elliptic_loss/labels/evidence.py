"""What is known of each row's label before anybody checks it, and so which rows to check."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit
from scipy.stats import cauchy, ks_2samp, norm, rankdata, t
from sklearn.metrics.pairwise import euclidean_distances

from elliptic_loss.data.sampling import at_most

# A class's anchors are this share of its size, among the rows that look most like it.
_ANCHORS = 0.25
# Anchors are distinct if their share of their own label is this far from the usual share towards 1.
_DISTINCT = 0.6
_PRIOR_ROWS, _UNMIXING_STEPS = 10.0, 10
GROSS_DEVIATIONS = 5.0
_MOST_REFITS, _SETTLED = 3, 0.1
_MEDIAN_SQUARE = norm.ppf(0.75) ** 2  # of a standard normal
# Student's degrees of freedom for sound rows' misses, of which the likelier is taken.
_SOUND_TAILS = (5, 10)

# Gives the expected losses that other losses would have led to.
Refit = Callable[[np.ndarray], np.ndarray]
_SAMPLE_ROWS = 5_000
_UNLIKE = 0.001
_POOL = 2_000
# The weight of the label, and of the prediction, beside that of the features.
_LABEL_WEIGHT, _DOUBT_WEIGHT = 0.25, 1.5


class Misses(NamedTuple):
    """How many `deviations` each value lies from its prediction, and its `chance` to be wrong."""

    deviations: np.ndarray
    chance: np.ndarray


def true_classes(proba: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Return the chance (N, classes) of each true class, knowing a model's `proba` and the `given` label.

    The labels of a class's surest rows show how it gets mislabelled (Patrini et al. 2017). As much of that
    as the model has learnt is taken out of its probabilities, and Bayes' rule does the rest.

    >>> given = np.repeat([0, 1, 0, 1], [90, 10, 10, 90])
    >>> true_classes(np.repeat([[0.9, 0.1], [0.1, 0.9]], 100, axis=0), given)[[0, 95, 105, 199]].argmax(1)
    array([0, 0, 1, 1])
    """
    classes, proba = proba.shape[1], proba.clip(1e-12)
    learnt, seen = np.zeros((2, classes, classes))
    # Rows often come sorted by label, so ties must not be broken by their order.
    order = np.random.default_rng(0).permutation(len(given))
    for k, size in enumerate(np.bincount(given, minlength=classes)):
        count = max(round(_ANCHORS * size), 1)
        anchors = order[np.argpartition(-proba[order, k], count - 1)[:count]]
        learnt[k] = proba[anchors].mean(0)
        seen[k] = np.bincount(given[anchors], minlength=classes) + _PRIOR_ROWS * learnt[k] + 0.1 / classes
    # Where even the surest rows hardly stand out, the model is weak, and the labels are not to blame.
    seen, prior = seen / seen.sum(1, keepdims=True), np.bincount(given, minlength=classes) / len(given)
    blame = ((seen.diagonal() - prior) / (1 - prior).clip(1e-9) / _DISTINCT).clip(0.1, 1) ** 2
    seen = blame[:, None] * seen + np.diag(1 - blame)
    clean = np.tile(prior, (len(given), 1))
    for _ in range(_UNMIXING_STEPS):
        clean *= (proba / (clean @ learnt)) @ learnt.T
    joint = (clean * seen[:, given].T).clip(1e-300)
    return joint / joint.sum(1, keepdims=True)


def chance_wrong(true: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Sum the other classes' chances, which keeps small ones apart where 1 − p would round them to 0."""
    return np.where(np.arange(true.shape[1]) == given[:, None], 0, true).sum(1).clip(0, 1)


def weigh_misses(losses: np.ndarray, expected: np.ndarray, refit: Refit) -> Misses:
    """Judge squared errors beside their `expected` size, which must not know a row's own.

    Sound rows miss by Student's t. Wrong ones miss by a far wider Cauchy law, and EM finds their share.
    """
    # One gross error rules the forecast of the rows that it was fitted for, and buries their differences.
    # So the forecast is fitted again with such errors capped, until the caps settle.
    capped = losses
    usual = np.median(losses[losses > 0]) / _MEDIAN_SQUARE if losses.any() else 1.0
    variance = _variance(losses, expected, capped)
    for _ in range(_MOST_REFITS):
        before, capped = capped, np.minimum(losses, GROSS_DEVIATIONS**2 * np.maximum(variance, usual))
        if np.abs(capped - before).sum() <= _SETTLED * capped.sum():
            break
        variance = _variance(losses, refit(capped), capped)
    deviations = np.sqrt(losses / variance)
    chance = max((_unmixed(deviations, tails) for tails in _SOUND_TAILS), key=lambda fit: fit[0])[1]
    return Misses(deviations, chance)


def _unmixed(deviations: np.ndarray, tails: int) -> tuple[float, np.ndarray]:
    """Return the log-likelihood of the two laws' mixture, and each row's chance of being of the wide one."""
    wrong, sound = cauchy.logpdf(deviations, scale=GROSS_DEVIATIONS), t.logpdf(deviations, tails)
    share = 0.05
    for _ in range(_UNMIXING_STEPS):
        chance = expit(logit(share) + wrong - sound)
        share = min((chance.sum() + 0.1) / (len(chance) + 1), 0.5)
    return float(np.logaddexp(np.log(share) + wrong, np.log1p(-share) + sound).sum()), chance


def _variance(losses: np.ndarray, expected_loss: np.ndarray, capped: np.ndarray) -> np.ndarray:
    """The median sets the scale, as the wrong targets themselves inflate the expected loss."""
    floor = max(0.01 * float(np.median(expected_loss)), 1e-6 * capped.mean()) or 1.0
    expected = np.maximum(expected_loss, floor)
    return expected * (np.median(losses / expected) / _MEDIAN_SQUARE or 1.0)


@dataclass(frozen=True)
class LabelEvidence:
    """The `features` (N, d) of some rows, their `given` labels, and what a model makes of them.

    Attributes:
        given: Class indices (N,), or standardised values (N, outputs).
        predicted: The model's centred log probabilities (N, classes), or its standardised values.
        doubt: The chance (N,) that the label is wrong.
        true: For classes, the chance (N, classes) of each being the true one.
    """

    features: np.ndarray
    given: np.ndarray
    predicted: np.ndarray
    doubt: np.ndarray
    true: np.ndarray | None = None

    @classmethod
    def of_classes(cls, features: np.ndarray, given: np.ndarray, proba: np.ndarray) -> Self:
        true, logits = true_classes(proba, given), np.log(proba.clip(1e-12))
        return cls(features, given, logits - logits.mean(1, keepdims=True), chance_wrong(true, given), true)

    @property
    def log_odds(self) -> np.ndarray:
        return logit(self.doubt.clip(1e-3, 1 - 1e-3))

    def labels(self, rows: np.ndarray) -> np.ndarray:
        """Return the given labels as vectors."""
        return self.given[rows] if self.true is None else np.eye(self.true.shape[1])[self.given[rows]]

    def standardised(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return the features and the predictions, each centred and scaled to a mean square length of 1."""
        parts = zip((self.features, self.predicted), self._moments, strict=True)
        return [(part[rows] - centre) / spread for part, (centre, spread) in parts]

    @cached_property
    def _moments(self) -> list[tuple[np.ndarray, float]]:
        samples = (at_most(part, _SAMPLE_ROWS) for part in (self.features, self.predicted))
        return [(sample.mean(0), float(np.sqrt(sample.var(0).sum())) or 1.0) for sample in samples]

    def stand_for_all(self, checked: np.ndarray) -> bool:
        """Whether these rows are as doubtful as a random sample would be."""
        return bool(ks_2samp(self.doubt[checked], self.doubt, method="asymp").pvalue > _UNLIKE)

    def are_like(self, checked: np.ndarray) -> np.ndarray:
        """Mark the rows that the checked ones speak for. The likeliest errors say nothing of sound rows."""
        rank = rankdata(self.doubt) / len(self.doubt)
        if self.stand_for_all(checked):
            return np.ones(len(rank), bool)
        return (rank >= rank[checked].min()) & (rank <= rank[checked].max() + 5 / len(checked))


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
