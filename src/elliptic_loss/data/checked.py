"""Reading the true labels of the rows that a person has checked."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.text import ColumnText, canonical
from elliptic_loss.data.targets import TargetReading


def read_checked(cells: pd.Series, reading: TargetReading, hints: Hints) -> np.ndarray:
    """Return a class index or a value for each cell, or NaN for a blank. Letter case does not matter."""
    text = ColumnText.of(cells).as_categories(reading.keeps_na)
    filled, values = text.codes >= 0, np.full(len(cells), np.nan)
    if not filled.any():
        return values
    if not reading.classes:
        values[filled] = replace(reading, name=str(cells.name)).read(cells[filled], hints).values
        return values
    # Reports call a class that joins several labels by a name of its own.
    names = [
        (label, k) for k, labels in enumerate(reading.spellings) for label in (*labels, reading.classes[k])
    ]
    loose = pd.Series([k for _, k in names], [canonical(label) for label, _ in names]).groupby(level=0)
    exact, unique = dict(names), loose.first()[loose.nunique() == 1]
    found = np.array([exact.get(t, unique.get(canonical(t), np.nan)) for t in text.texts.to_pylist()], float)
    values = text.spread(found, np.nan)
    if (others := filled & np.isnan(values)).any():  # It knows synonyms, and names the row of a stranger.
        values[others] = reading.read(cells[others], hints).values
    return values
