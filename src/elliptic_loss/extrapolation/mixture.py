"""How much a row hears from the model, from the experts and from the straight paths."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import scipy
from msgspec.structs import replace

from elliptic_loss.extrapolation.experts import Opinions
from elliptic_loss.forecast.gate import INSIDE, Gate, Remoteness
from elliptic_loss.stored import Record

# Marks a row that the finished experts were trained on. It can show harm, but no gain.
KNOWN = -2
# Where a gate starts to open, and where it is wide open, as `Gate.between` takes them. The farthest first.
_RAMPS = ((1.0, 1.6), (0.55, 1.2), (0.3, 0.9), (0.0, 0.55))
# What rows within the data may lose, and how much their loss counts beside that of the rows beyond.
_INSIDE_LOSS, _INSIDE_WEIGHT = 0.005, 3.0
# How much more a cut counts that loses than one that gains. One period or region can mislead.
_CAUTION = 3.0
# The price of a weight of 1, in log loss. Cuts are few whatever their rows, and their rows may be few too.
_RIDGE, _RIDGE_ROWS = 0.02, 5.0
# What a gate has to gain, in log loss, over none and over one that opens farther out.
_LEAST_GAIN = 0.01
# A stand-in is one network, so any mixing averages out noise that the model's ensemble does not have. For
# values that gains about this much; the calibration of classes absorbs it.
_FREE_GAIN = 0.04
_STEEPEST = 1.5
# A model that is all but exact should not be judged on its rounding.
_LEAST_LOSS = 1e-4


@dataclass(frozen=True)
class Hearing:
    """Opinions on held-out rows, beside the truth.

    Attributes:
        opinions: On each row, from networks that never saw it.
        remoteness: From the rows that those networks knew.
        truth: Class indices (N,), or scores (N, outputs).
        cut: (N,), the cut that each row lies beyond, or `INSIDE` if it was held out at random, or `KNOWN`.
        weights: (N,), how much each row counts.
    """

    opinions: Opinions
    remoteness: Remoteness
    truth: np.ndarray
    cut: np.ndarray
    weights: np.ndarray

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        opinions = Opinions(*map(np.concatenate, zip(*(part.opinions for part in parts), strict=True)))
        remoteness = Remoteness(*map(np.concatenate, zip(*(part.remoteness for part in parts), strict=True)))
        rest = zip(*((part.truth, part.cut, part.weights) for part in parts), strict=True)
        return cls(opinions, remoteness, *map(np.concatenate, rest))

    def take(self, rows: np.ndarray) -> Self:
        parts = self.opinions.take(rows), self.remoteness.take(rows)
        return type(self)(*parts, self.truth[rows], self.cut[rows], self.weights[rows])

    def losses(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's log loss or squared error, and its gradient in the scores."""
        if self.truth.ndim == 2:
            return np.square(scores - self.truth).sum(1), 2 * (scores - self.truth)
        log_proba, truth = scipy.special.log_softmax(scores, axis=1), (np.arange(len(scores)), self.truth)
        gradient = np.exp(log_proba)
        gradient[truth] -= 1
        return -log_proba[truth], gradient


