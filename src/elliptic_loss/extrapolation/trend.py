"""How a regression's values go on after the training period: at the latest level, with a damped trend."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np
from msgspec import structs

from elliptic_loss.extrapolation.lines import Matrix, as_matrix, ridge_slopes
from elliptic_loss.extrapolation.stretch import Stretch, late_point
from elliptic_loss.features.ranges import Ranges
from elliptic_loss.forecast.growth import LATER
from elliptic_loss.privacy import POOLED_ROWS
from elliptic_loss.stored import Record

_MOST_BLOCKS, _FEWEST_BLOCKS = 160, 3
# A feature is slow if less than this share of its variance lies within blocks of time.
_SLOW = 0.1
# Slow features are left to the network for this gain in `Stretch.cost`, or in the error within blocks.
_COST_GAIN, _ERROR_GAIN = 20.0, 0.2
# A trend levels off after about so many times the length of its stretch.
_REACH = 2.0
# At most so many inputs may change the slope, each by so many standard errors at least.
_MOST_MODIFIERS, _CLEAR = 32, 4.0


class Trend(Record):
    """Later rows get the network's answer at a usual recent time, and a linear correction.

    Times are in lengths of the training period, from its end. Values are standardised.

    Attributes:
        held: The place and the recent value of the time, and of slow features such as the month.
        places: The m inputs of the correction, among the features followed by the network's outputs.
        level: (1 + m, outputs), what is added at the end of the period.
        slope: (1 + m, outputs), what each unit of time adds then.
        reach: The time h counts as h / √(1 + h² / reach²): a damped trend (Gardner and McKenzie 1985).
    """

    held: tuple[tuple[int, float], ...]
    places: tuple[int, ...]
    level: Matrix
    slope: Matrix
    reach: float

    @property
    def goes_on(self) -> bool:
        return any(map(any, self.slope))

    def staying_level(self) -> Self:
        """Stop where the level takes full effect, which is about the time of the last training rows."""
        level, slope = np.array(self.level), np.array(self.slope)
        return structs.replace(self, level=as_matrix(level + LATER * slope), slope=as_matrix(0 * slope))

    def holding(self, features: np.ndarray, ahead: np.ndarray) -> np.ndarray:
        """Return the network's inputs for rows that lie so far `ahead` of the training period."""
        held, is_held = np.zeros((2, features.shape[1]), np.float32)
        for place, value in self.held:
            held[place], is_held[place] = value, 1
        return features + _later(ahead).astype(np.float32) * is_held * (held - features)

    def added(
        self, values: np.ndarray, z_scores: np.ndarray, ahead: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return what the level and the slope each add to the network's `values`."""
        level, slope = np.array(self.level), np.array(self.slope)
        if self.places:
            inputs = np.concatenate([z_scores, values], axis=1)[:, np.array(self.places)]
            level, slope = (each[0] + inputs @ each[1:] for each in (level, slope))
        return _later(ahead) * level, (ahead / np.hypot(1, ahead / self.reach))[:, None] * slope


class History:
    """Training rows in the order of their `times`. The `model` gives their `values` from `features`.

    `zero` is what 0 in the target's own units has become in those values.
    """

    def __init__(
        self,
        times: np.ndarray,
        features: np.ndarray,
        values: np.ndarray,
        weights: np.ndarray,
        zero: np.ndarray,
        ranges: Ranges,
        model: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self._times, self._features, self._values, self._weights = times, features, values, weights
        self._zero, self._ranges, self._model = zero, ranges, model
        # Equal times stay together.
        places = times.searchsorted(times) * _MOST_BLOCKS // len(times)
        _, self._starts, self._block = np.unique(places, return_index=True, return_inverse=True)
        self._z_scores, self._time = ranges.z_scores(features), [] if ranges.time is None else [ranges.time]
        by_block = self._means(self._z_scores)
        self._is_slow = (self._z_scores - by_block[self._block]).var(0) < _SLOW * self._z_scores.var(0)
        self._slow = np.setdiff1d(np.flatnonzero(self._is_slow), self._time).astype(int)
        self._centre = by_block[:, self._slow].mean(0)
        covariates = by_block[:, self._slow] - self._centre
        self._recurs = np.diff(covariates > 0, axis=0).sum(0) > 2
        # A feature that hardly ever turns, such as a version or one year's month, only tells the time.
        turns = [np.diff(steps[abs(steps) > 1e-6] > 0).sum() for steps in np.diff(covariates, axis=0).T]
        self._covariates = covariates * (np.array(turns) > 2)

    def trend(self) -> Trend | None:
        """Follow what the network leaves unexplained when it takes all rows for recent ones."""
        if len(self._starts) < _FEWEST_BLOCKS:
            return None
        places, stretch = self._what_to_hold()
        held, found = self._asked(places, usual := stretch.usual_point)
        stretch = replace(stretch, series=self._means(self._values - found))
        inputs = np.hstack([self._z_scores, found])
        level, slope = np.zeros((2, 1 + inputs.shape[1], found.shape[1]))
        level[0] = stretch.path[-1] - stretch.slope * stretch.times[-1] - self._centre @ stretch.effects
        level[1 + self._slow], slope[0] = stretch.effects, stretch.slope
        if self._time:
            recent, rest = stretch.times[self._block] >= stretch.start(), self._unexplained(found, stretch)
            inputs[:, np.flatnonzero(self._is_slow)] = 0
            modified = _modified_slopes(*(a[recent] for a in (self._times, inputs, rest, self._weights)))
            level, slope = level - modified * stretch.times[usual], slope + modified
        used = np.flatnonzero(level[1:].any(1) | slope[1:].any(1))
        levels, slopes = (as_matrix(each[np.r_[0, 1 + used]]) for each in (level, slope))
        # A jump leaves it open whether the trend from before it still holds.
        length = np.sqrt(np.prod([stretch.times[-1] - stretch.start(steps) for steps in (True, False)]))
        reach = max(_REACH * float(length), LATER)
        return Trend(tuple(zip(places, held, strict=True)), tuple(used.tolist()), levels, slopes, reach)

    def _what_to_hold(self) -> tuple[list[int], Stretch]:
        """A network may take the month for the cause of a jump, and undo the jump when the month has passed.

        So slow features are held too, and act through a line. Those that recur are left to the network if
        that explains the series better. With no jump or bend, it is enough to explain it nearly as well and
        the rows better, as where each shop has its own season.
        """
        stretch, error = self._fit(every := self._time + self._slow.tolist())
        if not self._recurs.any():
            return every, stretch
        free, free_error = self._fit(once := self._time + self._slow[~self._recurs].tolist())
        interacts = free_error < (1 - _ERROR_GAIN) * error and not stretch.changed
        margin = 3 * _COST_GAIN if interacts else -_COST_GAIN
        return (once, free) if free.cost < stretch.cost + margin else (every, stretch)

    def _fit(self, places: list[int]) -> tuple[Stretch, float]:
        """Return the stretch with these features held, and the squared error within the blocks."""
        found = self._asked(places, late_point(len(self._starts)))[1]
        times, series = self._means(self._times[:, None])[:, 0], self._means(self._values - found)
        stretch = Stretch.fit(times, series, self._covariates)
        # A season often shrinks and grows with the level, which is then known better for the next round.
        for _ in range(3):
            levels = stretch.path + found.mean(0) - self._zero
            if not (stretch.changed and stretch.effects.any() and (levels > 0).all()):
                break
            scaled = Stretch.fit(times, series, self._covariates * (levels / levels[-1]).mean(1)[:, None])
            if scaled.cost >= stretch.cost:
                break
            stretch = scaled
        rest = self._unexplained(found, stretch)
        return stretch, float((self._weights @ np.square(rest - self._means(rest)[self._block])).sum())

    def _unexplained(self, found: np.ndarray, stretch: Stretch) -> np.ndarray:
        seasons = (self._z_scores[:, self._slow] - self._centre) @ stretch.effects
        return self._values - found - stretch.path[self._block] - seasons

    def _asked(self, places: list[int], block: int) -> tuple[list[float], np.ndarray]:
        """Return some features' means in a block of several rows, and all rows' answers with those."""
        end = max(int(self._block.searchsorted(block, "right")), POOLED_ROWS)
        rows, features = slice(min(self._starts[block], end - POOLED_ROWS), end), self._features.copy()
        features[:, places] = held = self._ranges.within(features[rows])[:, places].mean(0)
        return held.tolist(), self._model(features)

    def _means(self, values: np.ndarray) -> np.ndarray:
        weights = self._weights[:, None]
        return np.add.reduceat(weights * values, self._starts) / np.add.reduceat(weights, self._starts)


def _later(ahead: np.ndarray) -> np.ndarray:
    return (ahead / LATER).clip(max=1)[:, None]


def _modified_slopes(
    times: np.ndarray, inputs: np.ndarray, rest: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return (1 + inputs, outputs): how the slope of the `rest` differs with the inputs, such as the shop."""
    slopes, weights = np.zeros((1 + inputs.shape[1], rest.shape[1])), weights / weights.mean()
    if not (spread := times.std()):
        return slopes
    centre = np.average(inputs, 0, weights)
    products = (times - np.average(times, 0, weights))[:, None] / spread * (inputs - centre)
    # The error is that of the hypothesis that all rows are as noisy as the whole.
    errors = np.sqrt(np.outer(weights**2 @ products**2, np.average(rest**2, 0, weights)))
    clarity = (abs(products.T @ (weights[:, None] * rest)) / errors.clip(1e-9)).max(1)
    clearest = np.argsort(-clarity, kind="stable")[:_MOST_MODIFIERS]
    if len(clear := clearest[clarity[clearest] > _CLEAR]):
        fitted = ridge_slopes(np.c_[products[:, clear], inputs[:, clear]], rest, weights)
        slopes[1 + clear] = fitted[: len(clear)] / spread
        slopes[0] = -centre @ slopes[1:]
    return slopes
