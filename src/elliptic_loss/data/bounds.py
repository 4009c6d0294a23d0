"""The bounds that a target plainly has, such as 0 for a count or 5 for a rating."""

import numpy as np
from scipy.stats import skew

_FEWEST_ROWS = 10
# Scales end at these, so values need only crowd against them.
_ENDS = (0.0, 1.0, 100.0)
_RATINGS = (5.0, 10.0)
# How many times commoner than the next value any other extreme must be, to be a cap and not a trend's end.
_PILE = 2.0
_SKEWED, _NEAR_ZERO = 0.5, 0.15


def plain_bounds(values: np.ndarray) -> tuple[float | None, float | None]:
    """Return the floor and the ceiling of a target, each None unless the values show it.

    >>> rng = np.random.default_rng(0)
    >>> plain_bounds(rng.lognormal(size=500)), plain_bounds(rng.normal(30, 2, 500).clip(max=33))
    ((0.0, None), (None, 33.0))
    """
    ceiling = _floor(-values, -1)
    return _floor(values, 1), None if ceiling is None else 0.0 - ceiling


def _floor(values: np.ndarray, sign: int) -> float | None:
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2:
        return None
    least, near = float(distinct[0]), 0.02 * float(np.quantile(values, 0.99) - distinct[0])
    if counts[0] >= _FEWEST_ROWS and (
        sign * least in _ENDS + _RATINGS or counts[0] >= _PILE * counts[1] + 10
    ):
        return least
    for end in sorted((sign * end for end in _ENDS), reverse=True):
        # Positive amounts crowd against 0, and may all be above 1 by chance.
        if end <= least and (values <= end + near).sum() >= _FEWEST_ROWS and (end == 0 or sign < 0):
            return end + 0.0
    if least < 0:
        return None
    # Counts stay above 0 however far from it they are, and so do amounts that have come near it.
    counts_or_near = len(values) >= _FEWEST_ROWS and (
        not (distinct % 1).any() or least <= _NEAR_ZERO * distinct[-1]
    )
    with np.errstate(all="ignore"):
        return 0.0 if counts_or_near or skew(values / distinct[-1]) > _SKEWED else None
