"""The mean of a value in each cell, and how far sampling the rows may have moved it.

Where rare rows carry much of a mean, most samples hold too few of them, and so understate both the mean and
its variance. An interval therefore reaches as far as some more rows like the most extreme one would move it.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from elliptic_loss.metrics.definitions import SMALLEST_PROBABILITY

_NORMAL = np.sqrt(np.pi / 2)  # the ratio of the RMSE to the mean absolute error, for normal errors
# These are set by simulation, for at least 95% coverage of lognormal errors from 100 rows up.
_FULLY_HEAVY = 0.3  # above _NORMAL
_UNSEEN = 70.0  # over the cube root of the draws
_UNSEEN_ERRORS, _LEAST_SURE = 2, 0.1
TAIL = 0.025  # each side of a 95% interval


def unseen_draws(values: np.ndarray, cell: np.ndarray, rows: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """How many more extreme draws each cell allows for: none with normal errors, and 12 in 200 at most.

    The values are losses or their differences. Their roots are judged by Geary's (1935) ratio, which unlike
    the kurtosis tells a heavy tail even when its largest values are absent.
    """
    size = np.abs(values)
    mean_square, mean = np.bincount(cell, size) / rows, np.bincount(cell, np.sqrt(size)) / rows
    ratio = np.sqrt(mean_square) / np.maximum(mean, np.finfo(float).tiny)
    heaviness = ((ratio - _NORMAL) / _FULLY_HEAVY).clip(0, 1)
    return heaviness * np.minimum(_UNSEEN / np.cbrt(draws), draws / 2)


def unseen_errors(*log_losses: np.ndarray) -> list[float]:
    """How far each model's log loss would rise with two more errors, among the least sure tenth of rows.

    An accurate model may make no error in a sample, whose losses then show nothing of their tail.
    """
    total = np.sum(log_losses, axis=0)
    unsure = total >= np.quantile(total, 1 - _LEAST_SURE)
    rivals = [(-np.expm1(-losses[unsure])).clip(SMALLEST_PROBABILITY) for losses in log_losses]
    return [float(-np.log(rival).mean() * _UNSEEN_ERRORS / len(total)) for rival in rivals]


def largest(values: np.ndarray, cell: np.ndarray, cells: int) -> np.ndarray:
    """Each cell's largest value, or 0 if none is positive."""
    found = np.zeros(cells)
    np.maximum.at(found, cell, values)
    return found


@dataclass(frozen=True)
class CellMeans:
    """Each cell's mean and its variance, which is cluster-robust if the rows come in units."""

    mean: np.ndarray
    variance: np.ndarray  # of the mean
    rows: np.ndarray
    draws: np.ndarray  # independent ones: units, or else rows
    unseen_below: np.ndarray  # how far a heavy tail that the rows have not met may move the mean
    unseen_above: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, cell: np.ndarray, unit: np.ndarray | None) -> "CellMeans":
        rows = np.bincount(cell)
        mean = np.bincount(cell, values) / rows
        residual = values - mean[cell]
        squares, draws = np.bincount(cell, residual**2), rows
        fall, rise = (largest(side, cell, len(rows)) for side in (-residual, residual))
        if unit is not None:
            pairs, pair = np.unique(unit * len(rows) + cell, return_inverse=True)
            home, totals = pairs % len(rows), np.bincount(pair, residual)
            units, by_unit = np.bincount(home), np.bincount(home, totals**2)
            # A cell within one unit (a hospital that is also a group) can speak for that unit only.
            squares, draws = np.where(units > 1, by_unit, squares), np.where(units > 1, units, rows)
            fall = np.where(units > 1, largest(-totals, home, len(rows)), fall)
            rise = np.where(units > 1, largest(totals, home, len(rows)), rise)
        variance = squares / rows**2 * draws / np.maximum(draws - 1, 1)
        share = unseen_draws(values, cell, rows, draws) / rows
        return cls(mean, variance, rows, draws, share * fall, share * rise)

    def student(self, tail: float = TAIL) -> np.ndarray:
        return scipy.stats.t.isf(tail, np.maximum(self.draws - 1, 1))

    def share_bounds(self, tail: float = TAIL) -> tuple[np.ndarray, np.ndarray]:
        """Wilson's (1927) interval, at the effective sample size that would give this variance."""
        share = self.mean.clip(0, 1)
        size = np.minimum(self._ratio(share * (1 - share), otherwise=self.draws), self.rows)
        z = np.where(self.draws < self.rows, self.student(tail), scipy.stats.norm.isf(tail))
        centre = share + z**2 / (2 * size)
        half = z * np.sqrt(share * (1 - share) / size + (z / (2 * size)) ** 2)
        low, high = (centre - half) / (1 + z**2 / size), (centre + half) / (1 + z**2 / size)
        return low.clip(0, share), high.clip(share, 1)

    def positive_bounds(self, tail: float = TAIL) -> tuple[np.ndarray, np.ndarray]:
        """The χ² interval, with room for a heavy tail."""
        low, high = self.chi_squared_bounds(tail)
        # Where a few rows carry the mean, they may as well be too many. The lower end then moves to the
        # quantile of a gamma distribution with this mean and variance, which is mean² / high.
        tiny = np.finfo(float).tiny
        carried = np.minimum(self.unseen_above, self.mean) / np.maximum(self.mean, tiny)
        gamma_low = np.minimum(self.mean * (self.mean / np.maximum(high, tiny)), low)
        return low + carried * (gamma_low - low), high + self.unseen_above

    def chi_squared_bounds(self, tail: float = TAIL) -> tuple[np.ndarray, np.ndarray]:
        """Satterthwaite's (1946) χ² interval: it leans upwards, as a mean of skewed losses needs."""
        freedom = self._ratio(2 * self.mean**2, otherwise=self.rows)
        freedom = np.clip(freedom * (scipy.stats.norm.isf(tail) / self.student(tail)) ** 2, 1, self.rows)
        total = self.mean * freedom
        return total / scipy.stats.chi2.isf(tail, freedom), total / scipy.stats.chi2.ppf(tail, freedom)

    def _ratio(self, spread: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        known = (self.variance > 0) & (spread > 0)
        return np.divide(spread, self.variance, out=otherwise.astype(np.float64), where=known)
