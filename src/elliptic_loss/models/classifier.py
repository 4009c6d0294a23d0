"""The scikit-learn classifier."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from elliptic_loss.models.labels import Labels
from elliptic_loss.models.table import TableModel


@dataclass(eq=False, repr=False, kw_only=True)
class EllipticClassifier(ClassifierMixin, TableModel):
    """An ensemble of networks trained on Brownian bridges, for a raw table with class labels.

    Args:
        class_weight: `"balanced"` or a weight per label. It moves training and the decision rule,
            while `predict_proba` stays calibrated to the real class rates.
        threshold: With two classes, predict `classes_[1]` from this probability up. It can be set
            after `fit`, and is saved.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = EllipticClassifier(random_state=0).fit(X[::2], y[::2])
        >>> model.score(X[1::2], y[1::2]) > 0.9
        True
    """

    class_weight: str | Mapping[Any, float] | None = None
    threshold: float | None = None

    def _labels(self, y: Any) -> Labels:
        return Labels.of_classes(y)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return one column per label of `classes_`, calibrated on out-of-fold predictions."""
        return self._answer(X)[0].values
