"""An allowance for the large losses that a sample has not met.

Where rare rows carry much of a mean, most samples hold too few of them, and so understate both the mean and
its variance. An interval therefore reaches as far as some more rows like the most extreme one would move it.
"""

import numpy as np

from elliptic_loss.metrics.definitions import SMALLEST_PROBABILITY

_NORMAL = np.sqrt(np.pi / 2)  # the ratio of the RMSE to the mean absolute error, for normal errors
# These are set by simulation, for at least 95% coverage of lognormal errors from 100 rows up.
_FULLY_HEAVY = 0.3  # above _NORMAL
_UNSEEN = 70.0  # over the cube root of the draws
_UNSEEN_ERRORS, _LEAST_SURE = 2, 0.1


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
