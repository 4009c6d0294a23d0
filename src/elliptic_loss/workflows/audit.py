"""Audit anybody's model: where it fails, which targets look wrong, and what to expect on new rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from elliptic_loss.auditing.forecast import Forecaster
from elliptic_loss.auditing.inputs import AuditInputs, Model
from elliptic_loss.auditing.regions import find_regions
from elliptic_loss.auditing.result import Audit
from elliptic_loss.auditing.suspects import find_suspects
from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.names import as_names, listed
from elliptic_loss.data.targets import Task
from elliptic_loss.errors import InputError, check_number, prefixed
from elliptic_loss.features.encoding import Encoder
from elliptic_loss.features.profile import Profile
from elliptic_loss.forecast.loss import Forecast
from elliptic_loss.io.tables.reading import Layout, read_table
from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.metrics.scores import score
from elliptic_loss.report.contents import AuditReport, NewRows, PrincipleCheck
from elliptic_loss.workflows.outputs import REPORT_FILE, check_folder

_NO_HINTS, _DETECT = Hints(), Layout()
_NAMED_ROWS = 20


def audit(
    data: pd.DataFrame,
    *,
    target: str,
    predictions: str | Sequence[str] = (),
    model: Model | None = None,
    groups: str | Sequence[str] = (),
    new: pd.DataFrame | None = None,
    drop: str | Sequence[str] = (),
    task: Task | None = None,
    positive: str | Sequence[str] = (),
    sigma: float = 0.05,
    hints: Hints = _NO_HINTS,
    random_state: int = 0,
) -> Audit:
    """Find a model's worst groups and regions, the targets that look wrong, and its loss on new rows.

    Args:
        data: Rows that the model was not trained on. Columns with no other role are the features.
        target: The column of true values or labels.
        predictions: A column of values or of labels; for two classes, a column of probabilities; or a
            column `proba_<label>` for each class.
        model: In place of `predictions`, a function from a DataFrame to values or class probabilities.
            It adds the maximum-principle check.
        groups: Columns whose values are scored apart.
        new: Rows without targets, with or without predictions.
        drop: Columns that are neither features nor given to `model`.
        task: `"classification"` or `"regression"`, where the columns leave that open.
        positive: The labels of one class. The rest become the other.
        sigma: The noise on the check's bridges, in standard deviations of each column.
        hints: How to read the columns, as the command's flags say it.
        random_state: The seed of the splits and the bridges.
    """
    check_number("sigma", sigma)
    data, hints = _table("data", data), replace(hints, drop=(*hints.drop, *as_names(drop)))
    given = AuditInputs.read(
        data, str(target), as_names(predictions), as_names(groups), model, hints, task, as_names(positive)
    )
    outcome, typed, notes = given.outcome, given.schema.read(data, hints), []
    if typed.shape[1] == 0:
        notes.append("The table has no feature columns, so regions and distances cannot be found.")
    if unknown := given.columns.classes[len(given.columns.target.classes) :]:
        notes.append(f"The model has classes that no audited row has: {listed(unknown)}.")
    encoder = Encoder.fit(typed)
    features = encoder.transform(typed)
    forecaster = Forecaster(features, outcome, random_state)
    expected = forecaster.for_audited_rows()
    regions, membership = find_regions(typed, outcome, random_state)
    suspects = find_suspects(outcome, expected)

    new_rows = outlook = None
    if new is not None:
        new = _table("new", new)
        with prefixed("In the new rows"):
            typed_new, predicted = given.schema.read(new, hints), given.predictions_of(new)
        forecast = forecaster.for_new_rows(encoder.transform(typed_new), predicted)
        columns = {"expected_loss": forecast.loss, "distance": forecast.distance, "outside": forecast.outside}
        new_rows, outlook = _numbered(pd.DataFrame(columns), new), _outlook(forecast, outcome)
        notes.append(Profile.of(typed).shift(typed_new).replace("the training ", "the audited "))
        if predicted is None:
            notes.append("The new rows have no predictions, so their forecast rests on their features alone.")

    report = AuditReport(
        target=given.columns.target.name,
        model=outcome,
        constant=outcome.constant(outcome.truth),
        scores=score(outcome),
        regions=regions,
        suspects=(suspects.index + 1).tolist(),
        new=outlook,
        principle=_principle(given, data, features, sigma, random_state, notes),
        features=features if typed.shape[1] else None,
        expected_loss=expected,
        columns=given.roles,
        notes=notes,
    )
    rows = pd.DataFrame({"loss": outcome.losses, "expected_loss": expected, "region": membership})
    return Audit(report, _numbered(rows, data), _numbered(suspects, data), new_rows)


def run_audit(
    data: Path,
    *,
    target: str,
    predictions: Sequence[str],
    out: Path,
    groups: Sequence[str] = (),
    new: Path | None = None,
    layout: Layout = _DETECT,
    hints: Hints = _NO_HINTS,
    task: Task | None = None,
    positive: Sequence[str] = (),
    seed: int = 0,
    overwrite: bool = False,
) -> Audit:
    """Audit a table file, and save the result in the folder `out`."""
    check_folder(out, [REPORT_FILE, "audit.json", "suspects.csv", "new_rows.csv"], overwrite)
    frame = read_table(data, layout, [target, *predictions, *groups])
    # The names given are for the audited table, which has a target column more.
    new_frame = None if new is None else read_table(new, replace(layout, names=None), list(frame.columns))
    result = audit(
        frame,
        target=target,
        predictions=predictions,
        groups=groups,
        new=new_frame,
        task=task,
        positive=positive,
        hints=hints,
        random_state=seed,
    )
    result.save(out)
    return result


def _table(name: str, frame: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{name} must be a pandas DataFrame, but is {type(frame).__name__}.")
    if len(frame) == 0:
        raise InputError(f"The table given as {name} has no rows.")
    return frame.rename(columns=str)


def _numbered(table: pd.DataFrame, source: pd.DataFrame) -> pd.DataFrame:
    """From an index of positions to the source's own index, with a column of row numbers."""
    table.insert(0, "row", table.index + 1)
    return table.set_axis(source.index[table.index])


def _outlook(forecast: Forecast, outcome: Outcome) -> NewRows:
    mean, farthest = float(forecast.loss.mean()), np.argsort(-forecast.distance, kind="stable")
    return NewRows(
        rows=len(forecast.loss),
        expected=mean**0.5 if outcome.classes is None else mean,
        outside=int(forecast.outside.sum()),
        riskiest=(np.argsort(-forecast.loss, kind="stable")[:_NAMED_ROWS] + 1).tolist(),
        farthest=(farthest[forecast.outside[farthest]][:_NAMED_ROWS] + 1).tolist(),
    )


def _principle(
    given: AuditInputs, data: pd.DataFrame, features: np.ndarray, sigma: float, seed: int, notes: list[str]
) -> PrincipleCheck | None:
    if (model := given.model) is None:
        return None
    numeric = [name for name, role in given.roles if role == "number" and data[name].dtype.kind in "iuf"]
    if not numeric or (given.outcome.classes and given.outcome.proba is None):
        notes.append("The maximum-principle check needs a numeric column and, for classes, probabilities.")
        return None
    from elliptic_loss.auditing.principle import check_principle  # loads torch

    def predict(frame: pd.DataFrame) -> np.ndarray:
        chosen, proba = given.columns.read(model(frame))
        return chosen if proba is None else proba

    return check_principle(predict, data[model.inputs], numeric, features, given.outcome, sigma, seed)
