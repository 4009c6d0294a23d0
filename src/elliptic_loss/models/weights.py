"""The user's weights for rows and for classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_array

from elliptic_loss.errors import InputError, check_number


def checked_sample_weights(sample_weight: Any, rows: int) -> np.ndarray:
    weight = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weight.shape != (rows,):
        raise InputError(f"sample_weight must have shape ({rows},), but has {weight.shape}.")
    if (weight < 0).any() or not weight.any():
        raise InputError("sample_weight must not be negative, and needs at least one weight above zero.")
    return weight


def checked_class_weights(class_weight: Any, classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return len(y) / (len(classes) * np.bincount(y, minlength=len(classes)).clip(1))
    if not isinstance(class_weight, Mapping):
        raise InputError(f'class_weight must be None, "balanced" or a dict, but is {class_weight!r}.')
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    if unknown and not all(label in class_weight for label in labels):
        raise InputError(f"class_weight names {unknown[0]!r}, which is not among the classes {labels[:10]}.")
    weights = np.array([check_number("A class_weight", class_weight.get(label, 1)) for label in labels])
    if not weights.any():
        raise InputError("class_weight needs at least one weight above zero.")
    return weights
