"""How far a row counts as beyond the training data, from its distance and its time."""

from typing import NamedTuple, Self

import numpy as np

from elliptic_loss.stored import Record

# Marks a row that was held out at random, where others have the number of the cut that they lie beyond.
INSIDE = -1
# A row counts as wholly later once it is this share of the training period past its end.
LATER = 0.01
# Where nearly all held-out rows are equally far, a step in distance would be decided by rounding.
_LEAST_REACH = 1.25


class Remoteness(NamedTuple):
    """Each row's `distance` from the training data, and its `horizon` in lengths of the training period."""

    distance: np.ndarray
    horizon: np.ndarray

    def take(self, rows: np.ndarray) -> "Remoteness":
        return Remoteness(self.distance[rows], self.horizon[rows])

    @property
    def later(self) -> np.ndarray:
        """Rises from 0 within the training period to 1 soon after it."""
        return (self.horizon / LATER).clip(max=1)


class Gate(Record):
    """A share that rises with the logarithm of the distance, from 0 at `onset` to 1 at `full`.

    Rows after the training period have at least the share `later`.

    >>> Gate(1.0, 4.0, later=0.25)(Remoteness(np.array([0.5, 2.0, 9.0, 1.0]), np.array([0, 0, 0, 0.3])))
    array([0.  , 0.5 , 1.  , 0.25])
    """

    onset: float
    full: float
    later: float = 0.0

    def __post_init__(self) -> None:
        if not 0 < self.onset < self.full:
            raise ValueError("a gate opens with distance")

    @classmethod
    def between(cls, onset: float, full: float, reach: float, later: float = 0.0) -> Self:
        """Place the ends on a scale where a typical held-out row is at 0, and the `reach` of 99% is at 1."""
        reach = max(reach, _LEAST_REACH)
        return cls(reach**onset, reach**full, later)

    def __call__(self, rows: Remoteness) -> np.ndarray:
        by_distance = np.log(rows.distance.clip(self.onset, self.full) / self.onset) / np.log(
            self.full / self.onset
        )
        return np.maximum(by_distance, self.later * rows.later)
