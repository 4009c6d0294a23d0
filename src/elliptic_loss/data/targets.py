"""The one reader of targets: labels into class indices, and quantities into numbers."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from msgspec import field

from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.names import listed, name_key
from elliptic_loss.cells.numbers import (
    Notation,
    Numbers,
    read_numbers,
    table_mark,
    typed_notation,
    typed_numbers,
)
from elliptic_loss.cells.spellings import (
    Spelling,
    code_twins,
    declared_spelling,
    is_declared,
    key_spelling,
    merged_note,
    other_columns,
)
from elliptic_loss.cells.text import ColumnText, place
from elliptic_loss.cells.truths import WORDS
from elliptic_loss.errors import InputError, check_choice, either, setting
from elliptic_loss.limits import MAX_CLASSES
from elliptic_loss.stored import Record

TASKS = ("auto", "classification", "regression")
_FEW_CLASSES = 10
_NO_HINTS = Hints()
_TRUTHS = {word: value for pair in WORDS for value, word in enumerate(pair)}


def _refuse_gaps(gaps: np.ndarray, name: str, column: pd.Series) -> None:
    if gaps.any():
        raise InputError(
            f"The target {name!r} is missing (NaN) in {gaps.sum():,} of {len(gaps):,} rows, first in "
            f"{place(column.index, row := int(gaps.argmax()))} ({listed([column.iloc[row]])}). "
            "Fill in or remove those rows."
        )


@dataclass(frozen=True)
class Target:
    """A target's `cells` as they were given, and their `values`: class indices, or numbers.

    Numbers have the shape (N,) or (N, outputs). `labels` are the classes as predictions return them.
    `notes` tell the user what was guessed in reading it.
    """

    reading: "TargetReading"
    cells: pd.Series | pd.DataFrame
    values: np.ndarray
    labels: np.ndarray | None = None
    notes: tuple[str, ...] = ()


class TargetReading(Record):
    """How a target column is read. `spellings[i]` holds the levels, by `spelling`, of `classes[i]`."""

    name: str
    missing: tuple[str, ...] = ()
    notation: Notation | None = None
    keeps_na: bool = False
    classes: tuple[str, ...] = ()
    spellings: tuple[tuple[str, ...], ...] = ()
    spelling: Spelling = field(default_factory=Spelling)

    @property
    def task(self) -> str:
        return "classification" if self.classes else "regression"

    def read(self, column: pd.Series, hints: Hints = _NO_HINTS, table: pd.DataFrame | None = None) -> Target:
        """Read a column of this target. The `table` around it may show the decimal mark."""
        missing = self.missing + hints.missing_in(self.name)
        if not self.classes:
            values = read_numbers(column, missing, hints.decimal, self.notation, partial(table_mark, table))
            _refuse_gaps(np.isnan(values), self.name, column)
            return Target(self, column, values)
        text = self.spelling.present(ColumnText.of(column, missing), self.keeps_na)
        _refuse_gaps(text.codes < 0, self.name, column)
        known = {label: index for index, labels in enumerate(self.spellings) for label in labels}
        # With the classes the other way round, a 1 could mean yes or the positive class.
        synonyms = _TRUTHS if tuple(known) in WORDS else {}
        indices = np.array([known.get(k, synonyms.get(k, -1)) for k in self.spelling.levels(text)], np.int64)
        if (indices < 0).any():
            raise text.error(indices < 0, f"is a label never seen in training ({listed(known)}).")
        # A file's labels are text. Those that spell whole numbers come back to Python as numbers.
        whole = all(re.fullmatch(r"0|-?[1-9][0-9]*", name) and len(name) < 19 for name in self.classes)
        labels = np.array(self.classes, np.int64 if whole else object)
        return Target(self, column, indices[text.codes], labels)


def read_target(
    column: pd.Series,
    hints: Hints = _NO_HINTS,
    task: str = "auto",
    positive: Sequence[str] = (),
    table: pd.DataFrame | None = None,
    spelling: Spelling | None = None,
) -> Target:
    """Decide how to read a target, and read it.

    The `table` around it may show the decimal mark and, unless that is given, the `spelling` of the labels.
    """
    if check_choice("task", task, TASKS) == "regression" and positive:
        raise InputError(f"{setting('positive')} makes two classes, so it cannot go with a regression.")
    if len(column) == 0:
        raise InputError("The table has no rows.")
    column = column.rename("target" if column.name is None else str(column.name))
    name, missing = str(column.name), hints.missing_in(column.name)
    named = name_key(name) in map(name_key, hints.categorical)
    if positive or (task == "auto" and named):
        task = "classification"
    elif task == "auto" and name_key(name) in map(name_key, hints.numeric):
        task = "regression"
    elif task == "auto" and is_declared(column):
        task = "classification"

    notes = []
    if task != "classification":
        values, notation, told = typed_numbers(column, missing), None, task == "regression"
        if values is None and (
            (numbers := Numbers.written(ColumnText.of(column, missing))).prevail() or told
        ):
            numbers.refuse_strays(f"Mend it or, if these are labels, {_ask_for('classification')}.")
            values, notation = numbers.read(hints.decimal, None, partial(table_mark, table))
        written = notation or (None if values is None else typed_notation(column, values))
        if written and (written.durations or written.currency):
            notation, told = written, True
        if values is not None and (told or not _look_like_classes(values)):
            _refuse_gaps(np.isnan(values), name, column)
            return Target(TargetReading(name, missing, notation), column, values)
        if values is not None and (distinct := len(np.unique(values))) > 2:
            notes.append(
                f"The target {name!r} has only {distinct} whole numbers, which are taken as classes. "
                f"If they are counts or ratings, {_ask_for('regression')}."
            )
    cells = ColumnText.of(column, missing)
    if spelling is None and (named or is_declared(column)):
        spelling = Spelling(declared_spelling(cells).match, keeps_marks=True)
    elif spelling is None:
        labels = cells.as_categories(keeps_na=True)
        spelling = key_spelling(labels, other_columns(table, name))
        if spelling.match == "loose" and not code_twins(labels).empty:
            notes.append(merged_note(name))
    reading = _class_reading(cells, missing, positive, spelling)
    if task == "auto" and len(reading.classes) > max(2 * _FEW_CLASSES, 0.9 * len(column)):
        raise InputError(
            f"The target {name!r} is text that differs in nearly every row ({listed(reading.classes, 3)}), "
            "so it holds neither classes nor numbers."
        )
    return replace(reading.read(column), notes=tuple(notes))


def refuse_constant(target: Target) -> None:
    if (target.values == target.values[0]).all():
        raise InputError(f"The target {target.reading.name!r} is constant, so there is nothing to learn.")


def _ask_for(task: str) -> str:
    return either(f"use an estimator for {task} or {setting('task', task)}", f"give {setting('task', task)}")


def _look_like_classes(values: np.ndarray) -> bool:
    distinct = np.unique(values[~np.isnan(values)])
    few = len(distinct) <= 2 or len(distinct) <= min(_FEW_CLASSES, len(values) / 3)
    return few and bool((distinct % 1 == 0).all())


def _in_order(keys: Iterable[str]) -> list[str]:
    try:
        return sorted(sorted(keys), key=float)
    except ValueError:
        return sorted(keys)


def _class_reading(
    cells: ColumnText, missing: tuple[str, ...], positive: Sequence[str], rule: Spelling
) -> TargetReading:
    reading = partial(
        TargetReading, cells.name, missing, None, keeps_na := cells.has_code_na(), spelling=rule
    )
    cells = rule.present(cells, keeps_na)
    usage: Counter[str] = Counter()
    for text, count in zip(cells.texts.to_pylist(), cells.counts(), strict=True):
        usage[text] += count
    spelling: dict[str, str] = {}
    for text, _ in usage.most_common():
        spelling.setdefault(rule.level(text), text)
        if len(spelling) > MAX_CLASSES:
            raise InputError(
                f"The target {cells.name!r} has more than {MAX_CLASSES:,} classes, which is the limit. "
                f"If it is a quantity, {_ask_for('regression')}."
            )
    keys = _in_order(list(spelling))
    if len(keys) == 1 and (cells.codes >= 0).all():
        raise InputError(f"The target {cells.name!r} has only one class, {listed(spelling.values())}.")
    if not positive:
        return reading(tuple(spelling[key] for key in keys), tuple((key,) for key in keys))

    own = {word: keys[value] for word, value in _TRUTHS.items()} if tuple(keys) in WORDS else {}
    wanted = {own.get(key := rule.level(str(label).strip()), key): label for label in positive}
    if unknown := [label for key, label in wanted.items() if key not in spelling]:
        raise InputError(
            f"{setting('positive')} {listed(unknown)} is not a label of {cells.name!r}: "
            f"{listed(spelling.values(), 10)}."
        )
    chosen = tuple(key for key in keys if key in wanted)
    rest = tuple(key for key in keys if key not in wanted)
    if not rest:
        raise InputError(
            f"{setting('positive')} names every label of {cells.name!r}, which leaves one class."
        )
    yes = " or ".join(spelling[key] for key in chosen)
    no = spelling[rest[0]] if len(rest) == 1 else f"not {yes}" if len(chosen) == 1 else "other"
    return reading((no, yes), (rest, chosen))
