"""Numbers that act as categories: a standard fee, a round answer, 999 for "unknown"."""

import numpy as np

# Flags on fewer rows are mostly fitted to noise.
_FEWEST_ROWS = 30
# The network tells fewer values apart unaided, and flags would only hide their order.
_FEWEST_VALUES = 24
# How many times commoner than the values just beside it a heap must be.
_STEEPNESS = 8


def find_point_masses(values: np.ndarray) -> dict[float, int]:
    """Return the values that far more rows share than share their neighbours, each with its count.

    The neighbours are the two places on each side in the column's own steps, taken or not. So evenly
    used scores have no heaps, and a price list is nearly all heaps.

    >>> find_point_masses(np.r_[np.arange(20.0, 60.0).repeat(50), np.full(30, 999.0)])
    {999.0: 30}
    """
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(distinct) < _FEWEST_VALUES:
        return {}
    reach = 2.5 * np.quantile(np.diff(distinct), 0.05, method="lower")
    below = np.r_[0, counts.cumsum()]
    first, last = distinct.searchsorted(distinct - reach), distinct.searchsorted(distinct + reach, "right")
    beside = below[last] - below[first] - counts
    heaped = (counts >= _FEWEST_ROWS) & (counts >= _STEEPNESS * (beside + 1) / 4)
    return dict(zip(distinct[heaped].tolist(), counts[heaped].tolist(), strict=True))
