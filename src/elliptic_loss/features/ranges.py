"""The range that the training rows span in each quantity, and how far new rows lie beyond it."""

from typing import Self

import numpy as np
from msgspec.structs import replace

from elliptic_loss.data.sampling import at_most
from elliptic_loss.features.scaling import clipped, unclipped
from elliptic_loss.privacy import POOLED_ROWS
from elliptic_loss.stored import Record

# The share of rows that is left out at each end, so that one wild value cannot stretch the range.
_TAIL = 0.005
# A straight line is followed for this many times the width of the training range, and then levels off.
_LONGEST_PATH = 2.0
_MOST_ROWS = 20_000
_SOON, _USUAL_HORIZON = 0.02, 0.2


class Ranges(Record):
    """The `low` and `high` ends of the quantities, which are the first features, as z-scores.

    `widths` are the lengths of those ranges over all training rows, and `time` is the place of the feature
    that tells the time, if there is one. If there is none, every new row may be known to be `later`.
    Times beyond the `fences` are placeholders that training had too, such as 1900-01-01.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    widths: tuple[float, ...]
    time: int | None = None
    later: bool = False
    fences: tuple[float | None, float | None] = (None, None)

    @classmethod
    def fit(cls, features: np.ndarray, quantities: int) -> Self:
        """Each end is a mean of several rows' values, and never one row's own."""
        sample = at_most(features[:, :quantities], _MOST_ROWS)
        ordered, skipped = np.sort(unclipped(sample), axis=0), int(_TAIL * len(sample))
        low, high = (side[skipped : skipped + POOLED_ROWS].mean(0) for side in (ordered, ordered[::-1]))
        return cls(tuple(low.tolist()), tuple(high.tolist()), tuple((high - low).tolist()))

    @property
    def is_undated(self) -> bool:
        """Whether nothing tells if a new row is later than the training rows."""
        return self.time is None and not self.later

    def narrowed(self, features: np.ndarray) -> Self:
        """Return the ranges of some of the training rows, in the units of all of them."""
        part = self.fit(features, len(self.low))
        return replace(self, low=part.low, high=part.high)

    def excess(self, features: np.ndarray) -> np.ndarray:
        """Return how far each quantity lies above its range, or below it if negative: (N, quantities)."""
        z = unclipped(features[:, : len(self.low)])
        excess = z - z.clip(self.low, self.high)
        if self.time is not None:
            excess[self._has_placeholder(features), self.time] = 0
        return excess

    def _has_placeholder(self, features: np.ndarray) -> np.ndarray:
        z, (low, high) = unclipped(features[:, self.time]), self.fences
        return (z < (-np.inf if low is None else low)) | (z > (np.inf if high is None else high))

    def path(self, features: np.ndarray) -> np.ndarray:
        """Return the part of the excess along which a trend may be continued."""
        longest = _LONGEST_PATH * np.array(self.widths)
        return self.excess(features).clip(-longest, longest)

    def horizon(self, features: np.ndarray) -> np.ndarray:
        """Return the time after the training period, or before it, in lengths of that period: (N,)."""
        if (time := self.time) is None or not self.widths[time]:
            return np.full(len(features), _USUAL_HORIZON if self.later else 0.0)
        return abs(self.excess(features)[:, time]) / self.widths[time]

    def just_after(self, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the features with the marked rows dated to just after the training period."""
        if (time := self.time) is None or not rows.any():
            return features
        dated = features.copy()
        dated[rows, time] = clipped(np.array(self.high[time] + _SOON * self.widths[time]))
        return dated

    def age(self, features: np.ndarray) -> np.ndarray:
        """Return the time before the end of the training period, in its lengths, or 0 if it is unknown."""
        if (time := self.time) is None or not self.widths[time]:
            return np.zeros(len(features))
        return (self.high[time] - unclipped(features[:, time])).clip(0) / self.widths[time]

    def within_period(self, features: np.ndarray) -> np.ndarray:
        """Return the features with time stopped at the ends of the period, since no network saw another."""
        if (time := self.time) is None:
            return features
        stopped, real = features.copy(), ~self._has_placeholder(features)
        stopped[real, time] = features[real, time].clip(*clipped(np.array([self.low[time], self.high[time]])))
        return stopped

    def within(self, features: np.ndarray) -> np.ndarray:
        """Return the features with every quantity stopped at the ends of its range."""
        stopped, count = features.copy(), len(self.low)
        stopped[:, :count] = features[:, :count].clip(*clipped(np.array([self.low, self.high])))
        return stopped
