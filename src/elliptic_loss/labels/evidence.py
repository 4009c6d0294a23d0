"""All that is known of each row's label before anybody checks it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logit
from scipy.stats import ks_2samp, rankdata

from elliptic_loss.data.sampling import at_most
from elliptic_loss.labels.doubts import chance_wrong, true_classes

_SAMPLE_ROWS = 5_000
_UNLIKE = 0.001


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
