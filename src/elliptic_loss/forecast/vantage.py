"""The view of a forecast that knows only the rows before a cut."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.features.ranges import Ranges
from elliptic_loss.forecast.crossfit import HeldOutErrors
from elliptic_loss.forecast.gate import Remoteness
from elliptic_loss.forecast.loss import LossForecast

# The width of a normal column's range, in its standard deviations.
_NORMAL_WIDTH = 5.15


@dataclass(frozen=True)
class Vantage:
    """A `forecast` and `ranges` of some of the rows in `errors`, from which the others are seen as new."""

    errors: HeldOutErrors
    forecast: LossForecast
    ranges: Ranges

    @classmethod
    def of(cls, errors: HeldOutErrors, forecast: LossForecast, ranges: Ranges, known: np.ndarray) -> Self:
        """`forecast` and `ranges` are those of all the rows."""
        features, own = errors.features[known], errors.prediction.take(known)
        narrowed = forecast.knowing_only(features, own.outputs, errors.losses[known], own.chosen)
        return cls(errors, narrowed, ranges.narrowed(features))

    def remoteness(self, rows: np.ndarray) -> Remoteness:
        features = self.errors.features[rows]
        return Remoteness(
            self.forecast.distance(features, self._novelty(rows)), self.ranges.horizon(features)
        )

    def expected(self, rows: np.ndarray, prediction: Prediction, distance: np.ndarray) -> np.ndarray:
        """Return the expected loss of a prediction for these rows, before any growth."""
        features = self.errors.features[rows]
        return self.forecast.predict(features, prediction.outputs, prediction.chosen, distance).loss

    def _novelty(self, rows: np.ndarray) -> np.ndarray:
        """As `Novelty` would measure it, in the known rows' own standard deviations."""
        widths = np.subtract(self.ranges.high, self.ranges.low)
        excess = self.ranges.excess(self.errors.features[rows]) * _NORMAL_WIDTH
        beyond = np.linalg.norm(excess / np.where(widths > 1e-3, widths, _NORMAL_WIDTH), axis=1)
        return np.maximum(beyond, self.errors.novelty[rows])
