"""Finding the latest stretch of a series: where it last jumped or bent, and its level and slope since.

The series is a sum of steps, ramps, odd points and covariates, chosen by a penalised likelihood (Schwarz
1978). Its noise is fitted with them, or a series that wanders would seem to jump and bend all the time.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

# The kinds of noise: the correlation of neighbours, and the variance of a random walk's step beside it.
_NOISES = ((0.0, 0.0), (0.6, 0.0), (0.0, 0.2), (0.0, 3.0))
_MOST_TERMS, _POINTS_PER_TERM = 10, 6
# A ramp needs so many points on each side of its bend.
_SHORTEST_RAMP = 4
# A step within this last share of the points may pass, as holidays do. One with such a χ² is no accident.
_BRIEF, _BEYOND_DOUBT = 0.04, 100.0
# A series that is all but exact should not be judged on its rounding. Its targets have a variance of 1.
_LEAST_VARIANCE = 1e-6


class _Terms(NamedTuple):
    """Every term that may be chosen, the covariates first. All others are 0 at the latest time.

    Attributes:
        values: (points, terms).
        price: In units of log(points). A term costs more if its place is searched for, or if it goes on.
        knot: The time of its jump or bend: −∞ for the line and an odd point, and NaN for a covariate.
        slope: Its slope at the latest time.
        jumps: How often it jumps: once for a step, and twice for a single odd point.
    """

    values: np.ndarray
    price: np.ndarray
    knot: np.ndarray
    slope: np.ndarray
    jumps: np.ndarray

    @classmethod
    def of(cls, times: np.ndarray, covariates: np.ndarray) -> Self:
        t, bends = times[:, None], times[_SHORTEST_RAMP:-_SHORTEST_RAMP]
        kinds = [
            # A covariate costs more than the line, or a row number could take the place of the time.
            (covariates, 2.0, np.nan, 0, 0),
            (t - t[-1], 1.5, -np.inf, 1, 0),
            ((t - bends).clip(max=0), 3.5, bends, 0, 0),
            (np.maximum(t, bends) - t[-1], 3.75, bends, 1, 0),
            (t < times[1:], 3.0, times[1:], 0, 1),
            (t == times[:-1], 3.0, -np.inf, 0, 2),
        ]
        values, *rest = zip(*kinds, strict=True)
        sizes = [each.shape[1] for each in values]
        return cls(
            np.hstack(values), *(np.concatenate(list(map(np.broadcast_to, own, sizes))) for own in rest)
        )


@dataclass(frozen=True)
class Stretch:
    """The fit of a `series` (points, outputs) at rising `times`, by the `chosen` terms, with its `cost`.

    `whiten` makes the noise independent, and `walk` is the covariance of the part of the noise that lasts.

    >>> times = np.arange(50.0)
    >>> series = np.c_[times.clip(max=30) + np.random.default_rng(0).normal(0, 0.1, 50)]
    >>> stretch = Stretch.fit(times, series, covariates=np.zeros((50, 0)))
    >>> stretch.start(), stretch.path[-1].round(), stretch.slope.round(1)
    (30.0, array([30.]), array([0.]))
    """

    times: np.ndarray
    series: np.ndarray
    terms: _Terms
    chosen: list[int]
    cost: float
    whiten: np.ndarray
    walk: np.ndarray

    @classmethod
    def fit(cls, times: np.ndarray, series: np.ndarray, covariates: np.ndarray) -> Self:
        terms, points, fits = _Terms.of(times, covariates), np.arange(len(times)), []
        for correlation, step in _NOISES:
            walk = step * np.minimum.outer(points, points)
            root = np.linalg.cholesky(correlation ** abs(points - points[:, None]) + walk)
            whiten = np.linalg.inv(root)
            chosen, cost = _choose(whiten.sum(1), whiten @ terms.values, whiten @ series, terms.price)
            cost += 2 * np.log(root.diagonal()).sum() + (correlation + step > 0) * np.log(len(points))
            fits.append(cls(times, series, terms, chosen, cost, whiten, walk))
        return min(fits, key=lambda fit: fit.cost)

    @cached_property
    def _parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The terms' coefficients, then each point's constant with its random walk, then its other noise."""
        design = np.c_[np.ones(len(self.times)), self.terms.values[:, self.chosen]]
        fitted = np.linalg.lstsq(self.whiten @ design, self.whiten @ self.series)[0]
        coefficients, rest = np.zeros((len(self.terms.price), fitted.shape[1])), self.series - design @ fitted
        coefficients[self.chosen] = fitted[1:]
        walked = self.walk @ (self.whiten.T @ (self.whiten @ rest))
        return coefficients, fitted[0] + walked, rest - walked

    @property
    def effects(self) -> np.ndarray:
        """The coefficients (covariates, outputs) of the covariates."""
        return self._parts[0][np.isnan(self.terms.knot)]

    @property
    def slope(self) -> np.ndarray:
        """At the latest time."""
        return self.terms.slope @ self._parts[0]

    @property
    def path(self) -> np.ndarray:
        """What lasts of each point's value, without the covariates."""
        (coefficients, base, _), in_time = self._parts, ~np.isnan(self.terms.knot)
        return base + self.terms.values[:, in_time] @ coefficients[in_time] - self._passing_change

    def start(self, steps: bool = True) -> float:
        """Return the time of the latest bend or, with `steps`, of the latest bend or lasting jump."""
        counted = self._parts[0].any(1) & ~(self._passes if steps else self.terms.jumps > 0)
        return float(np.nanmax(self.terms.knot[counted], initial=self.times[0]))

    @property
    def changed(self) -> bool:
        return self.start() > self.times[0]

    @property
    def usual_point(self) -> int:
        """A late point of the stretch that is near its path. A network is unsure of the very last ones."""
        sizes = self._in_variances(self._parts[2] + self._passing_change)
        usual = np.flatnonzero((sizes <= 1) & (self.times >= self.start()))
        last = len(self.times) - 1
        return int(min(usual, key=lambda point: abs(point - late_point(last + 1)), default=last))

    @cached_property
    def _passes(self) -> np.ndarray:
        """Mark the odd points, and the brief steps at the end that are not expected to last."""
        terms, coefficients, brief = self.terms, self._parts[0], _BRIEF * len(self.times)
        levels, passes = terms.values[:, terms.jumps > 0] @ coefficients[terms.jumps > 0], terms.jumps == 2
        for term in sorted((term for term in self.chosen if terms.jumps[term] == 1), reverse=True):
            lasted = len(levels) - (first := int(self.times.searchsorted(terms.knot[term])))
            to_new, to_old = (
                self._in_variances(levels[:first] - levels[point]) for point in (first, first - 1)
            )
            # A level that was met before is a return if it was the rule, and passes again if it was brief.
            met, change = (to_new < to_old).sum(), self.whiten[:, first:].sum(1)[:, None] * coefficients[term]
            size = self._in_variances(change).sum()
            doubtful = lasted == 1 or size < _BEYOND_DOUBT or 0 < met <= 2 * brief
            if lasted > brief or met > first / 2 or not doubtful:
                break
            passes[term] = True
        return passes

    @property
    def _passing_change(self) -> np.ndarray:
        values = self.terms.values - self.terms.jumps % 2
        return values[:, self._passes] @ self._parts[0][self._passes]

    def _in_variances(self, values: np.ndarray) -> np.ndarray:
        return (np.square(values) / (self._parts[2].var(0) + _LEAST_VARIANCE)).mean(1)


