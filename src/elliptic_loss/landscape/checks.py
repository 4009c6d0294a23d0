"""Turning what a caller passes into finite arrays of the right shape."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from elliptic_loss.errors import InputError


def finite(name: str, values: ArrayLike, dtype: DTypeLike = np.float64) -> np.ndarray:
    """Return `values` as real, finite numbers."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("found complex numbers")
        array = np.asarray(values, dtype=dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from error
    if array.size and not np.isfinite([array.min(), array.max()]).all():
        bad = np.count_nonzero(~np.isfinite(array))
        raise InputError(f"{name} must be finite, found {bad} missing or infinite values. Fill or drop them.")
    return array


def matrix(
    name: str, values: ArrayLike, columns: int | None = None, dtype: DTypeLike = np.float64
) -> np.ndarray:
    """Return `values` with shape (rows, columns)."""
    array = finite(name, values, dtype)
    if array.ndim != 2 or array.shape[1] == 0:
        raise InputError(f"{name} must have shape (rows, columns), found {array.shape}.")
    if columns is not None and array.shape[1] != columns:
        raise InputError(f"{name} must have {columns} columns, as in fit, found {array.shape[1]}.")
    return array


def per_row(name: str, values: ArrayLike, rows: int) -> np.ndarray:
    """Return `values` with shape (rows,)."""
    array = finite(name, values)
    if array.shape not in {(rows,), (rows, 1)}:
        raise InputError(
            f"{name} must hold one number for each of the {rows} rows, found shape {array.shape}."
        )
    return array.reshape(rows)
