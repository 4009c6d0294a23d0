"""The range that the training rows span in each quantity, and how far new rows lie beyond it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from elliptic_loss.arrays import may_have
from elliptic_loss.data.sampling import at_most
from elliptic_loss.features.scaling import clipped, unclipped
from elliptic_loss.privacy import POOLED_ROWS
from elliptic_loss.stored import Record

# The share of rows that is left out at each end, so that one wild value cannot stretch the range.
_TAIL = 0.005
# A line levels off after this many widths of the training range. Stored models rely on it.
LONGEST_LINE = 2.0
_MOST_ROWS = 20_000
_SOON, _USUAL_HORIZON = 0.02, 0.2


class Ranges(Record, dict=True):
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

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.array([self.low, self.high])

    @cached_property
    def _clipped_ends(self) -> np.ndarray:
        return clipped(self._ends).astype(np.float32)

    def excess(self, features: np.ndarray) -> np.ndarray:
        """Return how far each quantity lies above its range, or below it if negative: (N, quantities)."""
        z = unclipped(features[:, : len(self.low)])
        excess = z - z.clip(*self._ends)
        return excess if self.time is None else self._unless_placeholder(z[:, self.time], excess, 0)

    def _unless_placeholder(self, time: np.ndarray, values: np.ndarray, otherwise: Any) -> np.ndarray:
        """Return the `values` (N, d), with `otherwise` as the time of rows whose z-score is a placeholder."""
        if self.fences == (None, None):
            return values
        low, high = self.fences
        stray = (time < (-np.inf if low is None else low)) | (time > (np.inf if high is None else high))
        return np.where(stray[:, None] & (np.arange(values.shape[1]) == self.time), otherwise, values)

    def z_scores(self, features: np.ndarray) -> np.ndarray:
        """Return the features without their clipping, so that a line in them is straight for some way."""
        count, ends = len(self.low), self._ends + LONGEST_LINE * np.outer([-1, 1], self.widths)
        return np.concatenate([unclipped(features[:, :count]).clip(*ends), features[:, count:]], axis=1)

    def horizon(self, features: np.ndarray) -> np.ndarray:
        """Return the time after the training period, or before it, in lengths of that period: (N,)."""
        return abs(self._time_outside(features))

    def ahead(self, features: np.ndarray) -> np.ndarray:
        """Return the `horizon` of the later rows alone."""
        return self._time_outside(features).clip(0)

    def _time_outside(self, features: np.ndarray) -> np.ndarray:
        if (time := self.time) is None or not self.widths[time]:
            return np.full_like(features[:, 0], _USUAL_HORIZON if self.later else 0.0, np.float64)
        return self.excess(features)[:, time] / self.widths[time]

    def times(self, features: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """Return the times of training rows in the units of `horizon`, where the period ends at 0."""
        if (time := self.time) is None or not self.widths[time]:
            return (moments - moments.max()) / (np.ptp(moments) or 1)
        return (unclipped(features[:, time]) - self.high[time]) / self.widths[time]

    def just_after(self, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the features with the marked rows dated to just after the training period."""
        if (time := self.time) is None or not may_have(rows):
            return features
        soon = np.float32(clipped(np.array(self.high[time] + _SOON * self.widths[time])))
        return np.where(rows[:, None] & (np.arange(features.shape[1]) == time), soon, features)

    def within_period(self, features: np.ndarray) -> np.ndarray:
        """Return the features with time stopped at the ends of the period, since no network saw another."""
        if (time := self.time) is None:
            return features
        stopped = self.within(features, [time])
        return self._unless_placeholder(unclipped(features[:, time]), stopped, features)

    def within(self, features: np.ndarray, places: Sequence[int] | None = None) -> np.ndarray:
        """Return the features with every quantity, or those at some `places`, stopped at its range's ends."""
        quantities = slice(len(self.low)) if places is None else list(places)
        ends = np.array([[-np.inf], [np.inf]], np.float32).repeat(features.shape[1], 1)
        ends[:, quantities] = self._clipped_ends[:, quantities]
        return np.minimum(np.maximum(features, ends[0]), ends[1])
