"""The scikit-learn regressor."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import MultiOutputMixin, RegressorMixin

from elliptic_loss.models.labels import Labels
from elliptic_loss.models.table import TableModel


@dataclass(eq=False, repr=False, kw_only=True)
class EllipticRegressor(MultiOutputMixin, RegressorMixin, TableModel):
    """An ensemble of networks trained on Brownian bridges, for a raw table with one or more values.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> model = EllipticRegressor(random_state=0).fit(X[:300], y[:300])
        >>> model.score(X[300:], y[300:]) > 0.4
        True
    """

    def _labels(self, y: Any) -> Labels:
        return Labels.of_values(y)
