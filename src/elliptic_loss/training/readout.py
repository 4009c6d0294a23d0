"""From the members' mean output to a prediction in the target's own terms."""

from typing import Self

import numpy as np
import scipy

from elliptic_loss.arrays import expit, softmax
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.methods.erm import TINY_CELL
from elliptic_loss.stored import Record

# How far each class's own bias may stray without evidence; the shared terms may go ten times as far.
_BIAS_SPREAD = 0.2
_MOST_OUTPUTS = 400_000
_ROUNDS = 60
_FEWEST_IN_CLASS = 10
# The weight, in rows, of the prior that a slope is 1.
_PRIOR_ROWS = 10.0
_SUREST_LOGIT = 20.0


class Calibration(Record):
    """Temperature scaling (Guo et al. 2017) with a bias for each class, and a floor for wrong labels.

    p = (1 − floor)·softmax(inverse_temperature·logits + bias) + floor·prior
    """

    inverse_temperature: float
    bias: tuple[float, ...]
    floor: float
    prior: tuple[float, ...]

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        sure = softmax(self.inverse_temperature * logits + np.array(self.bias))
        return (1 - self.floor) * sure + self.floor * np.array(self.prior)

    @classmethod
    def fit(cls, logits: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Self:
        """Maximise the likelihood, with weak priors that keep a few or separable rows from overreaching."""
        classes = logits.shape[1]
        prior = (np.bincount(y, weight, classes) + 0.5) / (weight.sum() + classes / 2)
        some = np.random.default_rng(0).permutation(len(y))[: max(_MOST_OUTPUTS // classes, 5000)]
        z, y, weight = logits[some].T.astype(np.float64, order="C"), y[some], weight[some]
        truth, log_prior = (y, np.arange(len(y))), np.log(prior)
        precision = np.array([0.25, 0.25, 0.0, *[_BIAS_SPREAD**-2] * classes])

        def cost(theta: np.ndarray) -> tuple[float, np.ndarray]:
            inverse_temperature, floor = np.exp(theta[0]), theta[2]
            p = softmax((inverse_temperature * z + (theta[1] * log_prior + theta[3:])[:, None]).T).T
            sure = p[truth]
            q = (1 - floor) * sure + floor * prior[y]
            p[truth] -= 1
            by_logit = p * (weight * (1 - floor) * sure / q)
            by_bias, by_floor = by_logit.sum(1), (weight * (sure - prior[y]) / q).sum()
            by_temperature = inverse_temperature * (by_logit * z).sum()
            gradient = np.r_[by_temperature, by_bias @ log_prior, by_floor, by_bias]
            value = (precision * theta**2).sum() / 2 - (weight * np.log(q)).sum()
            return value / len(y), (gradient + precision * theta) / len(y)

        # No run of right answers among n rows shows the error to be far below 1 / n.
        least_floor = 0.1 / (len(y) + 1)
        bounds = [(-4, 3), (-3, 3), (least_floor, 0.8), *[(None, None)] * classes]
        start = np.r_[0, 0, 0.05, np.zeros(classes)]
        theta = scipy.optimize.minimize(cost, start, jac=True, bounds=bounds, method="L-BFGS-B").x
        bias = theta[1] * log_prior + theta[3:]
        return cls(float(np.exp(theta[0])), tuple(bias.tolist()), float(theta[2]), tuple(prior.tolist()))


def worst_cell_offsets(proba: np.ndarray, y: np.ndarray, cells: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Move the offsets until every class's worst cell errs alike.

    Errors are softened near the boundary, and a tiny cell is filled up with average rows, so that a
    few rows cannot drag the rule. Beside larger ones, a class of a few rows is not favoured at all: to be
    right on it, the rule would have to give it a large share of all rows.
    """
    classes = proba.shape[1]
    keys = np.random.default_rng(0).random(len(y)) * np.bincount(cells)[cells]
    some = keys.argsort()[: max(_MOST_OUTPUTS // classes, 5000)]
    prior = proba.mean(0)
    scores, y, weight = np.log(proba[some].T, order="C"), y[some], weight[some]
    _, first, cells = np.unique(cells[some], return_index=True, return_inverse=True)
    truth, sizes = (y, np.arange(len(y))), np.bincount(cells, weight)
    lacking = (TINY_CELL - sizes).clip(0)
    counts = np.bincount(y, minlength=classes)
    present = counts >= (_FEWEST_IN_CLASS if (counts >= _FEWEST_IN_CLASS).sum() > 1 else 1)
    spread = max(float((scores - scores.mean(0)).std(1).mean()), 1e-6)

    offsets = -np.log(prior)
    best = np.inf, offsets
    for round_ in range(_ROUNDS):
        offsets = np.where(present, offsets, offsets[present].min())
        rivals = scores + offsets[:, None]
        own, rivals[truth] = rivals[truth], -np.inf
        wrong = weight * expit((rivals.max(0) - own) / (0.1 * spread))
        errors = (np.bincount(cells, wrong) + lacking * wrong.mean()) / (sizes + lacking) * present[y[first]]
        if errors.max() < best[0]:
            best = errors.max(), offsets
        by_class = np.zeros(classes)
        np.maximum.at(by_class, y[first], errors)
        excess = (by_class - by_class[present].mean()) * present
        offsets = offsets + spread * 0.5 * 0.92**round_ * excess / max(np.abs(excess).max(), 1e-12)
    return best[1]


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
