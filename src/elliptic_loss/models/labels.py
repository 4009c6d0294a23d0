"""What is known about the training rows besides their inputs."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from pandas.api.types import is_extension_array_dtype
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from elliptic_loss.data.outliers import winsorised
from elliptic_loss.data.splits import check_groups, codes_of, deal, joined
from elliptic_loss.errors import InputError, TrainingWarning
from elliptic_loss.limits import MAX_CLASSES
from elliptic_loss.methods.base import Problem
from elliptic_loss.models.weights import checked_class_weights, checked_sample_weights
from elliptic_loss.training.readout import ClassReader, Reader, ValueReader

_MOST_COUNTED = 1_000_000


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
        # scikit-learn would turn nullable integers and booleans into floats.
        nullable = is_extension_array_dtype(getattr(y, "dtype", None))
        y = column_or_1d(y.to_numpy(object) if nullable else y, warn=True)
        if pd.isna(y).any():
            raise InputError(
                f"y is missing (NaN) in {pd.isna(y).sum():,} rows. Fill in or remove those rows."
            )
        if y.dtype == object:
            y = pd.Series(y).infer_objects().to_numpy()
        if y.dtype == object and not all(isinstance(label, str) for label in y):
            raise InputError(
                "Unknown label type: y must hold only text, only whole numbers or only booleans."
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
            weight=None if sample_weight is None else checked_sample_weights(sample_weight, rows),
            validation=validation,
        )

    def weighted(self, class_weight: Any) -> Self:
        if class_weight is None:
            return self
        if self.classes is None:
            raise InputError("class_weight needs a target with classes.")
        return replace(self, class_weight=checked_class_weights(class_weight, self.classes, self.y))

    @property
    def values(self) -> np.ndarray:
        return self.y.reshape(len(self.y), -1)

    @property
    def relative_weight(self) -> np.ndarray:
        return (
            np.ones(len(self.y)) if self.weight is None else self.weight / self.weight[self.weight > 0].mean()
        )

    def problem(self, worst: bool, images: bool = False) -> tuple[Problem, Reader]:
        """Return the problem to train on, and the way back from its outputs."""
        groups = None if self.groups is None else torch.tensor(self.groups)
        if self.classes is not None:
            problem = Problem(torch.tensor(self.y), len(self.classes), groups, worst, images)
            return problem, ClassReader(
                self.y,
                self.relative_weight,
                np.ones(len(self.classes)) if self.class_weight is None else self.class_weight,
                problem.cells.numpy() if worst else None,
            )
        if worst and groups is None:
            raise InputError('In regression, the objective "worst" needs groups (--group).')
        values = winsorised(self.values)
        centre = np.average(values, 0, self.weight)
        spread = np.sqrt(np.average((values - centre) ** 2, 0, self.weight))
        if not np.isfinite(spread).all():
            raise InputError("y is too large for its squared error to be computed. Rescale it.")
        y = torch.tensor((values - centre) / np.where(spread > 0, spread, 1), dtype=torch.float32)
        return Problem(y, 0, groups, worst, images), ValueReader(
            y.numpy(), self.relative_weight, centre, spread
        )

    def warn_of_wild_values(self) -> None:
        if self.classes is None and len(
            wild := np.flatnonzero((winsorised(self.values) != self.values).any(1))
        ):
            warnings.warn(
                f"{len(wild):,} of the targets lie far beyond all others, first in row {wild[0] + 1:,}. "
                "Training and expected_loss pull them in, but scores do not. If they are wrong, remove them.",
                TrainingWarning,
                stacklevel=2,
            )

    def draw_weights(self) -> torch.Tensor | None:
        if self.class_weight is None and self.weight is None:
            return None
        by_class = 1 if self.class_weight is None else self.class_weight[self.y]
        return torch.tensor(self.relative_weight * by_class, dtype=torch.float32)

    def counted_rows(self) -> np.ndarray | None:
        """Return each row's number as often as its weight says, if the weights could be counts."""
        if (
            self.weight is None
            or (self.weight % 1).any()
            or not len(self.y) < self.weight.sum() <= _MOST_COUNTED
        ):
            return None
        return np.repeat(np.arange(len(self.y)), self.weight.astype(np.int64))

    def unweighted(self, rows: np.ndarray) -> Self:
        groups, units = (None if codes is None else codes[rows] for codes in (self.groups, self.units))
        return replace(self, y=self.y[rows], groups=groups, units=units, weight=None)

    def folds(self, copies: np.ndarray, count: int, seed: int) -> np.ndarray:
        """Return each row's fold. Given validation rows are fold 0, and the rest are never held out."""
        if self.validation is not None:
            return self.validation.astype(np.int64) - 1
        units = copies if self.units is None else joined(self.units, copies, count)
        strata = (
            self.y if self.classes is not None else pd.qcut(self.values[:, 0].argsort().argsort(), 10, False)
        )
        return deal(units, strata + (0 if self.groups is None else self.groups * MAX_CLASSES), count, seed)

    def losses(self, rows: np.ndarray, values: np.ndarray, chosen: np.ndarray | None) -> np.ndarray:
        if chosen is None:
            return ((values - winsorised(self.values)[rows]) ** 2).mean(1)
        return (chosen != self.y[rows]).astype(np.float64)
