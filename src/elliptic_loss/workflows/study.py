"""A data set made ready for training and scoring: the common ground of `fit` and `compare`."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from elliptic_loss.cells.hints import Hints
from elliptic_loss.data.targets import MISSING_KEY, TargetReading, Task, read_keys
from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.layout import Layout
from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.models.base import Model
from elliptic_loss.models.labels import Labels
from elliptic_loss.models.predictor import Explained
from elliptic_loss.report.contents import Candidate
from elliptic_loss.training.job import Watch
from elliptic_loss.training.readout import Answers

FEWEST_ROWS = 20


@dataclass(frozen=True, kw_only=True)
class Request:
    """Which data to use, and how to read it. `vision` holds the settings that only images have."""

    data: Path
    target: str | None = None
    test: Path | None = None
    groups: tuple[str, ...] = ()
    split_by: tuple[str, ...] = ()
    layout: Layout = field(default_factory=Layout)
    hints: Hints = field(default_factory=Hints)
    task: Task | None = None
    positive: tuple[str, ...] = ()
    image_column: str | None = None
    vision: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Rows:
    """Some rows' targets (class indices or values), and the names of their groups and units."""

    y: np.ndarray
    groups: np.ndarray | None
    units: np.ndarray | None

    @classmethod
    def of(
        cls, y: np.ndarray, table: pd.DataFrame, groups: tuple[str, ...], split_by: tuple[str, ...]
    ) -> "Rows":
        return cls(y, *(read_keys(table, names) if names else None for names in (groups, split_by)))

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(
            self.y[rows], *(None if keys is None else keys[rows] for keys in (self.groups, self.units))
        )


@dataclass(kw_only=True)
class Study:
    """With no `test` rows, the training rows are scored, each by a model that never saw it."""

    target: TargetReading
    train: Rows
    test: Rows | None
    digest: str
    validation: np.ndarray | None = None
    row_numbers: np.ndarray | None = None
    columns: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if len(self.train.y) < FEWEST_ROWS:
            aside = "" if self.test is None else f", besides {len(self.test.y):,} for the scores"
            raise InputError(
                f"Training needs at least {FEWEST_ROWS} rows, but has {len(self.train.y)}{aside}."
            )
        self.labels = Labels(self.train.y, _typed_labels(self.target.classes)).described(
            len(self.train.y), None, self.train.groups, self.train.units, self.validation
        )
        if self.train.units is not None and (blank := (self.train.units == MISSING_KEY).sum()):
            self.notes.append(
                f"{blank:,} rows have no --split-by value. They might be one unit, so they count as one."
            )
        units = None if self.test is None else self.test.units
        if units is not None and (shared := pd.Series(units).isin(self.train.units).sum()):
            self.notes.append(f"{shared:,} test rows belong to units of --split-by that training has too.")

    def model(self, options: Mapping[str, Any]) -> Model:
        """Return an unfitted model with these options."""
        raise NotImplementedError

    def fit(self, model: Model, watch: Watch) -> None:
        raise NotImplementedError

    def inputs(self, test: bool) -> Any:
        """Return the training or the test rows, in a form that the model takes."""
        raise NotImplementedError

    def plain_features(self) -> tuple[np.ndarray, np.ndarray | None, np.ndarray] | None:
        """Return the training rows' features, the test rows', and the copies among the former."""
        raise NotImplementedError

    def thumbnail(self, scored_row: int) -> bytes | None:
        return None

    @property
    def scored(self) -> Rows:
        return self.test or self.train

    @property
    def seen_groups(self) -> set[str] | None:
        if self.train.groups is None:
            return None
        if self.test is None and self.train.units is not None:
            # A group within one unit is held out whole, so it is new to the members that score it.
            units = pd.Series(self.train.units).groupby(self.train.groups).nunique()
            return set(units.index[units > 1])
        return set(self.train.groups if self.validation is None else self.train.groups[~self.validation])

    @property
    def scored_rows(self) -> str:
        if self.test is not None:
            return f"Scores are on {len(self.test.y):,} test rows, which took no part in any choice."
        units = "" if self.train.units is None else " Each unit is held out whole, so they are for new units."
        return (
            f"Scores are on all {len(self.train.y):,} rows, each predicted by networks that never saw it, "
            f"with settings and calibration chosen on the other folds.{units}"
        )

    def answers(self, model: Model) -> Answers:
        return model._held_out.answers if self.test is None else model._answer(self.inputs(True))[0]

    def explained(self, model: Model) -> Explained:
        if self.test is not None:
            return model._explain(self.inputs(True))
        return model._explain_held_out(self.inputs(False), self.labels)

    def outcome(self, answers: Answers) -> Outcome:
        rows = self.scored
        if answers.chosen is None:
            return Outcome(rows.y, answers.values, groups=rows.groups, units=rows.units)
        return Outcome(rows.y, answers.chosen, answers.values, self.target.classes, rows.groups, rows.units)

    def constant(self) -> Outcome:
        rows = self.scored
        return Outcome(rows.y, rows.y, None, self.target.classes or None, rows.groups, rows.units).constant(
            self.train.y
        )


class Observer(Protocol):
    """Hears how a workflow is getting on."""

    def read(self, study: Study) -> None:
        """The data has been read, and training is about to start."""

    def task(self, name: str) -> Callable[[float], None] | None:
        """A long task starts. Return a function to be told the share that is done."""


class Unobserved:
    def read(self, study: Study) -> None:
        pass

    def task(self, name: str) -> None:
        pass


def candidates_of(model: Model) -> list[Candidate]:
    return [Candidate(_shown(t.settings), t.loss, t.weight, t.dropped) for t in model._predictor.trials]


def best_settings(model: Model) -> dict[str, float]:
    return _shown(model._predictor.best.settings)


def _shown(settings: dict[str, float]) -> dict[str, float]:
    """Put settings in the report's terms, where σ = 0 stands for no bridge."""
    if settings.get("sigma") == 0:
        return {"noise": 0.0} if settings["prob"] else {"sigma": 0.0}
    return {name: value for name, value in settings.items() if (name, value) != ("prob", 1)}


def _typed_labels(classes: tuple[str, ...]) -> np.ndarray | None:
    """A file's labels are text. Those that spell whole numbers come back to Python as numbers."""
    if not classes:
        return None
    whole = all(len(c) < 19 and c.removeprefix("-").isdecimal() and str(int(c)) == c for c in classes)
    return np.array([int(c) for c in classes]) if whole else np.array(classes, dtype=object)


def file_digest(*paths: Path | None) -> str:
    """Return the SHA-256 of each file, joined by spaces."""
    digests = []
    for path in filter(None, paths):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return " ".join(digests)
