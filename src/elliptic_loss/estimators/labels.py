"""Class labels in the caller's own types."""

from typing import Any

import msgspec
import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from elliptic_loss.data.frames import as_pandas
from elliptic_loss.data.targets import Target, read_target
from elliptic_loss.errors import InputError


def declared_categories(y: Any) -> pd.Series | None:
    """Return y as a categorical Series, if that is its type."""
    y = as_pandas(y)
    column = y.iloc[:, 0] if isinstance(y, pd.DataFrame) and y.shape[1] == 1 else y
    return column if isinstance(getattr(column, "dtype", None), pd.CategoricalDtype) else None


def read_classes(y: Any, frame: pd.DataFrame) -> Target:
    """The labels come back in y's own type, and in the sorted order that scikit-learn expects.

    The inputs in `frame` may show that two spellings are different classes.
    """
    declared = declared_categories(y := as_pandas(y))
    cells, given = _undeclared(y) if declared is None else (declared.rename("y"), _values_of(declared))
    target = read_target(cells, task="classification", table=frame if len(frame) == len(cells) else None)

    _, first, counts = np.unique(pd.factorize(given)[0], return_index=True, return_counts=True)
    try:
        ascending = given[first].argsort()
    except TypeError:
        raise InputError("The categories of y cannot be sorted together. Fit on y.astype(str).") from None
    commonest_first = first[ascending][np.argsort(-counts[ascending], kind="stable")]
    labels = given[commonest_first[np.unique(target.values[commonest_first], return_index=True)[1]]]
    order, reading = labels.argsort(), target.reading
    classes, spellings = (tuple(names[k] for k in order) for names in (reading.classes, reading.spellings))
    reading = msgspec.structs.replace(reading, classes=classes, spellings=spellings)
    return Target(reading, cells, order.argsort()[target.values], labels[order])


def check_storable(labels: np.ndarray) -> None:
    """A model file holds JSON, from which no other type would come back."""
    for label in labels.tolist():
        if not isinstance(label, str | int | float):
            raise InputError(
                f"Labels of type {type(label).__name__} cannot be saved in a model file. "
                "Fit on y.astype(str), or pickle the estimator."
            )


def _values_of(declared: pd.Series) -> np.ndarray:
    categories = declared.cat.categories
    values = pd.Series(categories.to_numpy(object)).infer_objects().to_numpy()
    # A gap takes any value here, since the reader of targets refuses it.
    return values[declared.cat.codes.to_numpy()] if len(values) else declared.to_numpy()


def _undeclared(y: Any) -> tuple[pd.Series, np.ndarray]:
    # scikit-learn would turn nullable integers and booleans into floats.
    nullable = pd.api.types.is_extension_array_dtype(getattr(y, "dtype", None))
    given = column_or_1d(y.to_numpy(object) if nullable else y, warn=True)
    cells = pd.Series(given, y.index if isinstance(y, pd.Series) else None, name="y")
    if given.dtype == object and not cells.hasnans:
        given = cells.infer_objects().to_numpy()
        if given.dtype == object and not all(isinstance(label, str) for label in given):
            raise InputError(
                "Unknown label type: y must hold only text, only whole numbers or only booleans. "
                'Declare other labels with y.astype("category").'
            )
    if not cells.hasnans:
        if given.dtype.kind == "f" and np.isfinite(given).all() and (given % 1).any():
            raise InputError(
                'Unknown label type: continuous. If these numbers are labels, pass y as dtype "category"; '
                "if they are quantities, use an estimator for regression."
            )
        check_classification_targets(given)
    return cells, given
