"""How the landscape, the distance and the prediction itself combine into an expected loss.

Each blend is a generalised linear model with a few weights θ, fitted to the losses of held-out rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

GROWTH = 2  # The place in θ of the weight on distance.
_MAX_GROWTH = 2.0  # A model that extrapolates along a line has a squared error of order distance².
_RIDGE = 5.0
_CLEAR = 3.0  # Standard errors by which a blend must beat the classifier's own probability.
_MIN_HELD_OUT = 40


class Reading(NamedTuple):
    """What is known of rows without their labels."""

    u: np.ndarray  # (N, V), the landscape of the values that the blend has it carry.
    distance: np.ndarray  # (N,), where 1 is typical.
    own: np.ndarray  # (N, K) standardised predictions, or (N, 1) of 1 − p(chosen class).


def remoteness(distance: np.ndarray) -> np.ndarray:
    """Return g(d) = ½·log((1 + d²) / 2), which is 0 at d = 1, levels off below, and grows as log d."""
    return np.log(np.hypot(1, distance) / np.sqrt(2))


class SquaredError:
    """log E[ℓ] = θ₀ + θ₁·log u² + θ₂·g(d) + θ₃·t + θ₄·|t|, where u carries √ℓ and t is the prediction.

    Losses are in units of their mean. Their roots are carried because one wild row rules a mean of squares.
    """

    @staticmethod
    def carried(losses: np.ndarray, own: np.ndarray) -> np.ndarray:
        return np.sqrt(losses)[:, None]

    @staticmethod
    def plain(outputs: int) -> np.ndarray:
        """Return the θ that gives the mean loss everywhere."""
        return np.zeros(3 + 2 * outputs)

    @staticmethod
    def signals(reading: Reading) -> np.ndarray:
        t, u = reading.own.clip(-3, 3), reading.u[:, 0]
        return np.column_stack(
            [np.ones_like(u), 2 * np.log(u + 0.05), remoteness(reading.distance), t, abs(t)]
        )

    def expected(self, reading: Reading, theta: np.ndarray) -> np.ndarray:
        return np.exp((self.signals(reading) * theta).sum(1).clip(max=300))

    def fit(self, reading: Reading, losses: np.ndarray, least_growth: float = 0.0) -> np.ndarray:
        theta = self.plain(reading.own.shape[1])
        if len(losses) < _MIN_HELD_OUT or not losses.any():
            return theta

        def tweedie(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            # Power 1.5: Poisson's deviance follows the few largest losses, and Gamma's has no room for zeros.
            root = np.exp(eta.clip(-100, 100) / 2)
            return 2 * (root + losses / root), root - losses / root

        bounds = [(-np.inf, np.inf), (0, 1.5), (least_growth, _MAX_GROWTH)] + [(-2.0, 2.0)] * (len(theta) - 3)
        theta = _minimise(tweedie, self.signals(reading), theta, bounds)
        theta[0] += np.log(losses.sum() / self.expected(reading, theta).sum())
        return theta


class ChanceOfError:
    """logit E[ℓ] = θ₀ + θ₁·logit q + θ₂·g(d) + θ₃·(logit u_ℓ − logit u_q), where q = 1 − p(chosen class).

    The last term is how much more often the classifier erred nearby than it expected to.
    """

    @staticmethod
    def carried(losses: np.ndarray, own: np.ndarray) -> np.ndarray:
        return np.column_stack([losses, own])

    @staticmethod
    def plain(outputs: int) -> np.ndarray:
        """Return the θ that gives q itself."""
        return np.array([0.0, 1.0, 0.0, 0.0])

    @staticmethod
    def signals(reading: Reading) -> np.ndarray:
        q, (erred, doubted) = reading.own[:, 0], _log_odds(reading.u, 0.05).T
        return np.column_stack(
            [np.ones_like(q), _log_odds(q, 1e-4), remoteness(reading.distance), erred - doubted]
        )

    def expected(self, reading: Reading, theta: np.ndarray) -> np.ndarray:
        if np.array_equal(theta, self.plain(1)):
            return reading.own[:, 0]
        return expit((self.signals(reading) * theta).sum(1))

    def fit(self, reading: Reading, losses: np.ndarray, least_growth: float = 0.0) -> np.ndarray:
        """Start from q, and admit a recalibration, the landscape and the distance where each is clearly better."""
        theta, signals = self.plain(1), self.signals(reading)
        if len(losses) < _MIN_HELD_OUT:
            return theta

        def log_loss(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return np.logaddexp(0, eta) - losses * eta, expit(eta) - losses

        theta[GROWTH] = least_growth
        bounds = {0: (-np.inf, np.inf), 1: (0.05, 5.0), GROWTH: (least_growth, least_growth), 3: (0.0, 0.0)}
        for freed in {}, {3: (0.0, 2.0)}, {GROWTH: (least_growth, _MAX_GROWTH)}:
            candidate = _minimise(log_loss, signals, theta, list((bounds | freed).values()))
            gain = log_loss(signals @ theta)[0] - log_loss(signals @ candidate)[0]
            if gain.mean() > _CLEAR * gain.std() / np.sqrt(len(gain)):
                theta, bounds = candidate, bounds | freed
        return theta


def _log_odds(q: np.ndarray, pad: float) -> np.ndarray:
    return logit((q + pad) / (1 + 2 * pad))


def _minimise(
    cost: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    signals: np.ndarray,
    start: np.ndarray,
    bounds: list[tuple[float, float]],
) -> np.ndarray:
    """Minimise Σ cost(signals·θ), with a ridge that pulls all but the intercept towards `start`.

    `cost` gives a value and a slope per row. scikit-learn's linear models take no bounds on their weights.
    """

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = cost(signals @ theta)
        pull = theta - start
        pull[0] = 0
        n = len(signals)
        return (value.sum() + _RIDGE * pull @ pull / 2) / n, (slope @ signals + _RIDGE * pull) / n

    return minimize(objective, start, jac=True, bounds=bounds, method="L-BFGS-B").x
