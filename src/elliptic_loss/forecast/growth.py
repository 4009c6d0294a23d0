"""How far a row lies beyond the training data, and the loss that backtests show to be added there."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy
from msgspec.structs import replace

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.metrics.means import TAIL
from elliptic_loss.stored import Record

# Marks a row that was held out at random, where others have the number of the cut that they lie beyond.
INSIDE = -1
# A row counts as wholly later once it is this share of the training period past its end.
LATER = 0.01
# Where nearly all held-out rows are equally far, a step in distance would be decided by rounding.
_LEAST_REACH = 1.25
_SIGNALS, _TIME_SIGNALS = 12, 5
# How much the rows inside the cuts count, beside all those beyond.
_INSIDE_WEIGHT = 3.0
_RIDGE = 0.02
# A classifier is as sure far away as nearby. So whatever a few cuts show, its chance of error grows by at
# least this share for each factor e of distance outside the data.
_LEAST_GROWTH = 0.3
# A series that wanders strays further from a longer past. For a random walk it is about this much.
_RESERVE = 1.5
# Where nothing tells later rows from others, the forecast of all is raised until later ones get this share.
_LEAST_SHARE = 0.8
# A few cuts can agree by luck, so one more is assumed whose forecast was off by this much, in the log.
_PRIOR_MISS = 0.5
# Validation reaches as far as all but this share of its rows, and a little more.
_RARE, _MARGIN = 0.01, 1.25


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


class Signs(NamedTuple):
    """What is known of rows without their labels.

    `expected` is the loss that the nearby rows suggest, and `disagreement` how far other plausible answers,
    such as staying level, lie from the model's, as a square.
    """

    expected: np.ndarray
    remoteness: Remoteness
    disagreement: np.ndarray

    def take(self, rows: np.ndarray) -> "Signs":
        return Signs(self.expected[rows], self.remoteness.take(rows), self.disagreement[rows])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        expected, remoteness, disagreement = zip(*parts, strict=True)
        rows = Remoteness(*map(np.concatenate, zip(*remoteness, strict=True)))
        return cls(np.concatenate(expected), rows, np.concatenate(disagreement))


class Growth(Record):
    """A sum of terms that are never negative, and that vanish within the training data.

    A change of level adds to the loss, a change of relation multiplies it, and a wrong trend adds the square
    of the horizon. So later rows get a constant, a multiple of the forecast, the disagreement, and
    the horizon and its square. Far and very far rows each get the first three, and the log of their distance.

    Attributes:
        reach: The distance within which 99% of the held-out rows lie.
        unit: Of loss.
        ceiling: For classes, the error of a blind guess, past which no row is raised.
        weights: Of the terms.
        floor: Is added to every row, where later rows cannot be told by their distance.
        farthest: The distance up to which the cuts had rows.
        latest: The horizon up to which they had rows.
        margin: How far the log of a whole cut's loss may be from its forecast, with 95% confidence.
    """

    reach: float
    unit: float
    ceiling: float | None = None
    weights: tuple[float, ...] = (0.0,) * _SIGNALS
    floor: float = 0.0
    farthest: float = 0.0
    latest: float = 0.0
    margin: float = 0.0

    @classmethod
    def untested(cls, reach: float, classes: int) -> Self:
        """Return the growth that holds without any backtest."""
        farthest, margin = _rounded(_MARGIN * reach), margin_of([_PRIOR_MISS])
        return cls(reach, 1.0, _ceiling(classes), farthest=farthest, margin=margin)

    @classmethod
    def fit(
        cls, signs: Signs, losses: np.ndarray, cut: np.ndarray, reach: float, classes: int, undated: bool
    ) -> Self:
        """Learn from rows beyond each `cut`, and from those `INSIDE`, for which it should add nothing.

        `undated` says that the cuts are periods, though no row tells its time.
        """
        unit = 1.0 if classes else float(losses.mean()) or 1.0
        plain, cuts = cls(reach, unit, _ceiling(classes)), np.unique(cut[cut != INSIDE])
        misses = [_PRIOR_MISS]
        for left_out in cuts if len(cuts) > 1 else ():
            others = plain._fitted(signs.take(kept := cut != left_out), losses[kept], cut[kept], undated)
            misses.append(log_miss(losses[~kept], others.expected(signs.take(~kept)), bool(classes)))
        distance, horizon = signs.remoteness
        return replace(
            plain._fitted(signs, losses, cut, undated),
            farthest=_rounded(_MARGIN * max(reach, np.quantile(distance, 1 - _RARE) if len(cut) else 0)),
            latest=_rounded(_MARGIN * horizon.max(initial=0)),
            margin=margin_of(misses),
        )

    def expected(self, signs: Signs) -> np.ndarray:
        added = self.floor + self.unit * (self._signals(signs) * self.weights).sum(1)
        if self.ceiling is None:
            return signs.expected + added
        least = _LEAST_GROWTH * signs.expected * self._beyond(signs.remoteness)
        return (signs.expected + np.maximum(added, least)).clip(max=signs.expected.clip(self.ceiling))

    def with_reserve(self) -> Self:
        """Return the growth to expect after the whole training period, from that after parts of it."""
        # Where rows tell their time, the terms of distance are left for far rows within the period.
        raised = _TIME_SIGNALS if self.latest else _SIGNALS
        return replace(self, weights=(*(_RESERVE * w for w in self.weights[:raised]), *self.weights[raised:]))

    def share(self, rows: Remoteness) -> np.ndarray:
        """Return how far each row is like those beyond a cut, from 0 to 1."""
        return Gate.between(0.55, 1.2, self.reach, later=1.0)(rows)

    def added_to(self, prediction: Prediction, signs: Signs) -> Prediction:
        """Return the prediction with its raised forecast, and with how far beyond the data each row is."""
        rows = signs.remoteness
        return dataclasses.replace(
            prediction,
            expected_loss=self.expected(signs),
            distance=rows.distance,
            outside=rows.distance > self.reach,
            far=self.share(rows),
            untested=(rows.distance > self.farthest) | (rows.horizon > max(self.latest, LATER)),
        )

    def _signals(self, signs: Signs) -> np.ndarray:
        rows = signs.remoteness
        own = signs.expected / self.unit, signs.disagreement / self.unit
        kinds = np.column_stack([np.ones_like(signs.expected), *own])
        far, very_far = (Gate.between(*ramp, self.reach)(rows)[:, None] for ramp in ((0.55, 1.2), (1.0, 2.0)))
        in_time = rows.later[:, None] * kinds, rows.horizon, rows.horizon**2
        return np.column_stack([*in_time, far * kinds, very_far * kinds, self._beyond(rows)])

    def _beyond(self, rows: Remoteness) -> np.ndarray:
        return np.log((rows.distance / max(self.reach, 1)).clip(1))

    def _fitted(self, signs: Signs, losses: np.ndarray, cut: np.ndarray, undated: bool) -> Self:
        beyond = cut != INSIDE
        if not beyond.any():
            return self
        _, part, sizes = np.unique(cut, return_inverse=True, return_counts=True)
        counts = np.where(beyond, 1 / len(np.unique(cut[beyond])), _INSIDE_WEIGHT) / sizes[part]
        signals, loss = self._signals(signs), losses / self.unit
        base = signs.expected / self.unit + 1e-3 * (counts @ loss) + 1e-12
        # In these units each term alone, at a weight of 1, adds the mean loss beyond the cuts.
        size = (counts * beyond) @ signals / ((counts * beyond) @ loss + 1e-12)
        signals = signals / np.where(size > 1e-9, size, np.inf)

        def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
            # The Tweedie deviance of power 1.5, as for the nearby forecast.
            root = np.sqrt(base + signals @ weights)
            value, slope = 2 * (root + loss / root), (1 - loss / root**2) / root
            return (
                counts @ value / scale + _RIDGE * weights @ weights,
                counts * slope @ signals / scale + 2 * _RIDGE * weights,
            )

        scale = np.sqrt((counts * beyond) @ loss) + 1e-12
        found = scipy.optimize.minimize(
            cost, np.full(_SIGNALS, 0.01), jac=True, bounds=[(0, None)] * _SIGNALS, method="L-BFGS-B"
        )
        weights = np.where(found.x > 1e-3, found.x, 0) / np.where(size > 1e-9, size, np.inf)
        fitted = replace(self, weights=tuple(weights.tolist()))
        lacking = (counts * beyond) @ (_LEAST_SHARE * losses - fitted.expected(signs))
        return replace(fitted, floor=max(float(lacking), 0.0)) if undated else fitted


def log_miss(losses: np.ndarray, expected: np.ndarray, counted: bool) -> float:
    """Return the log of some rows' loss over their forecast. Errors that are `counted` get one in hand."""
    prior = 1.0 if counted else float(expected.mean()) + 1e-300
    return float(np.log((losses.sum() + prior) / (expected.sum() + prior)))


def margin_of(misses: list[float], least: float = 0.0) -> float:
    """Return how large the next such log miss may be, with 95% confidence. `least` adds to their size."""
    return float(
        scipy.stats.t.isf(TAIL, len(misses) + 2) * np.hypot(np.sqrt(np.mean(np.square(misses))), least)
    )


def _ceiling(classes: int) -> float | None:
    return 1 - 1 / classes if classes else None


def _rounded(value: float) -> float:
    """Two digits say nothing of the row that had the value."""
    return float(f"{value:.2g}")
