"""What else can be said about a far row, beside the model's own answer."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge

from elliptic_loss.features.ranges import Ranges
from elliptic_loss.features.scaling import unclipped
from elliptic_loss.networks.members import Members, member_outputs_in_batches

# For each row, so that the slopes of columns that say the same are shared out and not set against each other.
_RIDGE = 0.003
# Of a wide table, only so many quantities are continued.
_MOST_LINES = 32


class Opinions(NamedTuple):
    """Scores (N, outputs) for some rows, on the scale of `Readout.scores`.

    Attributes:
        near: The model's own.
        experts: (N, experts, outputs), those of the small networks.
        trend: What a straight line adds for the time beyond the training period.
        path: What it adds for the other quantities beyond their ranges.
    """

    near: np.ndarray
    experts: np.ndarray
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

    def opinions(self, near: np.ndarray, features: np.ndarray) -> Opinions:
        """The experts are asked at the edge of their ranges, and only the lines go beyond it."""
        experts = np.zeros((len(near), 0, near.shape[1]))
        if self.network is not None and len(near):
            batches = member_outputs_in_batches(self.network, self.ranges.within(features))
            means = [each.reshape(-1, self.copies, *each.shape[1:]).mean(1) for each in batches]
            experts = np.concatenate(means, 1).swapaxes(0, 1)
        steps = self.ranges.path(features)
        steps, is_time = (
            np.stack([steps.clip(max=0), steps.clip(0)]),
            np.arange(steps.shape[1]) == self.ranges.time,
        )
        trend, path = (np.einsum("snq,sqk->nk", steps * kept, self.slopes) for kept in (is_time, ~is_time))
        return Opinions(near, experts, trend, path)


def slopes_of(
    scores: np.ndarray, features: np.ndarray, ranges: Ranges, weights: np.ndarray | None
) -> np.ndarray:
    """Return the slopes (2, quantities, outputs) at which a model's `scores` go on below and above the data.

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
    if ranges.time is not None:
        slopes[:, ranges.time] = overall[ranges.time]
    return slopes
