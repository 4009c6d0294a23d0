"""What else can be said about a far row, beside the model's own answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from elliptic_loss.arrays import on_rows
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
        heard = self.near[:, None] + self.standing[..., None] * (self.experts - self.near[:, None])
        voices = np.concatenate([self.near[:, None], heard], axis=1)
        outputs = readout.from_scores(voices.reshape(-1, voices.shape[2])).outputs.reshape(
            -1, *voices.shape[1:]
        )
        return np.square(outputs - outputs.mean(1, keepdims=True)).mean((1, 2))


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
        """`model` gives scores for features, and gave `near`. Only the rows that are `wanted` get a path.

        The experts are asked at the edge of their ranges, and only the lines go beyond it.
        """
        at_edge, experts = self.ranges.within(features), near[:, None][:, :0]
        if self.network is not None:
            count, outputs = len(self.network) // self.copies, near.shape[1]
            batches = member_outputs_in_batches(self.network, at_edge)
            means = [each.reshape(count, self.copies, -1, outputs).mean(1) for each in batches]
            experts = np.concatenate(means, axis=1).swapaxes(0, 1)
        steps, time = self.ranges.path(features), self.ranges.time
        trend = self.lines.slope_in_time(at_edge) * (0 if time is None else steps[:, time, None])
        favours_recent = np.arange(experts.shape[1]) > 0
        standing = 0.5 ** (self.ranges.age(features)[:, None] / HALF_LIFE * favours_recent)
        return Opinions(near, experts, standing, trend, self._path(near, features, steps, model, wanted))

    def _path(
        self,
        near: np.ndarray,
        features: np.ndarray,
        steps: np.ndarray,
        model: Callable[[np.ndarray], np.ndarray],
        wanted: np.ndarray | bool,
    ) -> np.ndarray:
        if wanted is False or not self.lines.slopes.any():
            return np.zeros_like(near)
        (below, above), count = self.lines.slopes, steps.shape[1]
        straight = ((steps < 0) & below.any(1)) | ((steps > 0) & above.any(1))

        def path(
            near: np.ndarray, features: np.ndarray, steps: np.ndarray, straight: np.ndarray
        ) -> np.ndarray:
            own = self.ranges.within_period(features)
            quantities = np.where(straight, self.ranges.within(features)[:, :count], own[:, :count])
            stopped = np.concatenate([quantities, own[:, count:]], axis=1)
            return steps.clip(max=0) @ below + steps.clip(0) @ above + model(stopped) - near

        rows = straight.any(1) & wanted
        return on_rows(rows, near, features, steps, straight, compute=path, otherwise=np.zeros_like(near))


def scorer(network: Members, readout: Readout, scale: Readout) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function from features to a network's scores, on the `scale` of the model's own readout."""
    return lambda features: scale.scores(readout(ensemble_outputs(network, features)[0]))
