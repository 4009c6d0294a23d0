"""An audit's table, sorted into target, predictions, groups and features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from elliptic_loss.auditing.predictions import PROBA, PredictionColumns
from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.names import ColumnFinder, listed
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.frames import as_pandas
from elliptic_loss.data.indexes import is_reordered
from elliptic_loss.data.keys import check_groups, key_columns
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.data.targets import read_target, refuse_constant
from elliptic_loss.errors import InputError, setting
from elliptic_loss.features.image import ImageColumn
from elliptic_loss.features.schema import Schema
from elliptic_loss.features.text import TextColumn
from elliptic_loss.metrics.outcome import Outcome

Predict = Callable[[pd.DataFrame], Any]
_FEWEST_ROWS = 20


@dataclass(frozen=True)
class CalledModel:
    """A model that takes the `inputs` columns. Its outputs are read as prediction columns would be."""

    model: Predict
    inputs: list[str]
    labels: list  # of the columns of its probabilities

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        find = ColumnFinder(frame)
        output = self._answers(frame[[find(name) for name in self.inputs]].set_axis(self.inputs, axis=1))
        values = np.asarray(output.detach().cpu() if hasattr(output, "detach") else output)
        if values.shape in [(len(frame),), (len(frame), 1)]:
            return pd.DataFrame({"prediction": values.ravel()}, frame.index)
        if values.shape != (len(frame), len(self.labels)):
            raise InputError(
                f"model must return a value for each of the {len(frame):,} rows, or a probability for each "
                f"class, but returned shape {values.shape}."
            )
        labels = output.columns if isinstance(output, pd.DataFrame) else self.labels
        return pd.DataFrame(values, frame.index, [PROBA + str(label).removeprefix(PROBA) for label in labels])

    def _answers(self, rows: pd.DataFrame) -> Any:
        """The model's output, in the order of the rows."""
        output = self.model(rows)
        if not isinstance(output, pd.Series | pd.DataFrame) or not is_reordered(rows.index, output.index):
            return as_pandas(output)
        if not rows.index.is_unique:
            raise InputError(
                "model returns the rows in another order, and their index repeats labels, so they cannot be "
                "matched. Audit data.reset_index(drop=True)."
            )
        if output.index.equals(pd.RangeIndex(len(rows))):
            # This may be the rows' own index sorted, or a new one. For sorted rows both mean the same.
            output = self.model(rows.sort_index())
        return output.reindex(rows.index)


@dataclass(frozen=True)
class AuditInputs:
    """What an audit's table holds: the model's outcome, and how its columns are read."""

    outcome: Outcome
    columns: PredictionColumns
    schema: Schema
    roles: list[tuple[str, str]]  # how each column was read
    model: CalledModel | None
    notes: tuple[str, ...]

    @classmethod
    def read(
        cls,
        frame: pd.DataFrame,
        target: str,
        predictions: Sequence[str],
        groups: Sequence[str],
        model: Predict | None,
        hints: Hints,
        task: str,
        positive: Sequence[str],
    ) -> Self:
        if bool(predictions) == (model is not None):
            raise InputError(
                f"Give either the prediction columns ({setting('predictions')}) or a model to call."
            )
        if len(frame) < _FEWEST_ROWS:
            raise InputError(f"An audit needs at least {_FEWEST_ROWS} rows, but the table has {len(frame)}.")
        find = ColumnFinder(frame)
        target, groups = str(find(target)), [str(find(name)) for name in groups]
        names = list(dict.fromkeys(str(find(name)) for name in predictions))
        if target in names:
            raise InputError(f"The column {target!r} cannot be both the target and the prediction.")
        outputs = _outputs_of_predict(frame)
        if names == ["prediction"] and task != "regression":
            names += [name for name in outputs if name.startswith(PROBA) and name != target]
        roles = dict.fromkeys(outputs, "model output") | dict.fromkeys(names, "prediction")
        roles[target] = "target"

        called, answers = None, frame
        if model is not None:
            unused = {*roles, *map(find, hints.drop)}
            # A bound method, such as a classifier's predict_proba, knows the order of its own classes.
            labels = getattr(getattr(model, "__self__", None), "classes_", None)
            labels = frame[target].drop_duplicates().sort_values() if labels is None else labels
            called = CalledModel(model, [name for name in frame.columns if name not in unused], list(labels))
            answers = called(frame)
            names = list(answers.columns)

        if task == "auto" and any(name.startswith(PROBA) for name in names):
            task = "classification"
        truth = read_target(frame[target], hints, task, positive, frame)
        refuse_constant(truth)
        columns = PredictionColumns.infer(answers, names, truth.reading, hints, bool(positive))
        predicted = columns.read(answers)
        told = task != "auto" or target in map(find, hints.numeric)
        may_be_labels = not (told or columns.classes or (truth.values % 1).any())
        if may_be_labels and np.isin(predicted.values, truth.values).all():
            raise InputError(
                f"{target!r} and its predictions are the same whole numbers, which may be labels or "
                f"quantities. Give {setting('task', 'classification')} or {setting('task', 'regression')}."
            )
        dataset = Dataset(frame, truth, key_columns(frame, groups, hints.categorical))
        check_groups(dataset.groups)
        outcome = dataset.outcome(predicted, tuple(columns.classes))
        if not np.isfinite(outcome.losses.sum()):
            raise InputError(f"The errors of {listed(names)} are too large to square. Rescale the target.")

        declared = set(map(find, hints.categorical + hints.numeric))
        roles = {name: "group" for name in groups if name not in declared} | roles
        schema = Schema.infer(frame, replace(hints, drop=(*hints.drop, *roles)), target=truth)
        schema = schema.without(TextColumn, ImageColumn)  # They would take a pretrained network.
        shown = {name: f"{schema.kinds[name]} and group" for name in groups} | roles
        kinds = [(name, shown.get(name, kind)) for name, kind in schema.kinds.items()]
        return cls(outcome, columns, schema, kinds, called, truth.notes)

    def predictions_of(self, new: pd.DataFrame) -> Prediction | None:
        """Those of new rows, which need have none."""
        if self.model is not None:
            return self.columns.read(self.model(new))
        find = ColumnFinder(new)
        return self.columns.read(new) if any(name in find for name in self.columns.names) else None


def _outputs_of_predict(frame: pd.DataFrame) -> list[str]:
    """The columns that `elliptic predict` writes. A distance on its own is more likely a feature."""
    forecast = ("expected_loss", "distance", "outside") if "expected_loss" in frame else ()
    return [name for name in frame.columns if name in ("prediction", *forecast) or name.startswith(PROBA)]
