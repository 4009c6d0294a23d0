"""Audit anybody's model: where it fails, which targets look wrong, and what to expect on new rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from elliptic_loss.auditing.inputs import AuditInputs
from elliptic_loss.auditing.new_rows import forecast_new_rows
from elliptic_loss.auditing.regions import find_regions
from elliptic_loss.auditing.result import Audit
from elliptic_loss.cells.names import as_names, listed
from elliptic_loss.data.frames import as_frame, has_column_names
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.errors import InputError, check_number, prefixed
from elliptic_loss.features.drift import drifts
from elliptic_loss.features.featurizer import Featurizer
from elliptic_loss.features.novelty import Novelty
from elliptic_loss.features.profile import Profile
from elliptic_loss.features.time_order import find_time
from elliptic_loss.features.timeline import Timeline, blocks_of, periods_of
from elliptic_loss.forecast.crossfit import HeldOutErrors
from elliptic_loss.labels.evidence import GROSS_DEVIATIONS, Refit, chance_wrong, true_classes, weigh_misses
from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.metrics.periods import score_periods
from elliptic_loss.metrics.scores import score
from elliptic_loss.report.contents import AuditReport, PrincipleCheck
from elliptic_loss.settings import Names, Settings

_ODDS = 4.0
_SMALLEST_CHANCE = 1e-6


def audit(
    data: Any,
    *,
    target: str,
    predictions: Names = (),
    model: Callable[[pd.DataFrame], Any] | None = None,
    groups: Names = (),
    time: str | None = "auto",
    new: Any = None,
    drop: Names = (),
    task: str | None = None,
    positive: Names = (),
    sigma: float = 0.05,
    categorical: Names = None,
    numeric: Names = None,
    missing: Mapping[str, Any] | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    random_state: int = 0,
) -> Audit:
    """Find a model's worst groups and regions, the targets that look wrong, and its loss on new rows.

    Args:
        data: Rows that the model was not trained on, as a DataFrame of pandas, Polars or Arrow, a dict of
            columns or a list of records. Columns with no other role are the features.
        target: The column of true values or labels.
        predictions: A column of values or of labels; for two classes, a column of probabilities; or a
            column `proba_<label>` for each class.
        model: In place of `predictions`, a function from a DataFrame to values or class probabilities.
            It adds the maximum-principle check.
        groups: Columns whose values are scored apart.
        time: What orders the rows, so that the forecast is for later ones: a column, `"rows"`, or None.
            `"auto"` looks for a date or period, and then for drift along the rows.
        new: Rows without targets, with or without predictions.
        drop: Columns that are neither features nor given to `model`.
        task: `"classification"` or `"regression"`, where the columns leave that open.
        positive: The labels of one class. The rest become the other.
        sigma: The noise on the check's bridges, in standard deviations of each column.
        categorical: Columns to read as categories, whatever they look like.
        numeric: Columns to read as numbers. Text in them counts as missing.
        missing: For each column, a value or values that mean missing, such as `{"age": -1}`.
        decimal: `"."` or `","`, where numbers in text are ambiguous.
        date_order: `"dmy"`, `"mdy"` or `"ymd"`, where dates in text are ambiguous.
        random_state: The seed of the splits and the bridges.

    Returns:
        The findings. Printing them gives a sentence on each.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> rows = pd.DataFrame({"age": rng.integers(100, size=600), "guess": rng.normal(size=600)})
        >>> rows["price"] = rows["guess"] + rng.normal(0, np.where(rows["age"] > 70, 3, 0.3))
        >>> audit(rows, target="price", predictions="guess").regions[0].conditions
        ['age > 70']
    """
    check_number("sigma", sigma)
    notation: dict[str, Any] = {"missing": missing, "decimal": decimal, "date_order": date_order}
    data = _table("data", data)
    settings = Settings(categorical=categorical, numeric=numeric, drop=drop, time=time, **notation)
    hints = settings.hints
    names, groups, positive = as_names(predictions), as_names(groups), as_names(positive)
    given = AuditInputs.read(data, str(target), names, groups, model, hints, task or "auto", positive)
    outcome, typed, notes = given.outcome, given.schema.read(data, hints), list(given.notes)
    if typed.shape[1] == 0:
        notes.append("The table has no feature columns, so regions and distances cannot be found.")
    if unknown := given.columns.classes[len(given.columns.target.classes) :]:
        notes.append(f"The model has classes that no audited row has: {listed(unknown)}.")
    novelty = Novelty.fit(featurizer := Featurizer.fit(given.schema, typed), typed)
    features, own = featurizer.transform(typed), Prediction(outcome.prediction, outcome.proba)
    errors = HeldOutErrors(
        features,
        novelty(featurizer, featurizer.coded(typed)),
        _for_forecast(own, outcome, len(data)),
        outcome.losses,
    )
    timeline = _timeline(settings, data, typed, features, outcome)
    halves = np.array_split(np.random.default_rng(random_state).permutation(len(data)), 2)
    scored, periods = outcome, None
    if timeline is not None:
        # Neighbours in time err alike, so they must not vouch for each other.
        blocks, periods = blocks_of(timeline.cells), periods_of(timeline.cells, timeline.order)
        scored = replace(outcome, units=blocks)
        halves = [np.flatnonzero(blocks % 2 == half) for half in (0, 1)]
        notes += timeline.notes()
    # Without probabilities, errors are forecast like any other loss, which knows no ceiling.
    ceiling = 1 if outcome.classes else None

    def cross_fitted(losses: np.ndarray) -> np.ndarray:
        found = replace(errors, losses=losses).cross_fit(halves, random_state)
        return np.asarray(found.expected_loss).clip(0, ceiling)

    expected = cross_fitted(outcome.losses)
    regions, membership = find_regions(typed.loc[:, typed.dtypes != np.dtype(object)], outcome, random_state)
    suspects = find_suspects(outcome, expected, cross_fitted)

    new_rows = outlook = None
    if new is not None:
        new = _table("new", new)
        with prefixed("In the new rows"):
            typed_new, predicted = given.schema.read(new, hints), given.predictions_of(new)
        notes.append(Profile.of(typed).shift(typed_new).replace("the training ", "the audited "))
        if predicted is None:
            errors = replace(errors, prediction=_for_forecast(None, outcome, len(data)))
            notes.append("The new rows have no predictions, so their forecast rests on their features alone.")
        table, outlook = forecast_new_rows(
            errors,
            _for_forecast(predicted, outcome, len(new)),
            featurizer.transform(typed_new),
            novelty(featurizer, featurizer.coded(typed_new)),
            len(outcome.classes or ()),
            None if timeline is None else (timeline, timeline.ranges(featurizer, features)),
            random_state,
        )
        new_rows = _numbered(table, new)

    report = AuditReport(
        target=given.columns.target.name,
        model=scored,
        constant=scored.constant(outcome.truth),
        scores=score(scored),
        periods=score_periods(outcome, periods, expected),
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


def _table(name: str, table: Any) -> pd.DataFrame:
    if not has_column_names(table):
        raise InputError(f"{name} must be a DataFrame, but is {type(table).__name__}.")
    if len(frame := as_frame(table)) == 0:
        raise InputError(f"The table given as {name} has no rows.")
    return frame


def _for_forecast(prediction: Prediction | None, outcome: Outcome, rows: int) -> Prediction:
    """The forecast reads bare labels as one-hot values, and no prediction as a constant one."""
    if prediction is None:
        return Prediction(np.zeros((rows, 1)))
    if outcome.classes and prediction.proba is None:
        return Prediction(np.eye(len(outcome.classes), dtype=np.float32)[prediction.values])
    return prediction


def _numbered(table: pd.DataFrame, source: pd.DataFrame) -> pd.DataFrame:
    """From an index of positions to the source's own index, with a column of row numbers."""
    table.insert(0, "row", table.index + 1)
    return table.set_axis(source.index[table.index])


