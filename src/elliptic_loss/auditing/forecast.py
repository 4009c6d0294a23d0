"""The loss to expect on a row, from the losses of audited rows like it."""

from dataclasses import dataclass

import numpy as np

from elliptic_loss.auditing.predictions import Predictions
from elliptic_loss.forecast.loss import Forecast, LossForecast
from elliptic_loss.metrics.outcome import Outcome

_MOST_FITTED_ROWS = 50_000


@dataclass(frozen=True)
class Forecaster:
    features: np.ndarray
    outcome: Outcome
    seed: int

    def for_audited_rows(self) -> np.ndarray:
        """Each half's expected loss from the other half, so that no row vouches for itself."""
        own = Predictions(self.outcome.prediction, self.outcome.proba)
        first, second = np.array_split(self._shuffled(), 2)
        expected = np.empty(len(self.outcome))
        for known, asked in (first, second), (second, first):
            expected[asked] = self._forecast(known, self.features[asked], _some(own, asked)).loss
        return expected

    def for_new_rows(self, features: np.ndarray, predictions: Predictions | None) -> Forecast:
        return self._forecast(self._shuffled(), features, predictions)

    def _shuffled(self) -> np.ndarray:
        return np.random.default_rng(self.seed).permutation(len(self.outcome))

    def _forecast(self, known: np.ndarray, features: np.ndarray, predictions: Predictions | None) -> Forecast:
        known, outcome = known[:_MOST_FITTED_ROWS], self.outcome
        has_proba = predictions is not None and predictions.proba is not None
        own = None if predictions is None else _some(Predictions(outcome.prediction, outcome.proba), known)
        fitted = LossForecast.fit(
            self.features[known],
            self._outputs(own, len(known)),
            outcome.losses[known],
            classification=has_proba,
            chosen=own.chosen if own and has_proba else None,
            seed=self.seed,
        )
        chosen = predictions.chosen if predictions and has_proba else None
        found = fitted.predict(features, self._outputs(predictions, len(features)), chosen)
        # Without probabilities, errors are forecast like any other loss, which knows no ceiling.
        return found if outcome.classes is None else found._replace(loss=found.loss.clip(0, 1))

    def _outputs(self, predictions: Predictions | None, rows: int) -> np.ndarray:
        if predictions is None:
            return np.zeros((rows, 1))
        if self.outcome.classes is None:
            return predictions.chosen
        if predictions.proba is None:
            return np.eye(len(self.outcome.classes), dtype=np.float32)[predictions.chosen]
        return predictions.proba


def _some(predictions: Predictions, rows: np.ndarray) -> Predictions:
    return Predictions(
        predictions.chosen[rows], None if predictions.proba is None else predictions.proba[rows]
    )
