"""What is known about the training rows besides their inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from elliptic_loss.data.splits import check_groups, codes_of, deal, joined
from elliptic_loss.errors import InputError, check_number
from elliptic_loss.limits import MAX_CLASSES
from elliptic_loss.methods.base import Problem
from elliptic_loss.training.readout import ClassReader, Reader, Readout


@dataclass(frozen=True)
class Labels:
    """`y` holds indices into `classes`, or with no classes, values of shape (N,) or (N, outputs)."""

    y: np.ndarray
    classes: np.ndarray | None = None
    groups: np.ndarray | None = None
    units: np.ndarray | None = None
    weight: np.ndarray | None = None
    class_weight: np.ndarray | None = None
    validation: np.ndarray | None = None

    @classmethod
    def of_classes(cls, y: Any) -> Self:
        y = column_or_1d(y, warn=True)
        if pd.isna(y).any():
            raise InputError(
                f"y is missing (NaN) in {pd.isna(y).sum():,} rows. Fill in or remove those rows."
            )
        if y.dtype == object:
            y = pd.Series(y).infer_objects().to_numpy()
        if y.dtype == object and not all(isinstance(label, str) for label in y):
            raise InputError(
                "Unknown label type: y must hold text, whole numbers or booleans, and one kind only."
            )
        check_classification_targets(y)
        classes, indices = np.unique(y, return_inverse=True)
        if not 2 <= len(classes) <= MAX_CLASSES:
            found = "only one class" if len(classes) == 1 else f"{len(classes):,} classes"
            raise InputError(f"y has {found}, and a classifier needs from 2 to {MAX_CLASSES:,}.")
        return cls(indices, classes)

    @classmethod
    def of_values(cls, y: Any) -> Self:
        return cls(check_array(y, ensure_2d=False, dtype=np.float64, input_name="y"))

    def described(self, rows: int, sample_weight: Any, groups: Any, split_by: Any, validation: Any) -> Self:
        """Check and add what else is known of each row."""
        if len(self.y) != rows:
            raise InputError(f"X has {rows:,} rows, but y has {len(self.y):,}.")
        if rows < 2:
            raise InputError(f"Found {rows} sample; holding rows out needs at least 2.")
        if groups is not None:
            groups = codes_of("groups", groups, rows)
            check_groups(groups)
        if validation is not None:
            validation = np.asarray(validation)
            if (
                validation.dtype != bool
                or validation.shape != (rows,)
                or validation.all()
                or not validation.any()
            ):
                raise InputError("validation must be one boolean per row, true for some rows but not all.")
        return replace(
            self,
            groups=groups,
            units=None if split_by is None else codes_of("split_by", split_by, rows),
            weight=None if sample_weight is None else _sample_weights(sample_weight, rows),
            validation=validation,
        )

    def weighted(self, class_weight: Any) -> Self:
        if class_weight is None:
            return self
        if self.classes is None:
            raise InputError("class_weight needs a target with classes.")
        return replace(self, class_weight=_class_weights(class_weight, self.classes, self.y))

    @property
    def values(self) -> np.ndarray:
        return self.y.reshape(len(self.y), -1)

    def problem(self, worst: bool, images: bool = False) -> tuple[Problem, Reader]:
        """Return the problem to train on, and the way back from its outputs."""
        groups = None if self.groups is None else torch.tensor(self.groups)
        if self.classes is not None:
            problem = Problem(torch.tensor(self.y), len(self.classes), groups, worst, images)
            return problem, ClassReader(
                self.y,
                np.ones(len(self.y)) if self.weight is None else self.weight,
                np.ones(len(self.classes)) if self.class_weight is None else self.class_weight,
                problem.cells.numpy() if worst else None,
            )
        if worst and groups is None:
            raise InputError('In regression, the objective "worst" needs groups (--group).')
        centre = np.average(self.values, 0, self.weight)
        spread = np.sqrt(np.average((self.values - centre) ** 2, 0, self.weight))
        if not np.isfinite(spread).all():
            raise InputError("y is too large for its squared error to be computed. Rescale it.")
        y = torch.tensor((self.values - centre) / np.where(spread > 0, spread, 1), dtype=torch.float32)
        readout = Readout(centre=tuple(centre.tolist()), spread=tuple(spread.tolist()))
        return Problem(y, 0, groups, worst, images), lambda outputs, rows: readout

    def draw_weights(self) -> torch.Tensor | None:
        if self.class_weight is None:
            return None if self.weight is None else torch.tensor(self.weight, dtype=torch.float32)
        weight = self.class_weight[self.y] * (1 if self.weight is None else self.weight)
        return torch.tensor(weight, dtype=torch.float32)

    def folds(self, copies: np.ndarray, count: int, seed: int) -> np.ndarray:
        """Return each row's fold. Given validation rows are fold 0, and the rest are never held out."""
        if self.validation is not None:
            return self.validation.astype(np.int64) - 1
        units = copies if self.units is None else joined(self.units, copies)
        # Copies that span units would chain them all together, and then the units alone must do.
        if self.units is not None and units.max() < min(self.units.max(), count - 1):
            units = self.units
        strata = (
            self.y if self.classes is not None else pd.qcut(self.values[:, 0].argsort().argsort(), 10, False)
        )
        return deal(units, strata + (0 if self.groups is None else self.groups * MAX_CLASSES), count, seed)

    def losses(self, rows: np.ndarray, values: np.ndarray, chosen: np.ndarray | None) -> np.ndarray:
        if chosen is None:
            return ((values - self.values[rows]) ** 2).mean(1)
        return (chosen != self.y[rows]).astype(np.float64)


def _sample_weights(sample_weight: Any, rows: int) -> np.ndarray:
    weight = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weight.shape != (rows,):
        raise InputError(f"sample_weight must have shape ({rows},), but has {weight.shape}.")
    if (weight < 0).any() or not weight.any():
        raise InputError("sample_weight must not be negative, and needs at least one weight above zero.")
    return weight / weight[weight > 0].mean()


def _class_weights(class_weight: Any, classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    if class_weight == "balanced":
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
