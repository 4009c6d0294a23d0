"""Groups and units by their columns and values, as the user wrote them."""

import numpy as np
import pandas as pd

from elliptic_loss.cells.text import ColumnText
from elliptic_loss.data.keys import MISSING_KEY


def written_names(columns: pd.DataFrame, keys: np.ndarray) -> dict[str, str]:
    """Name each key by its commonest spelling.

    >>> written_names(pd.DataFrame({"Sex": ["F", "f ", "F", ""]}), np.array(["f", "f", "f", MISSING_KEY]))
    {'f': 'Sex = F', '(missing)': 'Sex = (missing)'}
    """
    parts = []
    for name, cells in columns.items():
        text = ColumnText.of(cells).without({""})
        named = np.array([f"{name} = {value}" for value in text.texts.to_pylist()], object)
        parts.append(text.spread(named, f"{name} = {MISSING_KEY}"))
    counts = pd.DataFrame(dict(enumerate([keys, *parts]))).value_counts(sort=False)
    commonest = (
        counts.sort_values(ascending=False, kind="stable").index.to_frame(index=False).drop_duplicates(0)
    )
    return {key: ", ".join(values) for key, *values in commonest.itertuples(index=False)}
