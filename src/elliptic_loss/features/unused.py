"""Telling the columns that have nothing to teach: constants, and keys of rows or of small units."""

import numpy as np
import pandas as pd

from elliptic_loss.cells.names import names_a_key, names_an_index

FEW_ROWS = 20  # Below this, distinct values are no sign of anything.


def is_constant(values: np.ndarray) -> bool:
    """One value beside gaps is not constant: a tick or a blank tells rows apart."""
    return bool(pd.isna(values).all() or (values == values[0]).all())


def is_key(name: str, distinct: int, rows: int) -> bool:
    """Whether this is a key of single rows, or of units too many and too small to learn from."""
    if names_an_index(name):
        return distinct == rows or name.startswith("Unnamed")
    return names_a_key(name) and (distinct >= 0.9 * rows or distinct > max(FEW_ROWS, rows / 20))
