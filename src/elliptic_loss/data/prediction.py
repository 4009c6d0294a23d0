"""What a model says about some rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Prediction:
    """A model's answers for N rows. What was not asked for, or is not known, is None.

    Attributes:
        values: Class indices (N,), or predicted values (N, outputs).
        proba: Class probabilities (N, classes).
        expected_loss: The chance of a wrong class, or the expected squared error (N,).
        distance: From the training data, where a typical held-out row is at 1 (N,).
        outside: Whether the row is farther than 99% of the held-out rows (N,).
        far: How far the row is like those of held-out periods or regions, from 0 to 1 (N,).
        untested: Whether it is farther or later than those were too (N,).
        plain_loss: The expected loss that intervals are scaled by, where that is another (N,).
        variance: Of the ensemble's outputs about their mean (N,).
        features: The rows in the space where distances are measured (N, d).
    """

    values: np.ndarray
    proba: np.ndarray | None = None
    expected_loss: np.ndarray | None = None
    distance: np.ndarray | None = None
    outside: np.ndarray | None = None
    far: np.ndarray | None = None
    untested: np.ndarray | None = None
    plain_loss: np.ndarray | None = None
    variance: np.ndarray | None = None
    features: np.ndarray | None = None

    @property
    def outputs(self) -> np.ndarray:
        """The probabilities if there are any, or else the values."""
        return self.values if self.proba is None else self.proba

    @property
    def chosen(self) -> np.ndarray | None:
        """The class indices, where they come with probabilities."""
        return None if self.proba is None else self.values

    @property
    def forecast(self) -> np.ndarray:
        """The expected loss, where it must have been asked for."""
        assert self.expected_loss is not None
        return self.expected_loss

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, **{name: part[rows] for name, part in vars(self).items() if part is not None})

    def at_threshold(self, threshold: float | None) -> Self:
        """Choose the second of two classes from this probability up. None changes nothing."""
        if threshold is None:
            return self
        return replace(self, values=(self.outputs[:, 1] >= threshold).astype(np.int64))

    @classmethod
    def gathered(cls, parts: Sequence[Self], rows: Sequence[np.ndarray]) -> Self:
        """Join the predictions for several sets of rows, in the order of the rows' numbers."""
        names = [name for name, part in vars(parts[0]).items() if part is not None]
        joined = cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})
        return joined.take(np.concatenate(rows).argsort())
