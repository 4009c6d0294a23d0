"""From a network's logits to probabilities that match the held-out rows."""

from typing import Self

import numpy as np
import scipy

from elliptic_loss.arrays import softmax
from elliptic_loss.stored import Record

# How far each class's own bias may stray without evidence; the shared terms may go ten times as far.
_BIAS_SPREAD = 0.2
_MOST_OUTPUTS = 400_000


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
