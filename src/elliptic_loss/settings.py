"""Every setting of a fit, with its default. The estimators' docstrings say what each one means.

Settings are kept as they were given, as scikit-learn requires, and are checked where they are used.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import product
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.names import as_names, name_key, split_names
from elliptic_loss.errors import InputError, check_choice, check_count, check_number, setting

Names = str | Sequence[str] | None
_ROLES = ("groups", "split_by", "categorical", "numeric", "text", "drop")


@dataclass(eq=False, repr=False, kw_only=True)
class TrainingSettings:
    """The settings that every model has."""

    method: Any = "elliptic"
    sigma: float | str = "auto"
    drift: float | str = "auto"
    weighting: str = "kl"
    pairing: str = "auto"
    objective: str = "average"
    train_on_groups: bool = True
    infer_groups: bool = True
    epochs: int | str = "auto"
    folds: int | str = "auto"
    device: str = "auto"
    random_state: Any = None


@dataclass(eq=False, repr=False, kw_only=True)
class ColumnSettings:
    """The settings that give a table's columns their roles and readings."""

    groups: Names = None
    split_by: Names = None
    time: str | None = "auto"
    categorical: Names = None
    numeric: Names = None
    text: Names = None
    text_model: str | None = "auto"
    drop: Names = None
    missing: Mapping[str, Any] | None = None
    decimal: str | None = None
    date_order: str | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class BackboneSettings:
    """The settings of the network that sees images, in a set of them or in a table's column."""

    backbone: str = "auto"
    size: int | str = "auto"


@dataclass(eq=False, repr=False, kw_only=True)
class ImageSettings(BackboneSettings):
    """The settings of a network that may be trained on a set of images."""

    freeze: bool | str = "auto"
    pretrained: bool = True
    flip: bool = False
    batch_size: int | str = "auto"
    accumulate: int = 1


@dataclass(eq=False, repr=False, kw_only=True)
class DecisionSettings:
    """The settings that turn class probabilities into a decision."""

    class_weight: str | Mapping[Any, float] | None = None
    threshold: float | None = None


@dataclass(eq=False, kw_only=True)
class Settings(TrainingSettings, ColumnSettings, ImageSettings, DecisionSettings):
    """All settings together, as the estimators and the command hand them to `fit_model`.

    For the benchmarks' published protocols, `method` may be a `Method`, and `recipe` replaces fields of the
    training recipe.
    """

    task: str = "auto"
    positive: Names = None
    recipe: Mapping[str, Any] | None = None

    @property
    def hints(self) -> Hints:
        """How to read the columns. Units are not features, and nor are groups that are given no kind."""
        marks = (self.missing or {}).items()
        missing = tuple((str(column), mark) for column, given in marks for mark in as_names(given))
        categorical, numeric, text = map(as_names, (self.categorical, self.numeric, self.text))
        declared = set(map(name_key, categorical + numeric + text))
        groups = tuple(name for name in as_names(self.groups) if name_key(name) not in declared)
        unused = as_names(self.drop) + groups + as_names(self.split_by)
        notation = missing, self.decimal, self.date_order
        return Hints(categorical, numeric, unused, *notation, self.time_column, text)

    @property
    def time_rule(self) -> str:
        """What the setting `time` asks for: "auto", "rows", "none" or "column"."""
        if not isinstance(self.time, str | None):
            raise InputError(
                f"{setting('time')} takes the name of one column, or else rows, none or auto. To give times "
                "that the table lacks, add them to it as a column."
            )
        return word if (word := name_key(self.time)) in ("auto", "rows", "none") else "column"

    @property
    def time_column(self) -> str | None:
        return str(self.time) if self.time_rule == "column" else None

    @property
    def aims_at_worst(self) -> bool:
        return check_choice("objective", self.objective, ("average", "worst")) == "worst"

    def count(self, name: str, least: int = 1) -> int | None:
        """Return a setting that is a whole number, or None if it is "auto"."""
        return None if getattr(self, name) == "auto" else check_count(name, getattr(self, name), least)

    def checked_threshold(self, classes: int) -> float | None:
        if self.threshold is not None and classes != 2:
            raise InputError(f"{setting('threshold')} needs a target with exactly two classes.")
        return None if self.threshold is None else check_number("threshold", self.threshold, most=1)

    def changed(self, family: type) -> list[str]:
        """Return the names of the settings in one of the families above that are not at their defaults."""
        return [field.name for field in fields(family) if getattr(self, field.name) != field.default]

    def with_lists_split(self, frame: pd.DataFrame) -> Self:
        """Read the columns' names as the command's flags give them, where a,b may mean two."""
        roles: dict[str, Any] = {role: split_names(frame, getattr(self, role)) or None for role in _ROLES}
        missing: dict[str, list[str]] = {}
        for names, marks in (self.missing or {}).items():
            for name in split_names(frame, names):
                missing.setdefault(name, []).extend(as_names(marks))
        return replace(self, **roles, missing=missing or None)

    def without_columns(self, names: Iterable[object]) -> Self:
        """Forget what was said of these columns, which the model will never see."""
        gone = set(map(name_key, names))
        kept: dict[str, Any] = {
            role: [name for name in as_names(getattr(self, role)) if name_key(name) not in gone] or None
            for role in _ROLES
        }
        missing = {name: marks for name, marks in (self.missing or {}).items() if name_key(name) not in gone}
        return replace(self, **kept, missing=missing or None)

    def differences(self, stored: Mapping[str, Any]) -> list[str]:
        """Name the settings whose meaning differs from `stored`, where absent ones have their defaults."""
        both = self.to_json(), Settings().to_json() | dict(stored)
        for content, role in product(both, (*_ROLES, "positive")):
            content[role] = sorted(map(name_key, as_names(content[role])))
        for content in both:
            content["time"] = name_key(content["time"])
        return [name for name, value in both[0].items() if value != both[1][name]]

    def to_json(self) -> dict[str, Any]:
        return {name: _to_json(value) for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        mappings = {name: dict(value["pairs"]) for name, value in content.items() if isinstance(value, dict)}
        return cls(**{**content, **mappings})


def _to_json(value: Any) -> Any:
    if isinstance(value, Mapping):  # JSON would turn the labels that are its keys into text.
        return {"pairs": [_to_json(pair) for pair in value.items()]}
    if isinstance(value, PathLike):
        return str(value)
    if isinstance(value, np.generic):
        return _to_json(value.item())
    if value is None or isinstance(value, str | int | float):
        return value if not isinstance(value, float) or math.isfinite(value) else str(value)
    if isinstance(value, Iterable):
        return [_to_json(item) for item in value]
    return None if isinstance(value, np.random.RandomState) else repr(value)
