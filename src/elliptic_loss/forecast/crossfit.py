"""Fitting the forecast to held-out losses, and cross-fitting it so that no row vouches for itself."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.features.ranges import Ranges
from elliptic_loss.forecast.conformal import Conformal
from elliptic_loss.forecast.growth import Remoteness
from elliptic_loss.forecast.loss import FittedForecast, LossForecast

# The width of a normal column's range, in its standard deviations.
_NORMAL_WIDTH = 5.15


def with_forecast(
    prediction: Prediction, features: np.ndarray, distance: np.ndarray, forecast: LossForecast
) -> Prediction:
    """Add each row's expected loss and distance to a prediction."""
    loss, _, outside = forecast.predict(features, prediction.outputs, prediction.chosen, distance)
    return replace(prediction, expected_loss=loss, distance=distance, outside=outside, features=features)


@dataclass(frozen=True)
class HeldOutErrors:
    """A model's `prediction` and `losses` on N rows that it was not trained on, at their `features` (N, d).

    `novelty` (N,) is their distance beyond what the features show. With `units` (N,), the forecast is for new
    units. Rows whose `weights` are 0 are as good as absent. If only some rows' labels are `verified`, those
    calibrate the intervals.
    """

    features: np.ndarray
    novelty: np.ndarray
    prediction: Prediction
    losses: np.ndarray
    units: np.ndarray | None = None
    weights: np.ndarray | None = None
    verified: np.ndarray | None = None

    def weights_of(self, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    def fit(self, seed: int, rows: np.ndarray | slice = slice(None)) -> FittedForecast:
        """Fit the forecast to these rows."""
        numbers = np.arange(len(self.losses))[rows]
        if self.weights is not None and (counted := self.weights[rows] > 0).any():
            rows = numbers = numbers[counted]
        outputs, chosen = self.prediction.outputs, self.prediction.chosen
        fitted = LossForecast.fit(
            self.features[rows],
            outputs[rows],
            self.losses[rows],
            classification=chosen is not None,
            chosen=None if chosen is None else chosen[rows],
            units=None if self.units is None else self.units[rows],
            novelty=self.novelty[rows],
            seed=seed,
        )
        return fitted._replace(rows=numbers[fitted.rows])

    def conformal(self, truth: np.ndarray, rows: np.ndarray, expected: np.ndarray) -> Conformal:
        """Calibrate intervals on these rows, given their `expected` losses and the `truth` of all rows."""
        if self.verified is not None and (kept := self.verified[rows]).any():
            rows, expected = rows[kept], expected[kept]
        weights, units = (None if part is None else part[rows] for part in (self.weights, self.units))
        held_out = replace(self.prediction.take(rows), expected_loss=expected)
        return Conformal.fit(held_out, truth[rows], weights, units)

    def expected_apart(self, fitted: FittedForecast) -> np.ndarray:
        """Return every row's expected loss under a forecast that was `fitted` here, without its own loss."""
        expected = np.zeros(len(self.losses))
        if len(others := np.setdiff1d(np.arange(len(expected)), fitted.rows)):
            own = self.prediction.take(others)
            expected[others] = fitted.forecast.predict(self.features[others], own.outputs, own.chosen).loss
        expected[fitted.rows] = fitted.expected
        return expected

    def cross_fit(self, halves: list[np.ndarray], seed: int) -> Prediction:
        """Return the prediction with each half's forecast from the other. The halves hold every row."""
        forecasts = (self.fit(seed, known).forecast for known in reversed(halves))
        parts = []
        for asked, forecast in zip(halves, forecasts, strict=True):
            distance = forecast.distance(features := self.features[asked], self.novelty[asked])
            parts.append(with_forecast(self.prediction.take(asked), features, distance, forecast))
        return Prediction.gathered(parts, halves)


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
