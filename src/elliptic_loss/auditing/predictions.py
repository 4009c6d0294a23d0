"""What the prediction columns of somebody's model mean: values, labels or probabilities."""

import re
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.names import find_column, listed
from elliptic_loss.cells.numbers import Numbers, read_numbers, table_mark
from elliptic_loss.cells.text import ColumnText, canonical, place
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.data.targets import TargetReading
from elliptic_loss.errors import InputError, setting
from elliptic_loss.limits import MAX_CLASSES

PROBA = "proba_"
_NO_AND_YES = [("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("negative", "positive")]
_BOOLEANS = {"0": False, "false": False, "1": True, "true": True}
_ROUNDING = 0.005  # of each probability, as when it is saved with two decimals


@dataclass
class PredictionColumns:
    """The reading of a model's columns. `classes` are the target's, then any that only the model knows."""

    target: TargetReading
    hints: Hints
    has_positive: bool
    classes: list[str]
    answer: str | None = None  # the column of values or labels
    proba: dict[str, int] = field(default_factory=dict)  # each column's class

    @classmethod
    def infer(
        cls, frame: pd.DataFrame, names: list[str], target: TargetReading, hints: Hints, has_positive: bool
    ) -> Self:
        self = cls(target, hints, has_positive, list(target.classes))
        if not target.classes:
            if len(names) > 1:
                raise InputError(
                    f"{target.name!r} is read as a quantity, which takes one prediction column, not "
                    f"{listed(names)}. If they are class probabilities, "
                    f"give {setting('task', 'classification')}."
                )
            self.answer = names[0]
            return self
        for name in names:
            label = self._class_in_name(name, may_add=len(names) > 1)
            if label is not None:
                self.proba[name] = label
                if len(names) == 1:
                    self._check_whole_class(name, label)
            elif len(names) == 1 and not self._holds_labels(frame[name]):
                self.proba[name] = self._positive_class(frame, name)
            elif self.answer is None and self._holds_labels(frame[name]):
                self.answer = name
            else:
                raise InputError(
                    f"It is not clear which class the column {name!r} is for. Give at most one column of "
                    f"labels, and name the others {PROBA}<label>, for {listed(target.classes)}."
                )
        lacking = [name for k, name in enumerate(self.classes) if k not in self.proba.values()]
        if self.proba and lacking and len(self.classes) > 2:
            raise InputError(f"No probability column is given for {listed(lacking)}. Add {PROBA}<label>.")
        if len(self.proba) > 1 and lacking:
            raise InputError(f"None of {listed(self.proba)} is named for {listed(lacking)}.")
        if self.answer is not None:
            chosen = self._labels(frame[self.answer], may_add=not self.proba)
            if "0" in self.classes[len(target.classes) :] and len(target.classes) - 1 not in chosen:
                raise InputError(
                    f"{self.answer!r} seems to count the classes from 0, but the labels are "
                    f"{listed(target.classes)}. Give the predictions in those labels."
                )
        return self

    @property
    def names(self) -> list[str]:
        return [*([] if self.answer is None else [self.answer]), *self.proba]

    def read(self, frame: pd.DataFrame) -> Prediction:
        if self.answer is not None and not self.classes:
            return Prediction(self._numbers(frame, self.answer)[:, None])
        proba = self._probabilities(frame) if self.proba else None
        if self.answer is None and proba is not None:
            return Prediction(proba.argmax(axis=1), proba)
        return Prediction(self._labels(frame[find_column(frame, self.answer)], may_add=False), proba)

    def _class_of(self, label: str) -> int | None:
        level = self.target.spelling.level
        if (key := level(label)) in (keys := [level(name) for name in self.classes]):
            return keys.index(key)
        truths = [_BOOLEANS.get(name) for name in keys[: len(self.target.classes)]]
        if key in _BOOLEANS and truths in ([False, True], [True, False]):
            return truths.index(_BOOLEANS[key])
        try:
            return int(self.target.read(pd.Series([label])).values[0])
        except InputError:
            return None

    def _unknown_class(self, label: str) -> int:
        if self.has_positive:
            return 0
        self.classes.append(label)
        return len(self.classes) - 1

    def _class_in_name(self, name: str, may_add: bool) -> int | None:
        if name.startswith(PROBA):
            known = self._class_of(label := name.removeprefix(PROBA))
            return self._unknown_class(label) if known is None and may_add else known
        # Only a prefix that says "probability" counts: pred_1 may well be the labels of a first model.
        found = re.fullmatch(r"(?i:(?:p|pr|prob|proba|probability)[\s_.:=]+)?(.+)", name)
        return self._class_of(found[1]) if found else None

    def _check_whole_class(self, name: str, label: int) -> None:
        merged = self.target.spellings[label]
        if len(merged) > 1 and not canonical(name).endswith(canonical(self.classes[label])):
            raise InputError(
                f"{setting('positive')} merges {listed(merged)}, so give a probability for each."
            )

    def _holds_labels(self, column: pd.Series) -> bool:
        cells = self.target.spelling.present(ColumnText.of(column), self.target.keeps_na)
        if len(cells.texts) > MAX_CLASSES:
            return False
        known = np.array([self._class_of(text) is not None for text in cells.texts.to_pylist()], dtype=bool)
        # A hard 0 or 1 among probabilities does not make them labels.
        fractions = Numbers.of(cells).valid & np.array(["." in key for key in cells.canonical()], dtype=bool)
        return bool(2 * cells.counts()[known].sum() > len(column) and not (fractions & ~known).any())

    def _positive_class(self, frame: pd.DataFrame, name: str) -> int:
        is_numeric = Numbers.of(ColumnText.of(frame[name])).prevail()
        values = self._numbers(frame, name) if is_numeric else None
        if len(self.classes) > 2 or values is None or values.min() < 0 or values.max() > 1:
            raise InputError(
                f"The column {name!r} holds neither labels of {self.target.name!r} ({listed(self.classes)}) "
                "nor the probability of one of two classes. Give labels, or a probability column for each "
                f"class; or, if the target is a quantity, {setting('task', 'regression')}."
            )
        if not self.has_positive and tuple(map(canonical, self.classes)) not in _NO_AND_YES:
            raise InputError(
                f"The column {name!r} may be the probability of {self.classes[0]!r} or of "
                f"{self.classes[1]!r}. Say which with {setting('positive')}."
            )
        return 1

    def _labels(self, column: pd.Series, may_add: bool) -> np.ndarray:
        cells = self.target.spelling.present(ColumnText.of(column), self.target.keeps_na)
        _refuse(cells.codes < 0, column, "the prediction is missing")
        indices = []
        for position, text in enumerate(cells.texts.to_pylist()):
            known = self._class_of(text)
            if known is None and not (may_add or self.has_positive):
                _refuse(cells.codes == position, column, f"{text[:60]!r} is none of {listed(self.classes)}")
            indices.append(self._unknown_class(text) if known is None else known)
        return np.array(indices)[cells.codes]

    def _numbers(self, frame: pd.DataFrame, name: str) -> np.ndarray:
        column = frame[find_column(frame, name)]
        values = read_numbers(column, (), self.hints.decimal, None, lambda: table_mark(frame))
        _refuse(np.isnan(values), column, "the prediction is missing")
        return values

    def _probabilities(self, frame: pd.DataFrame) -> np.ndarray:
        proba = np.zeros((len(frame), len(self.classes)))
        for name, label in self.proba.items():
            values, column = self._numbers(frame, name), frame[find_column(frame, name)]
            _refuse((values < 0) | (values > 1), column, "a probability must be from 0 to 1")
            proba[:, label] += values
        if len(given := set(self.proba.values())) == 1:
            proba[:, 1 - given.pop()] = (1 - proba.sum(axis=1)).clip(0)
        total = proba.sum(axis=1)
        if (off := abs(total - 1) > min(_ROUNDING * len(self.proba), 0.2) + 1e-9).any():
            row = int(off.argmax())
            raise InputError(
                f"The probabilities {listed(self.proba)} add up to {total[row]:.3g}, not 1, in "
                f"{place(frame.index, row)}. Give every class's column."
            )
        return proba / total[:, None]


def _refuse(faulty: np.ndarray, column: pd.Series, problem: str) -> None:
    if faulty.any():
        where = place(column.index, int(faulty.argmax()))
        raise InputError(f"Column {str(column.name)!r}, {where}: {problem}.")
