"""The model as it would have been without a period or a region, and what it says about rows there."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elliptic_loss.data.cuts import Cut
from elliptic_loss.extrapolation.experts import Experts, Opinions
from elliptic_loss.forecast.vantage import Vantage

Features = Callable[[np.ndarray], np.ndarray]
_BLOCK = 16_384


@dataclass(frozen=True)
class Rehearsal:
    """The networks and the forecast of one cut.

    Attributes:
        cut: The rows that they know, and those that they are scored on.
        inside: Rows that they were denied at random, to compare with.
        features: Gives the features of some rows, with those that are learnt from the known rows' labels.
        stand_in: Gives scores for features, in place of the model.
        experts: With the lines of the known rows.
        vantage: The forecast, with the features of all rows.
    """

    cut: Cut
    inside: np.ndarray
    features: Features
    stand_in: Callable[[np.ndarray], np.ndarray]
    experts: Experts
    vantage: Vantage

    @cached_property
    def _bounds(self) -> np.ndarray:
        blocks = map(self.features, np.array_split(self.cut.known, len(self.cut.known) // _BLOCK + 1))
        lows, highs = zip(*((block.min(0), block.max(0)) for block in blocks), strict=True)
        return np.array([np.min(lows, 0), np.max(highs, 0)])

    def opinions(self, rows: np.ndarray) -> Opinions:
        ranges = self.experts.ranges
        features = as_seen(self.features(rows), self._bounds, len(ranges.low))
        return self.experts.opinions(self.stand_in(ranges.within_period(features)), features, self.stand_in)


def as_seen(features: np.ndarray, bounds: np.ndarray, quantities: int) -> np.ndarray:
    """Return features as an encoding of other rows, whose own lie within `bounds` (2, d), would have them.

    It would have had no feature for a level that they lack, nor for a quantity that is constant in them.
    """
    low, high = bounds
    varies = (low < high) & (np.arange(features.shape[1]) < quantities)
    return np.where(varies, features, features.clip(low, high))
