"""What else can be said about a far row, beside the model's own answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from elliptic_loss.extrapolation.lines import Lines
from elliptic_loss.features.ranges import Ranges
from elliptic_loss.networks.members import Members, ensemble_outputs, member_outputs_in_batches
from elliptic_loss.training.readout import Readout

# With a time, all experts but the first draw a row half as often as one that is later by this share.
HALF_LIFE = 0.1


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

    def disagreement(self, readout: Readout) -> np.ndarray:
        """Return the variance (N,) among the predictions of the model and the experts."""
        near = self.near[:, None]
        voices = np.concatenate([near, near + self.standing[..., None] * (self.experts - near)], 1)
        return np.var([readout.from_scores(scores).outputs for scores in voices.swapaxes(0, 1)], 0).mean(1)


@dataclass(frozen=True)
class Experts:
    """Small networks and straight `lines`, with the `ranges` that they know.

    `network` has `copies` members for each expert in turn, or is None if there are no experts.
    """

    network: Members | None
    copies: int
    ranges: Ranges
    lines: Lines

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
        at_edge, experts = self.ranges.within(features), np.zeros((len(near), 0, near.shape[1]))
        if self.network is not None:
            count, batches = (
                len(self.network) // self.copies,
                member_outputs_in_batches(self.network, at_edge),
            )
            means = [each.reshape(count, self.copies, *each.shape[1:]).mean(1) for each in batches]
            experts = np.concatenate(means, 1).swapaxes(0, 1)
        steps, time, slopes = self.ranges.path(features), self.ranges.time, self.lines.slopes
        trend = self.lines.slope_in_time(at_edge) * (0 if time is None else steps[:, time, None])
        sides = np.stack([steps.clip(max=0), steps.clip(0)])
        path = np.einsum("snq,sqk->nk", sides, slopes)
        straight = np.einsum("snq,sq->nq", sides != 0, abs(slopes).sum(2) > 0)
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
