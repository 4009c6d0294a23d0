"""The user's weights for rows and for classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_array

from elliptic_loss.data.targets import Target
from elliptic_loss.errors import InputError, check_number, either, setting


def read_sample_weights(sample_weight: Any, rows: int) -> np.ndarray:
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise InputError(f"sample_weight must have shape ({rows},), but has {weights.shape}.")
    if (weights < 0).any() or not weights.any():
        raise InputError("sample_weight must not be negative, and needs at least one weight above zero.")
    return weights


def read_class_weights(class_weight: Any, target: Target) -> np.ndarray:
    """Return a weight for each class, from "balanced" or from a mapping of labels to weights."""
    name = setting("class_weight")
    if target.labels is None:
        raise InputError(f"{name} needs a target with classes.")
    labels, y = target.labels.tolist(), target.values
    if isinstance(class_weight, str) and class_weight == "balanced":
        return len(y) / (len(labels) * np.bincount(y, minlength=len(labels)).clip(1))
    if not isinstance(class_weight, Mapping):
        raise InputError(f'{name} must be "balanced"{either(" or a dict", "")}, but is {class_weight!r}.')
    unknown = [label for label in class_weight if label not in labels]
    if unknown and not all(label in class_weight for label in labels):
        raise InputError(f"{name} names {unknown[0]!r}, which is not among the classes {labels[:10]}.")
    weights = np.array([check_number("A class's weight", class_weight.get(label, 1)) for label in labels])
    if not weights.any():
        raise InputError(f"{name} needs at least one weight above zero.")
    return weights
