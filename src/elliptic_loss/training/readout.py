"""From the members' mean output to a prediction in the target's own terms."""

import numpy as np

from elliptic_loss.arrays import softmax
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.stored import Record
from elliptic_loss.training.calibration import Calibration
from elliptic_loss.training.decision import worst_cell_offsets

# The weight, in rows, of the prior that a slope is 1.
_PRIOR_ROWS = 10.0
_SUREST_LOGIT = 20.0


class ClassReadout(Record, tag="classes", tag_field="readout"):
    """Calibrated probabilities, and a decision rule that adds `offsets` to their logarithms."""

    calibration: Calibration
    offsets: tuple[float, ...]

    @classmethod
    def fit(
        cls,
        logits: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray,
        costs: np.ndarray,
        cells: np.ndarray | None,
    ) -> "ClassReadout":
        """The rule aims at the worst of the `cells` if there are any, and else follows the `costs`."""
        calibration = Calibration.fit(logits, y, weight)
        if cells is None:
            offsets = np.log(costs.clip(1e-300))
        else:
            offsets = worst_cell_offsets(calibration(logits), y, cells, weight)
        return cls(calibration, tuple(offsets.tolist()))

    def __call__(self, outputs: np.ndarray) -> Prediction:
        return self._decided(self.calibration(outputs))

    def scores(self, prediction: Prediction) -> np.ndarray:
        """Return a prediction on the scale where predictions are mixed: as logits whose mean is 0."""
        logits = np.log(prediction.outputs)
        return logits - logits.mean(1, keepdims=True)

    def from_scores(self, scores: np.ndarray) -> Prediction:
        # No class is ever ruled out, however far a trend is followed.
        return self._decided(softmax((scores - scores.max(1, keepdims=True)).clip(-_SUREST_LOGIT)))

    def _decided(self, proba: np.ndarray) -> Prediction:
        return Prediction((np.log(proba) + np.array(self.offsets)).argmax(1), proba)


class ValueReadout(Record, tag="values", tag_field="readout"):
    """An affine map from standardised outputs to the targets' units, within each one's `bounds` if any."""

    centre: tuple[float, ...]
    spread: tuple[float, ...]
    bounds: tuple[tuple[float | None, float | None], ...] = ()

    def recalibrated(self, outputs: np.ndarray, y: np.ndarray, weight: np.ndarray) -> "ValueReadout":
        """Undo the shrinkage of mixed targets, by the least-squares slope of the standardised y on outputs.

        The slope is at least 1, since the ensemble is less noisy than the single fold that it is fitted on.
        """
        slope = (weight @ (outputs * y) + _PRIOR_ROWS) / (weight @ outputs**2 + _PRIOR_ROWS)
        return ValueReadout(self.centre, tuple((self.spread * slope.clip(1, 1.5)).tolist()), self.bounds)

    def __call__(self, outputs: np.ndarray) -> Prediction:
        return Prediction(self.bounded(outputs * np.array(self.spread) + np.array(self.centre)))

    def scores(self, prediction: Prediction) -> np.ndarray:
        """Return a prediction on the scale where predictions are mixed: as standardised values."""
        return (prediction.values - self.centre) / np.where(np.array(self.spread) > 0, self.spread, 1)

    def from_scores(self, scores: np.ndarray) -> Prediction:
        return self(scores)

    def bounded(self, values: np.ndarray) -> np.ndarray:
        """Clip values (N, outputs) or (N, outputs, 2)."""
        if all(ends == (None, None) for ends in self.bounds):
            return values
        ends = [
            (-np.inf if low is None else low, np.inf if high is None else high) for low, high in self.bounds
        ]
        return values.clip(*np.array(ends).T.reshape(2, -1, *[1] * (values.ndim - 2)))


Readout = ClassReadout | ValueReadout