def late_point(points: int) -> int:
    return points - 1 - int(_BRIEF * points)


def _choose(
    constant: np.ndarray, terms: np.ndarray, series: np.ndarray, price: np.ndarray
) -> tuple[list[int], float]:
    """Add the best term while one pays, and choose each earlier one anew. Return them with their cost."""
    points, price = len(series), price * np.log(len(series))
    sizes = np.square(terms).sum(0)

    def with_best(kept: list[int]) -> tuple[list[int], float]:
        basis = np.linalg.qr(np.c_[constant, terms[:, kept]])[0]
        rest, new = series - basis @ (basis.T @ series), sizes - np.square(basis.T @ terms).sum(0)
        gains = np.square(terms.T @ rest) / np.where(new > 1e-6 * sizes, new, np.inf)[:, None]
        squares = np.square(rest).sum(0) - np.r_[gains, 0 * gains[:1]]
        costs = points * np.log(squares.clip(0) + points * _LEAST_VARIANCE).mean(1) + np.r_[price, 0]
        best = int(costs.argmin())
        return [*kept, best] if best < len(price) else kept, float(costs[best] + price[kept].sum())

    chosen, cost = with_best([])
    for _ in range(min(_MOST_TERMS, points // _POINTS_PER_TERM) - 1):
        before = cost
        chosen, cost = with_best(chosen)
        for term in chosen:
            chosen, cost = with_best([other for other in chosen if other != term])
        if cost > before - 1e-6:
            break
    return chosen, cost
