"""Whatever Python callers pass as a table, as a pandas DataFrame."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from elliptic_loss import limits
from elliptic_loss.data.indexes import check_row_order
from elliptic_loss.errors import InputError


def has_column_names(table: Any) -> bool:
    """Whether this is a table of pandas, Arrow or Polars, a dict of columns, or a list of records."""
    converts = hasattr(table, "to_pandas") or _is_lazy(table)
    return converts or isinstance(table, pd.DataFrame | Mapping) or _is_records(table)


def as_frame(table: Any) -> pd.DataFrame:
    """Return a frame whose column names are text. An array's are x0, x1 and so on."""
    if has_column_names(table):
        frame = as_columns(table)
        names = frame.columns.tolist()
        return frame if set(map(type, names)) == {str} else frame.set_axis(list(map(str, names)), axis=1)
    if type(table) is np.ndarray and table.ndim == 2 and table.size and table.dtype.kind in "biuf":
        return pd.DataFrame(table, columns=_array_names(table.shape[1]), copy=False)
    if _is_one_column(table):
        return pd.DataFrame({"x0": as_pandas(table)})
    # numpy would turn the numbers of a mixed list into text.
    dtype = object if isinstance(table, list) else None
    array = check_array(as_pandas(table), dtype=dtype, ensure_all_finite=False, input_name="X")
    return pd.DataFrame(array, columns=_array_names(array.shape[1]), copy=False).infer_objects()


@lru_cache(8)
def _array_names(count: int) -> pd.Index:
    return pd.Index([f"x{place}" for place in range(count)])


def as_columns(values: Any) -> pd.DataFrame:
    """Return one or several values for each row as a frame, with their types and any index kept."""
    values = as_pandas(values)
    frame = pd.DataFrame(values if isinstance(values, pd.Series | pd.DataFrame) else np.asarray(values))
    thin = [place for place, dtype in enumerate(frame.dtypes.tolist()) if isinstance(dtype, pd.SparseDtype)]
    _check_dense_size((len(frame), len(thin)))
    for place in thin:
        frame.isetitem(place, frame.iloc[:, place].to_numpy())
    return frame


def as_pandas(values: Any) -> Any:
    """Return what has column names or declared categories as pandas, and a sparse matrix as an array."""
    if sparse.issparse(values):
        _check_dense_size(values.shape)
        return values.toarray()
    if isinstance(values, pd.Categorical | pd.CategoricalIndex):
        return pd.Series(values)
    if isinstance(values, Mapping):
        return _from_columns(values)
    if _is_records(values):
        return _from_records(values)
    if isinstance(values, pd.Series | pd.DataFrame):
        return values
    values = values.collect() if _is_lazy(values) else values
    return values.to_pandas() if hasattr(values, "to_pandas") else values


def _is_one_column(table: Any) -> bool:
    """Whether this is a list of texts and blanks or a Series of vectors, which can only mean one column."""
    cells = as_pandas(table) if hasattr(table, "to_pandas") else table
    if not isinstance(cells, list | tuple | np.ndarray | pd.Series) or getattr(cells, "ndim", 1) != 1:
        return False
    present = pd.Series(cells, dtype=object).dropna()
    if present.empty:
        return len(cells) > 0
    are_vectors = isinstance(cells, pd.Series) and pd.api.types.is_list_like(present.iloc[0])
    return are_vectors or pd.api.types.infer_dtype(present) == "string"


def _is_lazy(table: Any) -> bool:
    return hasattr(type(table), "collect_schema") and hasattr(type(table), "collect")


def _is_records(table: Any) -> bool:
    if isinstance(table, np.ndarray):
        return table.dtype.names is not None
    return isinstance(table, list | tuple) and len(table) > 0 and isinstance(table[0], Mapping)


def _from_records(records: Any) -> pd.DataFrame:
    if isinstance(records, np.ndarray):
        return pd.DataFrame(records)
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise InputError(f"Every record must be a dict, but row {row} is {type(record).__name__}.")
    return pd.DataFrame(list(map(dict, records)))


def _from_columns(table: Mapping) -> pd.DataFrame:
    columns = {}
    for name, cells in table.items():
        cells = cells if isinstance(cells, Mapping) else as_pandas(cells)
        cells = list(cells) if isinstance(cells, np.ndarray) and cells.ndim == 2 else cells  # of vectors
        if not pd.api.types.is_list_like(cells, allow_sets=False) or getattr(cells, "ndim", 1) != 1:
            raise InputError(
                f"A dict must hold a value for each row under each name, but {name!r} does not. "
                "To pass one record, put it in a list."
            )
        columns[name] = pd.Series(cells)
    if len({len(column) for column in columns.values()}) > 1:
        short, long = (pick(columns, key=lambda name: len(columns[name])) for pick in (min, max))
        raise InputError(
            f"The column {short!r} has {len(columns[short]):,} rows, but {long!r} has {len(columns[long]):,}."
        )
    check_row_order(X={name: columns[name] for name in table if isinstance(table[name], pd.Series | Mapping)})
    return pd.DataFrame({name: column.reset_index(drop=True) for name, column in columns.items()})


def _check_dense_size(shape: tuple[int, ...]) -> None:
    if (cells := math.prod(shape)) > limits.MAX_CELLS:
        raise InputError(
            f"The sparse table has {cells:,} cells once it is dense; the limit is {limits.MAX_CELLS:,}. "
            "Pass categories as they are, without one-hot encoding, or reduce the columns with TruncatedSVD."
        )
