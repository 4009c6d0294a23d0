"""What a model said about some rows, beside the truth."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from elliptic_loss.errors import InputError


class Cells(NamedTuple):
    """The occupied label × group cells. `of_row` is each row's cell; the lists have an item per cell."""

    of_row: np.ndarray
    labels: list[str | None]
    groups: list[str | None]

    def name(self, cell: int) -> str:
        parts = [part for part in (self.labels[cell], self.groups[cell]) if part is not None]
        return " × ".join(parts) if parts else "all rows"


@dataclass(frozen=True, eq=False)
class Outcome:
    """One model's predictions for N rows, beside their true targets.

    Args:
        truth: Indices into `classes`, of shape (N,), or values of shape (N,) or (N, outputs).
        prediction: The model's answers, in the same form.
        proba: Its class probabilities, of shape (N, classes).
        classes: The classes' names, or None in regression.
        groups: Each row's group, of shape (N,). Groups are scored apart.
        units: Each row's unit, such as its patient, of shape (N,). No interval takes the rows of one unit
            as independent.

    Examples:
        >>> Outcome(np.array([1.0, 2.0]), np.array([1.0, 5.0])).losses
        array([0., 9.])
        >>> Outcome(np.array([0, 1]), np.array([1, 1]), classes=("no", "yes")).losses
        array([1., 0.])
    """

    truth: np.ndarray
    prediction: np.ndarray
    proba: np.ndarray | None = None
    classes: tuple[str, ...] | None = None
    groups: np.ndarray | None = None
    units: np.ndarray | None = None

    def __post_init__(self) -> None:
        rows = len(self.truth)
        if rows == 0:
            raise InputError("There are no rows to score.")
        for name in ("prediction", "proba", "groups", "units"):
            if (column := getattr(self, name)) is not None and len(column) != rows:
                raise InputError(f"{name} must have the {rows} rows of truth, but has {len(column)}.")
        for name in ("truth", "prediction"):
            # One form for each task, so that (N,) against (N, 1) never broadcasts to (N, N).
            dtype, shape = (np.float64, (rows, -1)) if self.classes is None else (np.intp, (rows,))
            object.__setattr__(self, name, np.asarray(getattr(self, name), dtype).reshape(shape))
        if self.truth.shape != self.prediction.shape:
            raise InputError(f"prediction has shape {self.prediction.shape}, but truth {self.truth.shape}.")
        if self.proba is not None and np.shape(self.proba) != (rows, len(self.classes or ())):
            raise InputError(f"proba must have a column per class, but has shape {np.shape(self.proba)}.")

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: np.ndarray | slice) -> "Outcome":
        """The outcome of some of the rows."""
        parts = {name: getattr(self, name) for name in ("truth", "prediction", "proba", "groups", "units")}
        return replace(self, **{name: part[rows] for name, part in parts.items() if part is not None})

    def constant(self, known: np.ndarray) -> "Outcome":
        """The same rows, answered with the mean or the commonest class of the `known` targets."""
        if self.classes is None:
            return replace(self, prediction=np.broadcast_to(known.mean(0), self.truth.shape))
        shares = np.bincount(known, minlength=len(self.classes)) / len(known)
        proba = np.broadcast_to(shares, (len(self), len(shares)))
        return replace(self, prediction=np.full(len(self), shares.argmax()), proba=proba)

    @cached_property
    def losses(self) -> np.ndarray:
        """Per row: 1 if wrong and 0 if right, or the squared error averaged over outputs."""
        if self.classes is None:
            return np.square(self.truth - self.prediction).mean(axis=1)
        return (self.truth != self.prediction).astype(np.float64)

    @cached_property
    def cells(self) -> Cells:
        rows = len(self)
        group, names = (np.zeros(rows, np.intp), [None]) if self.groups is None else _encode(self.groups)
        label, classes = (0, (None,)) if self.classes is None else (self.truth, self.classes)
        present, index = np.unique(group * len(classes) + label, return_inverse=True)
        group_of, label_of = np.divmod(present, len(classes))
        return Cells(index, [classes[k] for k in label_of], [names[k] for k in group_of])

    @cached_property
    def unit_index(self) -> np.ndarray | None:
        return None if self.units is None else _encode(self.units)[0]


def _encode(column: np.ndarray) -> tuple[np.ndarray, list]:
    # Hashing: np.unique would sort every row's string, which takes seconds at a million rows.
    values = [str(value) for value in np.asarray(column).tolist()]
    codes = {name: code for code, name in enumerate(sorted(set(values)))}
    return np.fromiter(map(codes.__getitem__, values), np.intp, len(values)), list(codes)
