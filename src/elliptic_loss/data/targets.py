"""Reading the target column, and the columns that put rows into groups."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.names import find_column, listed, name_key
from elliptic_loss.cells.numbers import Numbers, table_mark, typed_numbers
from elliptic_loss.cells.text import ColumnText, canonical, place
from elliptic_loss.errors import InputError
from elliptic_loss.features.columns import Column
from elliptic_loss.limits import MAX_CLASSES
from elliptic_loss.stored import damaged, plain, restore

Task = Literal["classification", "regression"]
MISSING_KEY = "(missing)"
_FEW_CLASSES = 10
_NO_HINTS = Hints()


def _refuse_gaps(gaps: np.ndarray, name: str, index: pd.Index) -> None:
    if gaps.any():
        raise InputError(
            f"The target {name!r} is missing (NaN) in {gaps.sum():,} of {len(gaps):,} rows, first in "
            f"{place(index, int(gaps.argmax()))}. Fill in or remove those rows."
        )


@dataclass(frozen=True)
class TargetReading:
    """How the target was read. `labels[i]` holds the labels that make up `classes[i]`."""

    column: Column
    classes: tuple[str, ...] = ()
    labels: tuple[tuple[str, ...], ...] = ()

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def task(self) -> Task:
        return "classification" if self.classes else "regression"

    def read(
        self, series: pd.Series, hints: Hints = _NO_HINTS, table: pd.DataFrame | None = None
    ) -> np.ndarray:
        """The values, or class indices, of a target column. `table` may show the decimal mark."""
        if not self.classes:
            values = self.column.read(series, hints.missing_in(self.name), hints, partial(table_mark, table))
            _refuse_gaps(np.isnan(values), self.name, series.index)
            return values
        missing = self.column.missing + hints.missing_in(self.name)
        cells = ColumnText.of(series, missing).as_categories(self.column.keeps_na)
        _refuse_gaps(cells.codes < 0, self.name, series.index)
        known = {label: index for index, labels in enumerate(self.labels) for label in labels}
        indices = np.array([known.get(key, -1) for key in cells.canonical()], np.int64)
        if (indices < 0).any():
            raise cells.error(indices < 0, f"is a label never seen in training ({listed(known)}).")
        return indices[cells.codes]

    def to_json(self) -> dict[str, Any]:
        return plain(self)

    @classmethod
    def from_json(cls, content: Any) -> Self:
        reading = restore(cls, content)
        count = len(reading.classes)
        kind = "category" if count else "number"
        whole = count == len(reading.labels) == len(set(reading.classes))
        if not whole or count == 1 or count > MAX_CLASSES or reading.column.kind != kind:
            raise damaged("reading of the target")
        return reading


@dataclass(frozen=True)
class Target:
    """The training targets: float64 values, or int64 indices into `reading.classes`."""

    values: np.ndarray
    reading: TargetReading

    @property
    def task(self) -> Task:
        return self.reading.task


def read_target(
    column: pd.Series,
    hints: Hints = _NO_HINTS,
    task: Task | None = None,
    positive: Sequence[str] = (),
    table: pd.DataFrame | None = None,
) -> Target:
    """Read a target, inferring the task if none is given. `table` may show the decimal mark."""
    if task not in (None, "classification", "regression"):
        raise InputError(f"--task must be classification or regression, not {task!r}.")
    if positive and task == "regression":
        raise InputError("--positive makes two classes, so it cannot go with --task regression.")
    if len(column) == 0:
        raise InputError("The table has no rows.")
    column = column.rename("target" if column.name is None else str(column.name))
    name, missing = str(column.name), hints.missing_in(column.name)
    if positive or (not task and name_key(name) in map(name_key, hints.categorical)):
        task = "classification"
    elif not task and name_key(name) in map(name_key, hints.numeric):
        task = "regression"
    elif not task and isinstance(column.dtype, pd.CategoricalDtype):
        task = "classification"

    if task != "classification":
        values, notation = typed_numbers(column, missing), None
        if values is None and ((numbers := Numbers.of(ColumnText.of(column, missing))).prevail() or task):
            numbers.refuse_strays("Mend it, or give --task classification if these are labels.")
            values, notation = numbers.read(hints.decimal, None, partial(table_mark, table))
        if values is not None and (task or not _look_like_classes(values)):
            _refuse_gaps(np.isnan(values), name, column.index)
            if (values == values[0]).all():
                raise InputError(f"The target {name!r} is constant, so there is nothing to learn.")
            return Target(values, TargetReading(Column(name, "number", missing, notation)))
    reading = _class_reading(ColumnText.of(column, missing), missing, positive)
    if not task and len(reading.classes) > max(2 * _FEW_CLASSES, 0.9 * len(column)):
        raise InputError(
            f"The target {name!r} is text that differs in nearly every row ({listed(reading.classes, 3)}), "
            "so it holds neither classes nor numbers."
        )
    return Target(reading.read(column), reading)


def _look_like_classes(values: np.ndarray) -> bool:
    distinct = np.unique(values[~np.isnan(values)])
    few = len(distinct) <= 2 or len(distinct) <= min(_FEW_CLASSES, len(values) / 3)
    return few and bool((distinct % 1 == 0).all())


def _in_order(keys: Iterable[str]) -> list[str]:
    try:
        return sorted(keys, key=float)
    except ValueError:
        return sorted(keys)


def _class_reading(cells: ColumnText, missing: tuple[str, ...], positive: Sequence[str]) -> TargetReading:
    column = Column(cells.name, "category", missing, keeps_na=cells.has_code_na())
    cells = cells.as_categories(column.keeps_na)
    _refuse_gaps(cells.codes < 0, cells.name, cells.index)
    usage: Counter[str] = Counter()
    for text, count in zip(cells.texts.to_pylist(), cells.counts(), strict=True):
        usage[text] += count
    spelling: dict[str, str] = {}
    for text, _ in usage.most_common():
        spelling.setdefault(canonical(text), text)
        if len(spelling) > MAX_CLASSES:
            raise InputError(
                f"The target {cells.name!r} has more than {MAX_CLASSES:,} classes, which is the limit. "
                "If it is a quantity, give --task regression."
            )
    keys = _in_order(list(spelling))
    if len(keys) == 1:
        raise InputError(f"The target {cells.name!r} has only one class, {listed(spelling.values())}.")
    if not positive:
        return TargetReading(column, tuple(spelling[key] for key in keys), tuple((key,) for key in keys))

    wanted = {canonical(str(label)): label for label in positive}
    if unknown := [label for key, label in wanted.items() if key not in spelling]:
        raise InputError(
            f"--positive {listed(unknown)} is not a label of {cells.name!r}: {listed(spelling.values(), 10)}."
        )
    chosen = tuple(key for key in keys if key in wanted)
    rest = tuple(key for key in keys if key not in wanted)
    if not rest:
        raise InputError(f"--positive names every label of {cells.name!r}, which leaves only one class.")
    yes = " or ".join(spelling[key] for key in chosen)
    no = spelling[rest[0]] if len(rest) == 1 else f"not {yes}" if len(chosen) == 1 else "other"
    return TargetReading(column, (no, yes), (rest, chosen))


def read_keys(frame: pd.DataFrame, names: Sequence[object]) -> np.ndarray:
    """One key per row from the named columns, in a spelling that is the same for every file."""
    parts = []
    for name in names:
        # NA stays a key of its own: it may be a region, and no other row may decide that.
        cells = ColumnText.of(frame[find_column(frame, name)]).as_categories(keeps_na=True)
        keys = [key.replace(" / ", "/") if len(names) > 1 else key for key in cells.canonical()]
        parts.append(cells.spread(np.array(keys, dtype=object), MISSING_KEY))
    return np.array([" / ".join(row) for row in zip(*parts, strict=True)], dtype=object)
