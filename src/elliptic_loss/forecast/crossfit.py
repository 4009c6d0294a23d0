"""Fitting the forecast to held-out losses, and cross-fitting it so that no row vouches for itself."""

from dataclasses import dataclass, replace

import numpy as np

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.forecast.loss import LossForecast


def with_forecast(
    prediction: Prediction, features: np.ndarray, novelty: np.ndarray | None, forecast: LossForecast
) -> Prediction:
    """Add each row's expected loss and distance to a prediction."""
    loss, distance, outside = forecast.predict(features, prediction.outputs, prediction.chosen, novelty)
    return replace(prediction, expected_loss=loss, distance=distance, outside=outside, features=features)


@dataclass(frozen=True)
class HeldOutErrors:
    """A model's `prediction` and `losses` on N rows that it was not trained on, at their `features` (N, d).

    `novelty` (N,) is their distance beyond what the features show. With `units` (N,), the forecast is for new
    units. Rows whose `weights` are 0 are as good as absent.
    """

    features: np.ndarray
    novelty: np.ndarray
    prediction: Prediction
    losses: np.ndarray
    units: np.ndarray | None = None
    weights: np.ndarray | None = None

    def fit(self, seed: int, rows: np.ndarray | slice = slice(None)) -> LossForecast:
        """Fit the forecast to these rows."""
        if self.weights is not None and (counted := self.weights[rows] > 0).any():
            rows = np.arange(len(self.losses))[rows][counted]
        outputs, chosen = self.prediction.outputs, self.prediction.chosen
        return LossForecast.fit(
            self.features[rows],
            outputs[rows],
            self.losses[rows],
            classification=chosen is not None,
            chosen=None if chosen is None else chosen[rows],
            units=None if self.units is None else self.units[rows],
            novelty=self.novelty[rows],
            seed=seed,
        )

    def cross_fit(self, halves: list[np.ndarray], seed: int) -> Prediction:
        """Return the prediction with each half's forecast from the other. The halves hold every row."""
        parts = [
            with_forecast(
                self.prediction.take(asked), self.features[asked], self.novelty[asked], self.fit(seed, known)
            )
            for asked, known in zip(halves, reversed(halves), strict=True)
        ]
        return Prediction.gathered(parts, halves)
