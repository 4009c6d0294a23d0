"""The model as it would have been without a period or a region, and what it says about rows there."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from elliptic_loss.data.cuts import Cut
from elliptic_loss.extrapolation.experts import Experts, Opinions
from elliptic_loss.forecast.vantage import Vantage


@dataclass(frozen=True)
class Rehearsal:
    """The networks and the forecast of one cut.

    Attributes:
        cut: The rows that they know, and those that they are scored on.
        inside: Rows that they were denied at random, to compare with.
        stand_in: Gives scores for features, in place of the model.
        experts: With the lines of the known rows.
        vantage: The forecast, with the features of all rows.
    """

    cut: Cut
    inside: np.ndarray
    stand_in: Callable[[np.ndarray], np.ndarray]
    experts: Experts
    vantage: Vantage

    def opinions(self, rows: np.ndarray) -> Opinions:
        ranges = self.experts.ranges
        features = as_seen(self.vantage.errors.features, self.cut.known, rows, len(ranges.low))
        return self.experts.opinions(self.stand_in(ranges.within_period(features)), features, self.stand_in)


def as_seen(features: np.ndarray, known: np.ndarray, rows: np.ndarray, quantities: int) -> np.ndarray:
    """Return the features of `rows` as an encoding of the `known` rows alone would have given them.

    It would have had no feature for a level that they lack, nor for a quantity that is constant in them.
    """
    where = np.zeros((len(features), 1), bool)
    where[known] = True
    low, high = features.min(0, initial=np.inf, where=where), features.max(0, initial=-np.inf, where=where)
    varies = (low < high) & (np.arange(features.shape[1]) < quantities)
    return np.where(varies, features[rows], features[rows].clip(low, high))
