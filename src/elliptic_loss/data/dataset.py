"""A table of inputs, with all else that is known about its rows."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.text import spell
from elliptic_loss.data.keys import read_keys
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.data.targets import Target, TargetReading
from elliptic_loss.errors import InputError
from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.privacy import FEWEST_ROWS


@dataclass(frozen=True, eq=False)
class Dataset:
    """Raw inputs and a target for each row. A set of images is a frame with a column of `Picture` cells.

    Attributes:
        frame: The inputs as they were given, with no column read yet.
        target: What is to be predicted.
        group_cells: The columns, as given, whose values are the subpopulations that are scored apart.
        unit_cells: The columns, as given, whose values are the units that stay within one fold.
        weights: How much each row counts beside the others.
        validation: Marks the rows on which settings are chosen, in place of folds.
        checked: (N, outputs), the true class index or values where a person checked them, and else NaN.
    """

    frame: pd.DataFrame
    target: Target
    group_cells: pd.DataFrame | None = None
    unit_cells: pd.DataFrame | None = None
    weights: np.ndarray | None = None
    validation: np.ndarray | None = None
    checked: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name, part in ("y", self.y), ("groups", self.group_cells), ("split_by", self.unit_cells):
            if part is not None and len(part) != len(self):
                raise InputError(f"X has {len(self):,} rows, but {name} has {len(part):,}.")

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def y(self) -> np.ndarray:
        return self.target.values

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes, of which a regression has none."""
        return self.target.reading.classes

    @cached_property
    def groups(self) -> np.ndarray | None:
        return None if self.group_cells is None else read_keys(self.group_cells)

    @cached_property
    def group_names(self) -> np.ndarray | None:
        """The groups as a report shows them. One with very few rows goes by the number of its first row."""
        if self.groups is None:
            return None
        _, first, group, sizes = np.unique(pd.factorize(self.groups)[0], True, True, True)
        numbered = np.array([f"(the group of row {row + 1})" for row in first], dtype=object)
        return np.where(sizes[group] < FEWEST_ROWS, numbered[group], self.groups)

    @cached_property
    def units(self) -> np.ndarray | None:
        return None if self.unit_cells is None else read_keys(self.unit_cells)

    @cached_property
    def digest(self) -> str:
        """A SHA-256 of the cells as they were given, which no change in how they are read can move."""
        digest = hashlib.sha256()
        parts = (
            self.frame,
            self.target.cells,
            self.group_cells,
            self.unit_cells,
            self.weights,
            self.validation,
        )
        for table in map(pd.DataFrame, parts if self.checked is None else (*parts, self.checked)):
            digest.update(str(table.shape).encode())
            for name, cells in sorted(table.items(), key=lambda item: str(item[0])):
                digest.update(str(name).encode() + hashed_cells(cells).tobytes())
        return digest.hexdigest()

    def take(self, rows: np.ndarray) -> Self:
        """Return the rows at these positions."""
        target = replace(self.target, cells=self.target.cells.iloc[rows], values=self.y[rows])
        parts = self.group_cells, self.unit_cells, self.weights, self.validation, self.checked
        taken = [None if part is None else part.take(rows, axis=0) for part in parts]
        return type(self)(self.frame.iloc[rows], target, *taken)

    @property
    def checked_rows(self) -> np.ndarray:
        return (
            np.zeros(0, np.int64) if self.checked is None else np.flatnonzero(~np.isnan(self.checked[:, 0]))
        )

    def relabelled(self, values: np.ndarray | None = None) -> Self:
        """Return the dataset with this target, in which the checked labels replace any others."""
        values = (self.y if values is None else values).reshape(len(self), -1)
        if self.checked is not None:
            values = np.where(np.isnan(self.checked), values, self.checked)
        values = values.reshape(self.y.shape).astype(self.y.dtype)
        return replace(self, target=replace(self.target, values=values))

    def with_reading(self, reading: TargetReading, hints: Hints) -> Self:
        """Return the dataset with its target read in this way."""
        if reading == self.target.reading:
            return self
        return replace(self, target=reading.read(self.target.cells.squeeze(), hints, self.frame))

    def outcome(self, prediction: Prediction, classes: tuple[str, ...] = ()) -> Outcome:
        """Set a prediction for these rows beside their truth. A model may have further `classes`."""
        named = classes or self.classes or None
        return Outcome(self.y, prediction.values, prediction.proba, named, self.group_names, self.units)


def hashed_cells(cells: pd.Series) -> np.ndarray:
    """Return 64 bits for each raw cell."""
    cells = cells.map(_spelt_whole) if cells.dtype == object else cells
    return pd.util.hash_pandas_object(cells, index=False).to_numpy()


def _spelt_whole(cell: object) -> str:
    """NumPy prints an array slowly, and leaves out the middle of a long one."""
    if isinstance(cell, np.ndarray) and cell.dtype != object:
        return hashlib.sha256(cell.tobytes()).hexdigest()
    return spell(cell)
