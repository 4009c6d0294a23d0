"""Telling the columns that have nothing to teach: constants, and keys of rows or of small units."""

import numpy as np
import pandas as pd

from elliptic_loss.cells.meanings import names_a_person
from elliptic_loss.cells.names import names_a_key, names_an_index

FEW_ROWS = 20  # Below this, distinct values are no sign of anything.
_ROWS_TO_LEARN_FROM = 5


def is_constant(values: np.ndarray) -> bool:
    """One value beside gaps is not constant: a tick or a blank tells rows apart."""
    return bool(pd.isna(values).all() or (values == values[0]).all())


def is_key(name: str, counts: np.ndarray) -> bool:
    """Whether this is a key of single rows, or of units too many and too small to learn from.

    `counts` has the rows of each value. A shop comes back in later data, and a patient seldom does.
    """
    distinct, rows = len(counts), counts.sum()
    if names_an_index(name):
        return distinct == rows or name.startswith("Unnamed")
    if names_a_person(name):
        return distinct >= 0.9 * rows or distinct > max(FEW_ROWS, rows / 20)
    in_small_units = 2 * counts[counts < _ROWS_TO_LEARN_FROM].sum() > rows
    return names_a_key(name) and (distinct >= 0.9 * rows or (distinct > FEW_ROWS and in_small_units))