class Mixture(Record):
    """scores = near + g·(Σ wⱼ·(aⱼ·expertⱼ − near) − doubt·near + path·its change) + trend·its line.

    This is stacking (Wolpert 1992) with weights that are not negative (Breiman 1996), behind a gate g.

    Attributes:
        gate: Gives g. None is a gate that never opens.
        experts: The weights w, which with the doubt and the path add up to at most 1.
        gains: The factors a that undo the shrinking of values by wide bridges.
        doubt: Moves the classes' probabilities towards equal ones.
        path: How far a straight line replaces the model beyond the range of a quantity.
        trend: How much of the straight line is followed after the training period.
    """

    gate: Gate | None = None
    experts: tuple[float, ...] = ()
    gains: tuple[float, ...] = ()
    doubt: float = 0.0
    path: float = 0.0
    trend: float = 0.0

    def __call__(self, opinions: Opinions, rows: Remoteness) -> np.ndarray:
        if self.gate is None:
            return opinions.near + self.trend * opinions.trend
        weights = np.array([*self.experts, self.doubt, self.path, self.trend])
        return opinions.near + (weights[:, None] * self._directions(opinions, rows)).sum(1)

    def takes_path(self, rows: Remoteness) -> np.ndarray | bool:
        return self.gate is not None and self.path > 0 and self.gate(rows) > 0

    def _directions(self, opinions: Opinions, rows: Remoteness) -> np.ndarray:
        """Return what each weight adds to the scores: (N, weights, outputs)."""
        share, near = 0 if self.gate is None else self.gate(rows)[:, None, None], opinions.near[:, None]
        experts = (np.reshape(self.gains, (-1, 1)) * opinions.experts - near) * opinions.standing[..., None]
        gated = share * np.concatenate([experts, -near, opinions.path[:, None]], axis=1)
        return np.concatenate([gated, opinions.trend[:, None]], axis=1)

    @classmethod
    def fit(cls, hearing: Hearing, reach: float) -> Self:
        """Try each gate, and none. `reach` is the distance within which 99% of held-out rows lie."""
        if not (hearing.cut >= 0).any():
            return cls()
        gains = _gains(hearing.take(hearing.cut == INSIDE))
        ungated, lowest = cls(gains=gains).weighted(hearing)
        best, lowest = cls(trend=ungated.trend), lowest - (_FREE_GAIN if hearing.truth.ndim == 2 else 0)
        laters = (1.0, 0.5) if hearing.remoteness.horizon.any() else (0.0,)
        for ramp, later in product(_RAMPS if gains else (), laters):
            mixture, cost = cls(Gate.between(*ramp, reach, later), gains=gains).weighted(hearing)
            if cost < lowest - _LEAST_GAIN:
                best, lowest = mixture, cost
        return best

    def weighted(self, hearing: Hearing) -> tuple[Self, float]:
        """Return the best weights for this gate and their cost, which is infinite if inside rows lose.

        The cost is the mean, over the cuts, of the log of their loss over the model's own there.
        """
        near, directions = hearing.opinions.near, self._directions(hearing.opinions, hearing.remoteness)
        directions = directions.swapaxes(0, 1).reshape(directions.shape[1], -1)
        cuts, part = np.unique(hearing.cut, return_inverse=True)
        beyond, shares = cuts >= 0, np.arange(len(directions)) < len(directions) - 1
        ridge = _RIDGE + _RIDGE_ROWS / beyond[part].sum()

        # Within the data a gain earns nothing: it is over a single fold, and the model is all folds together.
        if_better = beyond / beyond.sum()
        if_worse = np.where(beyond, _CAUTION / beyond.sum(), _INSIDE_WEIGHT)

        def totals(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            losses, gradient = hearing.losses(near + (weights @ directions).reshape(near.shape))
            return np.bincount(part, hearing.weights * (losses + _LEAST_LOSS)), gradient

        alone = totals(np.zeros(len(directions)))[0]

        def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
            total, by_score = totals(weights)
            ratios = np.log(total / alone)
            counts = np.where(ratios > 0, if_worse, if_better)
            value = counts @ ratios + ridge * weights @ weights
            by_score *= (hearing.weights * (counts / total)[part])[:, None]
            return value, directions @ by_score.ravel() + 2 * ridge * weights

        has_classes = hearing.truth.ndim == 1
        most = [*[1.0] * len(self.gains), float(has_classes), 1.0, 1.0]
        whole = scipy.optimize.LinearConstraint(shares.astype(float), ub=1)
        found = scipy.optimize.minimize(
            cost,
            np.zeros(len(most)),
            jac=True,
            bounds=scipy.optimize.Bounds(0, most),
            constraints=whole,
            method="SLSQP",
        )
        harms = (totals(found.x)[0] / alone)[~beyond] > 1 + _INSIDE_LOSS
        *experts, doubt, path, trend = found.x.round(3).clip(0).tolist()
        weighted = replace(self, experts=tuple(experts), doubt=doubt, path=path, trend=trend)
        return weighted, np.inf if self.gate and harms.any() else float(found.fun)


def _gains(inside: Hearing) -> tuple[float, ...]:
    """Return each expert's least-squares slope on rows within the data. Classes keep their soft logits."""
    experts = inside.opinions.experts
    if inside.truth.ndim == 1:
        return (1.0,) * experts.shape[1]
    products = (
        np.einsum("nj,njk,njk->j", inside.opinions.standing, experts, other)
        for other in (inside.truth[:, None], experts)
    )
    return tuple(np.divide(*(each + 1e-9 for each in products)).clip(1, _STEEPEST).round(3).tolist())
