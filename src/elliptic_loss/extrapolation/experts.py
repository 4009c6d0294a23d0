"""What else can be said about a far row, beside the model's own answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge

from elliptic_loss.features.ranges import Ranges
from elliptic_loss.features.scaling import unclipped
from elliptic_loss.networks.members import Members, ensemble_outputs, member_outputs_in_batches
from elliptic_loss.training.readout import Readout

# With a time, all experts but the first draw a row half as often as one that is later by this share.
HALF_LIFE = 0.1
# For each row, so that the slopes of columns that say the same are shared out and not set against each other.
_RIDGE = 0.003
# Of a wide table, only so many quantities are continued.
_MOST_LINES = 32
# A quantity with less than this share of the steepest slope is left to the network.
_LEAST_SLOPE = 0.1


class Opinions(NamedTuple):
    """Scores (N, outputs) for some rows, on the scale of `Readout.scores`.

    Attributes:
        near: The model's own.
        experts: (N, experts, outputs), those of the small networks.
        standing: (N, experts), from 0 to 1. An expert that favours recent rows has none for early ones.
        trend: What a straight line adds for the time beyond the training period.
        path: What changes if, beyond the other quantities' ranges, a line replaces the model's curve.
    """

    near: np.ndarray
    experts: np.ndarray
    standing: np.ndarray
    trend: np.ndarray
    path: np.ndarray

    def take(self, rows: np.ndarray) -> "Opinions":
        return Opinions(*(part[rows] for part in self))


@dataclass(frozen=True)
class Experts:
    """Small networks and the model's `slopes`, with the `ranges` that they know.

    `network` has `copies` members for each expert in turn, or is None if there are no experts. The slopes
    (2, quantities, outputs) are those below and above each range.
    """

    network: Members | None
    copies: int
    ranges: Ranges
    slopes: np.ndarray

    def opinions(
        self,
        near: np.ndarray,
        features: np.ndarray,
        model: Callable[[np.ndarray], np.ndarray],
        wanted: np.ndarray | bool = True,
    ) -> Opinions:
        """`model` gives scores for features. Only the rows that are `wanted` get a whole path.

        The experts are asked at the edge of their ranges, and only the lines go beyond it.
        """
        experts, at_edge = np.zeros((len(near), 0, near.shape[1])), self.ranges.within(features)
        if self.network is not None and len(near):
            batches = member_outputs_in_batches(self.network, at_edge)
            means = [each.reshape(-1, self.copies, *each.shape[1:]).mean(1) for each in batches]
            experts = np.concatenate(means, 1).swapaxes(0, 1)
        steps = self.ranges.path(features)
        is_time, sides = (
            np.arange(steps.shape[1]) == self.ranges.time,
            np.stack([steps.clip(max=0), steps.clip(0)]),
        )
        trend, path = (np.einsum("snq,sqk->nk", sides * kept, self.slopes) for kept in (is_time, ~is_time))
        straight = np.einsum("snq,sq->nq", sides != 0, abs(self.slopes).sum(2) > 0) & ~is_time
        if (rows := straight.any(1) & wanted).any():
            own, count = self.ranges.within_period(features[rows]), steps.shape[1]
            stopped = np.c_[np.where(straight[rows], at_edge[rows, :count], own[:, :count]), own[:, count:]]
            path[rows] += model(stopped) - model(own)
        standing = np.ones(experts.shape[:2])
        standing[:, 1:] = 0.5 ** (self.ranges.age(features)[:, None] / HALF_LIFE)
        return Opinions(near, experts, standing, trend, path)


def scorer(network: Members, readout: Readout, scale: Readout) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function from features to a network's scores, on the `scale` of the model's own readout."""
    return lambda features: scale.scores(readout(ensemble_outputs(network, features)[0]))


def slopes_of(
    scores: np.ndarray, features: np.ndarray, ranges: Ranges, weights: np.ndarray | None
) -> np.ndarray:
    """Return the slopes (2, quantities, outputs) at which the `scores` go on below and above the data.

    For time it is that of the least-squares plane. For another quantity it is the lesser of that and the
    slope in its outer quarter, or 0 if their signs differ (the minmod limiter, Roe 1986). So a curve that has
    turned or levelled off is not continued.
    """
    count, weights = len(ranges.low), None if weights is None else weights / weights.mean()
    z = unclipped(features[:, :count])

    def plane(*more: np.ndarray) -> np.ndarray:
        x = np.hstack([*more, z, features[:, count:]])
        return Ridge(_RIDGE * len(x)).fit(x, scores, weights).coef_.reshape(scores.shape[1], -1).T

    overall, slopes = plane()[:count], np.zeros((2, count, scores.shape[1]))
    if len(steepest := np.argsort(-abs(overall).sum(1), kind="stable")[:_MOST_LINES]):
        low, high = np.quantile(z[:, steepest], [0.25, 0.75], axis=0)
        bent = plane((z[:, steepest] - low).clip(max=0), (z[:, steepest] - high).clip(0))
        turns, middle = np.split(bent, [2 * len(steepest)])
        outer = middle[steepest] + turns.reshape(2, len(steepest), -1)
        slopes[:, steepest] = outer.clip(overall[steepest].clip(max=0), overall[steepest].clip(0))
        sizes = abs(slopes).sum(2)
        slopes[sizes < _LEAST_SLOPE * sizes.max()] = 0
    if ranges.time is not None:
        slopes[:, ranges.time] = overall[ranges.time]
    return slopes
