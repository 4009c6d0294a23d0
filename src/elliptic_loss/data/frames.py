"""Whatever Python callers pass as a table, as a pandas DataFrame."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array


def has_column_names(table: Any) -> bool:
    """Whether this is a table of pandas, or of a library such as Arrow or Polars that converts to one."""
    return isinstance(table, pd.DataFrame) or hasattr(table, "to_pandas")


def as_frame(table: Any) -> pd.DataFrame:
    """Return a frame whose column names are text. An array's are x0, x1 and so on."""
    if has_column_names(table):
        frame = as_columns(table)
        return frame.set_axis([str(name) for name in frame.columns], axis=1)
    # numpy would turn the numbers of a mixed list into text.
    dtype = object if isinstance(table, list) else None
    array = check_array(table, dtype=dtype, ensure_all_finite=False, input_name="X")
    return pd.DataFrame(array, copy=False).infer_objects().add_prefix("x")


def as_columns(values: Any) -> pd.DataFrame:
    """Return one or several values for each row as a frame, with their types and any index kept."""
    if hasattr(values, "to_pandas"):
        values = values.to_pandas()
    return pd.DataFrame(values if isinstance(values, pd.Series | pd.DataFrame) else np.asarray(values))
