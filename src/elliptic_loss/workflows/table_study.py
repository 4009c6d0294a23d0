"""A study of a table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.names import ColumnFinder, find_column, name_key
from elliptic_loss.data.splits import copies_in
from elliptic_loss.data.targets import read_target
from elliptic_loss.errors import InputError, prefixed
from elliptic_loss.features.encoding import Encoder
from elliptic_loss.features.profile import Profile
from elliptic_loss.features.schema import Schema
from elliptic_loss.io.tables.reading import read_table
from elliptic_loss.models.base import Model
from elliptic_loss.models.classifier import EllipticClassifier
from elliptic_loss.models.regressor import EllipticRegressor
from elliptic_loss.models.table import TableModel
from elliptic_loss.training.job import Watch
from elliptic_loss.workflows.diagnosis import diagnose
from elliptic_loss.workflows.study import Request, Rows, Study, file_digest

_FOR_CLASSES = ("class_weight", "threshold")


@dataclass(kw_only=True)
class TableStudy(Study):
    """`frames` are the training and test tables, and `reading` the estimator's options for them."""

    frames: tuple[pd.DataFrame, pd.DataFrame | None]
    schema: Schema
    reading: dict[str, Any]
    hints: Hints

    @classmethod
    def read(cls, request: Request, frame: pd.DataFrame) -> Self:
        if request.target is None:
            raise InputError("Name the column to predict with --target.")
        if request.vision:
            raise InputError(f"--{next(iter(request.vision))} is for images, and {request.data} is a table.")
        name = find_column(frame, request.target)
        if name_key(name) in map(name_key, request.split_by + request.hints.drop):
            raise InputError(f"The target {name!r} cannot also be given to --drop or --split-by.")
        target = read_target(frame[name], request.hints, request.task, request.positive, frame)
        train = Rows.of(target.values, frame, request.groups, request.split_by)
        reading = _reading(request, name)
        features, hints = frame.drop(columns=name), EllipticRegressor(**reading)._hints()
        schema = Schema.infer(features, hints)
        typed = schema.read(features, hints)
        roles = dict.fromkeys(map(name_key, request.split_by), "split-by") | dict.fromkeys(
            map(name_key, request.groups), "group"
        )
        study = cls(
            target=target.reading,
            train=train,
            test=None,
            digest=file_digest(request.data, request.test),
            columns=[
                (column.name, roles.get(name_key(column.name), column.kind)) for column in schema.columns
            ],
            frames=(features, None),
            schema=schema,
            reading=reading,
            hints=hints,
        )
        if typed.shape[1] == 0:
            raise InputError("No column is left to learn from. Keep one with --numeric or --categorical.")
        study.notes += diagnose(
            typed, features, schema, train.y, target.task, train.groups, bool(request.split_by)
        )
        return study if request.test is None else study._with_test(request, frame, typed)

    def _with_test(self, request: Request, train: pd.DataFrame, typed: pd.DataFrame) -> Self:
        assert request.test is not None
        frame = read_table(request.test, request.layout, list(train.columns))
        with prefixed(request.test):
            y = self.target.read(frame[find_column(frame, self.target.name)], request.hints, frame)
            units = request.split_by if all(name in ColumnFinder(frame) for name in request.split_by) else ()
            rows, typed_test = Rows.of(y, frame, request.groups, units), self.schema.read(frame, self.hints)
        self.notes.append(Profile.of(typed).shift(typed_test))
        copies = copies_in(pd.concat([typed, typed_test]))
        if repeated := np.isin(copies[len(typed) :], copies[: len(typed)]).sum():
            self.notes.append(
                f"{repeated:,} of the {len(frame):,} test rows repeat a training row's features."
            )
        return replace(self, test=rows, frames=(self.frames[0], frame))

    def model(self, options: Mapping[str, Any]) -> Model:
        if self.target.classes:
            return EllipticClassifier(**options, **self.reading)
        if given := [name for name in _FOR_CLASSES if name in options]:
            raise InputError(f"--{given[0].replace('_', '-')} needs a target with classes.")
        return EllipticRegressor(**options, **self.reading)

    def fit(self, model: Model, watch: Watch) -> None:
        assert isinstance(model, TableModel)
        model._fit(self.frames[0], self.schema, self.labels, watch)

    def inputs(self, test: bool) -> Any:
        return self.frames[test]

    def plain_features(self) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        train, test = (
            None if frame is None else self.schema.read(frame, self.hints) for frame in self.frames
        )
        encoder = Encoder.fit(train)
        return encoder.transform(train), None if test is None else encoder.transform(test), copies_in(train)


def _reading(request: Request, target: object) -> dict[str, Any]:
    """The flags as the estimator's options, without those on the target column, which it never sees."""
    hints = request.hints

    def others(names: tuple[str, ...]) -> list[str] | None:
        return [name for name in names if name_key(name) != name_key(target)] or None

    gaps = others(tuple(name for name, _ in hints.missing))
    return {
        "groups": others(request.groups),
        "split_by": others(request.split_by),
        "categorical": others(hints.categorical),
        "numeric": others(hints.numeric),
        "drop": others(hints.drop),
        "missing": gaps and {name: list(hints.missing_in(name)) for name in gaps},
        "decimal": hints.decimal,
        "date_order": hints.date_order,
    }
