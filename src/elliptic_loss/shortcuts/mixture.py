"""A Gaussian mixture in which each row's class is known and its attribute is not, with first guesses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import softmax

_ROUNDS, _SETTLED = 30, 1e-4
# With more features, the covariance is shrunk further towards a sphere.
_LEAST_SHRINKAGE, _FEATURES_FOR_ALL = 0.1, 128
_GUESS_ROUNDS = 15


def class_sums(values: np.ndarray, y: np.ndarray, classes: int) -> np.ndarray:
    """Sum the rows (N, d) of each class.

    >>> class_sums(np.array([[1.0], [2.0], [4.0]]), np.array([1, 0, 1]), classes=2).tolist()
    [[2.0], [5.0]]
    """
    members = sparse.csr_array((np.ones(len(y), values.dtype), (y, np.arange(len(y)))), (classes, len(y)))
    return members @ values


@dataclass(frozen=True)
class AttributeMixture:
    """x ~ N(μ[class] + ν[attribute], Σ), where each class has its own shares of the attribute's A values.

    Attributes:
        slopes: (d, A), Σ⁻¹ν.
        offsets: (classes, A), the terms of the log-odds that depend on the class alone.
        shares: (classes, A), P(attribute | class).
    """

    slopes: np.ndarray
    offsets: np.ndarray
    shares: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, classes: int, guess: np.ndarray) -> Self:
        """Run expectation-maximisation from a `guess` (N,) of each row's value."""
        guess = np.unique(guess, return_inverse=True)[1]
        chances = np.eye(guess.max() + 1, dtype=np.float32)[guess]
        scatter, by_class = (x.T @ x).astype(np.float64), class_sums(x, y, classes)
        shrinkage = np.clip(x.shape[1] / _FEATURES_FOR_ALL, _LEAST_SHRINKAGE, 1)
        for _ in range(_ROUNDS):
            counts = class_sums(chances, y, classes).astype(np.float64)
            design = np.block([[np.diag(counts.sum(1)), counts], [counts.T, np.diag(counts.sum(0))]])
            sums = np.vstack([by_class, chances.T @ x])
            means = np.linalg.solve(design + 0.01 * np.eye(len(design)), sums)
            covariance = (scatter - means.T @ sums) / len(x)
            covariance += (shrinkage * abs(covariance.diagonal().mean()) + 1e-6) * np.eye(len(covariance))
            slopes = np.linalg.solve(covariance, (nu := means[classes:]).T)
            shares = (counts + 1e-3) / (counts + 1e-3).sum(1, keepdims=True)
            offsets = np.log(shares) - means[:classes] @ slopes - (nu * slopes.T).sum(1) / 2
            mixture = cls(slopes.astype(np.float32), offsets.astype(np.float32), shares)
            before, chances = chances, mixture.chances(x, y)
            if np.abs(chances - before).sum() < _SETTLED * len(x):
                break
        return mixture

    def chances(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return P(attribute | x, class), of shape (N, A)."""
        return softmax(self.slopes.T @ x.T + self.offsets.T[:, y], axis=0).T

    @property
    def unusual(self) -> np.ndarray:
        """Mark the values (classes, A) that a class has less often than the average class does."""
        return self.shares < self.shares.mean(0)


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
    for _ in range(_GUESS_ROUNDS):
        sums = class_sums(weighted, cluster, cluster.max() + 1)
        sums = sums[sums[:, -1] > 0]
        centres = sums[:, :-1] / sums[:, -1:]
        before, cluster = cluster, (x @ centres.T - np.square(centres).sum(1) / 2).argmax(1)
        if (before == cluster).all():
            break
    return cluster
