"""The steps of a prediction that NumPy's own functions cannot hand to another kind of array.

A prediction is written once, on NumPy arrays. An export runs the same code on arrays that record what is done
to them (`exporting.tracing`). So that code neither branches on values, nor writes in place, nor asks for the
number of rows. Where it needs to, it calls these functions, of which the export has its own forms.
"""

from collections.abc import Callable
from functools import singledispatch

import numpy as np


@singledispatch
def in_blocks(
    first: np.ndarray, *more: np.ndarray, rows: int, compute: Callable[..., np.ndarray]
) -> np.ndarray:
    """Return `compute` of the arrays, taking so many `rows` at a time."""
    if len(first) <= rows:
        return compute(first, *more)
    start = compute(*(part[:rows] for part in (first, *more)))
    whole = np.empty((len(first), *start.shape[1:]), start.dtype)
    whole[:rows] = start
    for row in range(rows, len(first), rows):
        whole[row : row + rows] = compute(*(part[row : row + rows] for part in (first, *more)))
    return whole


@singledispatch
def on_rows(
    wanted: np.ndarray, *arrays: np.ndarray, compute: Callable[..., np.ndarray], otherwise: np.ndarray
) -> np.ndarray:
    """Return `compute` of the arrays in the `wanted` rows, and `otherwise` (rows, k) in the rest.

    >>> x = np.array([[4.0], [-1.0]])
    >>> on_rows(x[:, 0] > 0, x, compute=np.sqrt, otherwise=x).tolist()
    [[2.0], [-1.0]]
    """
    if not wanted.any():
        return otherwise
    if wanted.all():
        return compute(*arrays)
    merged = otherwise.copy()
    merged[wanted] = compute(*(part[wanted] for part in arrays))
    return merged


@singledispatch
def may_have(marks: np.ndarray) -> bool:
    """Tell whether work for the marked rows cannot be skipped."""
    return bool(marks.any())


@singledispatch
def looked_up(places: np.ndarray, table: np.ndarray) -> np.ndarray:
    return table[places]


@singledispatch
def places_of(wanted: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the place of each wanted key among the sorted `keys`, or their number for one that is absent."""
    if len(keys) == 0:
        return np.zeros_like(wanted)
    place = keys.searchsorted(wanted)
    return np.where(keys.take(place, mode="clip") == wanted, place, len(keys))


@singledispatch
def smallest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the places (rows, count) of each row's smallest values, in no order."""
    return values.argmin(1)[:, None] if count == 1 else values.argpartition(count - 1, 1)[:, :count]


def zero_for_nan(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), 0, values)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Along the second axis."""
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def expit(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds.clip(-700)))