def _timeline(
    settings: Settings, data: pd.DataFrame, typed: pd.DataFrame, features: np.ndarray, outcome: Outcome
) -> Timeline | None:
    def drifting() -> bool:
        # Results are often sorted by their prediction or their error, and a model ages in its errors.
        sure = None if outcome.proba is None else np.c_[outcome.proba.max(1), outcome.proba[:, -1]]
        keys = outcome.prediction, outcome.losses, outcome.groups, sure
        columns = [typed.reset_index(drop=True), *(pd.DataFrame(key) for key in keys if key is not None)]
        return drifts(
            pd.concat(columns, axis=1), np.c_[features, outcome.losses], outcome.truth, bool(outcome.classes)
        )

    if (order := find_time(settings, data, typed, drifting)) is None:
        return None
    return Timeline.of(order, order.cells(data, typed, settings.hints), np.arange(len(data)))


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
        return given.columns.read(model(frame)).outputs

    return check_principle(predict, data[model.inputs], numeric, features, given.outcome, sigma, seed)


def find_suspects(outcome: Outcome, expected_loss: np.ndarray, refit: Refit) -> pd.DataFrame:
    """A table indexed by position, the likeliest first. `expected_loss` must not know a row's own target."""
    rows, truth = np.arange(len(outcome)), outcome.truth
    if outcome.classes is None:
        deviations, chance = weigh_misses(outcome.losses, expected_loss, refit)
        table = pd.DataFrame({"target": truth[:, 0], "suggested": outcome.prediction[:, 0]})
        table = table.assign(deviations=deviations, chance_wrong=chance)
        return table[deviations > GROSS_DEVIATIONS].sort_values("deviations", ascending=False)
    if outcome.proba is None:
        # A bare label is as sure as the model is right on rows like this one.
        rival, own, other = outcome.prediction, expected_loss, 1 - expected_loss
        # Wrong labels fall anywhere and the model's own errors cluster, so the median row shows the rate of
        # wrong labels. Where over twice that is expected, a disagreement is more likely the model's error.
        other = np.where(expected_loss <= 2 * np.median(expected_loss), other, 0)
    else:
        rival = outcome.proba.argmax(axis=1)
        own, other = outcome.proba[rows, truth], outcome.proba[rows, rival]
    odds = other / np.maximum(own, _SMALLEST_CHANCE)
    # Any model gives long odds against a rare class. Only odds beyond the classes' sizes are evidence.
    sizes = np.bincount(truth, minlength=len(outcome.classes))
    odds /= np.maximum(sizes[rival] / sizes[truth], 1)
    chance, suspect = odds / (1 + odds), (rival != truth) & (odds >= _ODDS)
    if outcome.proba is not None:
        true = true_classes(outcome.proba, truth)
        chance, likelier = chance_wrong(true, truth), true.argmax(1) != truth
        rival, suspect = np.where(likelier, true.argmax(1), rival), suspect | likelier
    names, found = np.array(outcome.classes, dtype=object), np.flatnonzero(suspect)
    table = pd.DataFrame(
        {"target": names[truth[found]], "suggested": names[rival[found]], "odds": odds[found]}, found
    )
    table["rank_in_class"] = table.groupby("target")["odds"].rank("first", ascending=False).astype(int)
    table["chance_wrong"] = chance[found]
    return table.sort_values(["rank_in_class", "odds"], ascending=[True, False])
