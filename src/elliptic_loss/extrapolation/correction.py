"""What a model of a table changes for rows beyond its training data."""

from typing import Self

import numpy as np
from msgspec.structs import replace

from elliptic_loss.arrays import may_have
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.extrapolation.lines import Lines
from elliptic_loss.extrapolation.trend import Trend
from elliptic_loss.features.ranges import Ranges
from elliptic_loss.forecast.growth import Gate, Growth, Remoteness
from elliptic_loss.stored import Record
from elliptic_loss.training.readout import Readout


class ShiftCorrection(Record):
    """All that a model keeps of its backtests.

    Attributes:
        ranges: Those of the training rows. Time stops at their ends, since no network saw another.
        growth: Of the expected loss.
        trend: How values go on after the training period.
        lines: How they go on beyond the ranges of quantities, in a table with no time.
        gate: How far each row counts as beyond the data, if probabilities shrink there.
        shrinkage: The share by which the logits of such a row shrink.
    """

    ranges: Ranges
    growth: Growth
    trend: Trend | None = None
    lines: Lines | None = None
    gate: Gate | None = None
    shrinkage: float = 0.0

    @property
    def goes_on(self) -> bool:
        return self.lines is not None or (self.trend is not None and self.trend.goes_on)

    def staying_level(self) -> Self:
        return replace(self, trend=self.trend and self.trend.staying_level(), lines=None)

    def network_inputs(self, features: np.ndarray) -> np.ndarray:
        if self.lines is not None:
            return self.ranges.within(features, self.lines.places)
        stopped = self.ranges.within_period(features)
        return stopped if self.trend is None else self.trend.holding(stopped, self.ranges.ahead(features))

    def corrected(
        self, plain: Prediction, features: np.ndarray, rows: Remoteness, readout: Readout
    ) -> tuple[Prediction, np.ndarray]:
        """Correct the network's `plain` prediction. Also give the square of what a slope adds."""
        none = np.zeros_like(rows.distance)
        if self.gate is not None:
            scores = readout.scores(plain)
            shrunken = scores * (1 - self.shrinkage * self.gate(rows))[:, None]
            return with_scores(plain, scores, shrunken, readout), none
        if self.lines is not None:
            scores, rise = readout.scores(plain), self.lines.added(features, self.ranges)
            level = np.zeros_like(rise)
        elif self.trend is not None and may_have((ahead := self.ranges.ahead(features)) > 0):
            level, rise = self.trend.added(
                scores := readout.scores(plain), self.ranges.z_scores(features), ahead
            )
        else:
            return plain, none
        moved = with_scores(plain, scores, scores + level + rise, readout)
        return moved, np.square(moved.values - readout.from_scores(scores + level).values).mean(1)


def with_scores(plain: Prediction, scores: np.ndarray, changed: np.ndarray, readout: Readout) -> Prediction:
    """Return the prediction whose `scores` have `changed`. Where they have not, it stays exactly as it is.

    The way through the scores would round a value off its bound, and would cap a probability's odds.
    """
    found, differs = readout.from_scores(changed), changed != scores
    if plain.proba is None:
        return Prediction(np.where(differs, found.values, plain.values))
    rows = differs.any(1)
    return Prediction(
        np.where(rows, found.values, plain.values), np.where(rows[:, None], found.outputs, plain.proba)
    )
