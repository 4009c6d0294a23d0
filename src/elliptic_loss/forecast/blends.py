"""How the landscape, the distance and the prediction itself combine into an expected loss.

Each blend is a generalised linear model with a few weights θ, fitted to the losses of held-out rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from elliptic_loss.arrays import expit

GROWTH, FAR_GROWTH = 2, 3  # The places in θ of the weights on distance.
_LANDSCAPE = 4, 5, 6  # The places in a classifier's θ of the weights on the landscape.
_CHANCE_EXCESS = 0.15  # About the largest standard error of the error rate in a cluster of ten rows.
_MAX_GROWTH = 2.0  # A model that extrapolates along a line has a squared error of order distance².
_RIDGE = 25.0
_CLEAR = 3.0  # Standard errors by which a blend must beat the classifier's own probability.
_MIN_HELD_OUT = 40


class Evidence(NamedTuple):
    """What is known of rows without their labels."""

    u: np.ndarray  # (N, V), the landscape of the values that the blend has it carry.
    distance: np.ndarray  # (N,), where 1 is typical.
    own: np.ndarray  # (N, K) standardised predictions, or (N, 1) of 1 − p(chosen class).
    reach: float = np.inf  # The distance r beyond which a row is outside the data.

    def remoteness(self) -> np.ndarray:
        """Return g = ½·log((1 + d²) / 2), which levels off below d = 1, and h, its excess over g(r)."""
        g, edge = (np.log(np.hypot(1, d) / np.sqrt(2)) for d in (self.distance, self.reach))
        return np.column_stack([g, (g - edge).clip(0)])


class SquaredError:
    """The blend for regression.

    log E[ℓ] = θ₀ + θ₁·log u² + θ₂·g + θ₃·h + θ₄·t + θ₅·|t|, where u carries √ℓ and t is the prediction.

    Losses are in units of their mean. The landscape and the fit take their roots, because one outlier rules
    a mean of squares; θ₀ then restores the mean.
    """

    @staticmethod
    def carried(losses: np.ndarray, own: np.ndarray) -> np.ndarray:
        return np.sqrt(losses)[:, None]

    @staticmethod
    def plain(outputs: int) -> np.ndarray:
        """Return the θ that gives the mean loss everywhere."""
        return np.zeros(4 + 2 * outputs)

    @staticmethod
    def signals(evidence: Evidence) -> np.ndarray:
        t, u = evidence.own.clip(-3, 3), evidence.u[:, 0]
        return np.column_stack([np.ones_like(u), 2 * np.log(u + 0.05), evidence.remoteness(), t, abs(t)])

    def expected(self, evidence: Evidence, theta: np.ndarray) -> np.ndarray:
        return np.exp((self.signals(evidence) * theta).sum(1).clip(max=300))

    def fit(self, evidence: Evidence, losses: np.ndarray) -> np.ndarray:
        theta = self.plain(evidence.own.shape[1])
        if len(losses) < _MIN_HELD_OUT or not losses.any():
            return theta

        errors = np.sqrt(losses)

        def tweedie(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            # The deviance of power 1.5 for errors of mean exp(η / 2). Gamma's has no room for zeros.
            root = np.exp(eta.clip(-100, 100) / 4)
            return 8 * (root + errors / root), 2 * (root - errors / root)

        bounds = [(-np.inf, np.inf), (0, 1.5), (0, _MAX_GROWTH), (0, 0)] + [(-2.0, 2.0)] * (len(theta) - 4)
        theta = _minimise(tweedie, self.signals(evidence), theta, bounds)
        theta[0] += np.log(losses.sum() / self.expected(evidence, theta).sum())
        return theta


class ChanceOfError:
    """The blend for classification.

    logit E[ℓ] = θ₀ + θ₁·logit q + θ₂·g + θ₃·h + θ₄·(logit u_ℓ − logit u_q) + θ₅·b(0) + θ₆·b(0.15).

    q is 1 − p(chosen class), and u_ℓ − u_q is how much more often the model erred nearby than q expected.
    In a blind spot it errs however small q is, which no shift of the log odds can express. So b adds that
    excess, beyond a margin m, as an independent cause of error (a noisy OR):

    b(m) = logit(q + (1 − q)·max(u_ℓ − u_q − m, 0)) − logit q
    """

    @staticmethod
    def carried(losses: np.ndarray, own: np.ndarray) -> np.ndarray:
        return np.column_stack([losses, own])

    @staticmethod
    def plain(outputs: int) -> np.ndarray:
        """Return the θ that gives q itself."""
        return np.array([0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0])

    @staticmethod
    def signals(evidence: Evidence) -> np.ndarray:
        q, nearby = evidence.own[:, 0], _log_odds(evidence.u, 0.05)
        own, excess = _log_odds(q, 1e-4), evidence.u[:, 0] - evidence.u[:, 1]
        blind = [_log_odds(q + (1 - q) * (excess - m).clip(0, 1), 1e-4) - own for m in (0, _CHANCE_EXCESS)]
        return np.column_stack(
            [np.ones_like(q), own, evidence.remoteness(), nearby[:, 0] - nearby[:, 1], *blind]
        )

    def expected(self, evidence: Evidence, theta: np.ndarray) -> np.ndarray:
        if np.array_equal(theta, self.plain(1)):
            return evidence.own[:, 0]
        return expit((self.signals(evidence) * theta).sum(1))

    def fit(self, evidence: Evidence, losses: np.ndarray) -> np.ndarray:
        """Start from q, and admit a recalibration, the landscape and the distance if clearly better."""
        theta, signals = self.plain(1), self.signals(evidence)
        if len(losses) < _MIN_HELD_OUT:
            return theta

        def log_loss(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return np.logaddexp(0, eta) - losses * eta, expit(eta) - losses

        bounds = dict(enumerate([(-np.inf, np.inf), (0.05, 5.0)] + [(0.0, 0.0)] * 5))
        for freed in {}, dict.fromkeys(_LANDSCAPE, (0.0, 2.0)), {GROWTH: (0.0, _MAX_GROWTH)}:
            candidate = _minimise(log_loss, signals, theta, list((bounds | freed).values()))
            gain = log_loss(signals @ theta)[0] - log_loss(signals @ candidate)[0]
            if gain.mean() > _CLEAR * gain.std() / np.sqrt(len(gain)):
                theta, bounds = candidate, bounds | freed
        return theta


def blend_for(classification: bool) -> ChanceOfError | SquaredError:
    return ChanceOfError() if classification else SquaredError()


def _log_odds(q: np.ndarray, pad: float) -> np.ndarray:
    return np.log((q + pad) / (1 + pad - q))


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

    return scipy.optimize.minimize(objective, start, jac=True, bounds=bounds, method="L-BFGS-B").x
