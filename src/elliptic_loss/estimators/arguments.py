"""The arguments of `fit`, as a `Dataset`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.names import as_names
from elliptic_loss.data.checked import read_checked
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.frames import as_columns, as_pandas
from elliptic_loss.data.keys import key_columns, spelt_beside
from elliptic_loss.data.targets import Target, read_target
from elliptic_loss.data.weights import read_sample_weights
from elliptic_loss.errors import InputError
from elliptic_loss.estimators.labels import read_classes
from elliptic_loss.settings import Settings


def as_dataset(
    frame: pd.DataFrame,
    y: Any,
    settings: Settings,
    sample_weight: Any,
    groups: Any,
    split_by: Any,
    checked: Any = None,
    validation: Any = None,
) -> Dataset:
    """`settings.task` says whether y holds classes or values."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    if validation is not None:
        validation = np.asarray(validation)
        if validation.dtype != bool or validation.shape != (len(frame),) or len(np.unique(validation)) < 2:
            raise InputError("validation must be one boolean per row, true for some rows but not all.")
    target = read_classes(y, frame) if settings.task == "classification" else read_values(y, settings.hints)
    return Dataset(
        frame,
        target,
        _keys(frame, "groups", groups, settings, target),
        _keys(frame, "split_by", split_by, settings, target),
        None if sample_weight is None else read_sample_weights(sample_weight, len(frame)),
        validation,
        None if checked is None else _checked(checked, target, settings.hints),
    )


def _checked(checked: Any, target: Target, hints: Hints) -> np.ndarray | None:
    """None stands for no checked row at all."""
    table = as_columns(np.array(checked, object) if isinstance(checked, list | tuple) else checked)
    if table.shape != (shape := target.values.reshape(len(target.values), -1).shape):
        raise InputError(
            f"checked must have the shape of y, {target.values.shape}, with None or NaN for the rows that "
            f"nobody checked, but has the shape {table.shape if table.shape[1] > 1 else table.shape[:1]}."
        )
    is_mask = table.infer_objects().dtypes.map(pd.api.types.is_bool_dtype).all() and table.notna().all(
        axis=None
    )
    if is_mask and (target.labels is None or target.labels.dtype != bool):
        raise InputError(
            "checked takes the true labels, with None or NaN where nobody checked, and not a mask."
        )
    values = np.column_stack(
        [read_checked(c.rename("checked"), target.reading, hints) for _, c in table.items()]
    )
    filled = (~np.isnan(values)).sum(1)
    if (partial := (filled > 0) & (filled < shape[1])).any():
        raise InputError(
            f"checked has some of the outputs in row {partial.argmax()}. Give all of them or none."
        )
    return values if filled.any() else None


def read_values(y: Any, hints: Hints) -> Target:
    table = as_columns(y := as_pandas(y))
    targets = [
        read_target(column.rename("y"), replace(hints, missing=()), "regression")
        for _, column in table.items()
    ]
    if not targets:
        raise InputError("y has no columns.")
    if np.ndim(y if hasattr(y, "shape") else np.asarray(y)) == 1:
        return targets[0]
    return replace(targets[0], cells=table, values=np.column_stack([target.values for target in targets]))


def _keys(
    frame: pd.DataFrame, name: str, given: Any, settings: Settings, target: Target
) -> pd.DataFrame | None:
    columns = as_names(getattr(settings, name))
    if columns and given is not None:
        raise InputError(f"{name} is given twice, to the constructor and to fit. Keep one.")
    if len(columns) == len(frame) > frame.shape[1]:
        raise InputError(f"The constructor takes {name} as column names. Give one entry per row to fit.")
    if isinstance(given, str):
        raise InputError(f"fit takes {name} as one entry per row. Name a column in the constructor instead.")
    if given is not None:
        return spelt_beside(as_columns(given), frame, settings.hints.categorical, target.values)
    return key_columns(frame, columns, settings.hints.categorical, target.values)
