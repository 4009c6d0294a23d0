"""Data to train on, and the rows on which the result is scored."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from elliptic_loss.cells.text import ColumnText
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.keys import MISSING_KEY
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.errors import InputError
from elliptic_loss.features.base import Progress, Workspace
from elliptic_loss.features.time_order import TimeOrder
from elliptic_loss.features.timeline import BLOCKS, Timeline, blocks_of, periods_of
from elliptic_loss.metrics.coverage import Coverage, coverage_of
from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.model.fitting import Fit
from elliptic_loss.model.supervision import Supervision
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.report.wording import counted
from elliptic_loss.settings import Settings
from elliptic_loss.workflows.review import Listing

FEWEST_ROWS = 20
_COVERAGE = 0.9
_FEW_UNITS, _ROWS_OF_A_UNIT = 30, 10


@dataclass(kw_only=True)
class Experiment:
    """What `fit` and `compare` work on. With no `test` rows, held-out training rows are scored.

    Attributes:
        data: The training rows.
        test: The rows to score, if they are others.
        digest: Identifies the files.
        columns: Each column's name, and its kind or role.
        notes: Sentences for the user, to which training adds.
        private_notes: Sentences that may name one row's value, so they are printed but never saved.
        row_numbers: The scored rows' places in their file, if those are not 1, 2, 3 and so on.
        listing: The training rows as their file has them.
    """

    data: TrainingData
    test: Dataset | None
    digest: str
    columns: list[tuple[str, str]]
    notes: list[str]
    private_notes: list[str] = field(default_factory=list)
    row_numbers: np.ndarray | None = None
    listing: Listing | None = None

    def __post_init__(self) -> None:
        units = self.train.units
        if len(self.train) < FEWEST_ROWS:
            aside = "" if self.test is None else f", besides {len(self.test):,} for the scores"
            raise InputError(f"Training needs at least {FEWEST_ROWS} rows, but has {len(self.train)}{aside}.")
        if units is not None and (blank := (units == MISSING_KEY).sum()):
            self.notes.append(
                f"{blank:,} rows have no --split-by value. They might be one unit, so they count as one."
            )
        if timeline := self.data.timeline:
            self.notes += timeline.notes()
        if timeline and self.test is None:
            numbers = np.arange(len(self.train)) + 1 if self.row_numbers is None else self.row_numbers
            self.row_numbers = numbers[timeline.scored]
        tested = None if self.test is None else self.test.units
        if tested is not None and (shared := pd.Series(tested).isin(units).sum()):
            self.notes.append(f"{shared:,} test rows belong to units of --split-by that training has too.")

    @property
    def train(self) -> Dataset:
        return self.data.dataset

    @cached_property
    def scored(self) -> Dataset:
        """Neighbours in time are no independent draws, so blocks serve as units, unless those are fewer."""
        rows = self._with_found_groups(self.test or self.train.relabelled())
        if self.data.timeline is None:
            return rows
        rows = rows if self.test else rows.take(self.data.timeline.scored)
        if rows.units is not None and len(set(rows.units)) < BLOCKS:
            return rows
        return replace(rows, unit_cells=pd.DataFrame({"block": blocks_of(self._times[0])}))

    @cached_property
    def group_titles(self) -> dict[str, str]:
        """The scored groups' names in a report. A group of very few rows has none."""
        rows = self.scored
        if rows.group_cells is None or rows.groups is None:
            return {}
        shown = set(np.asarray(rows.group_names))
        return {
            key: name for key, name in written_names(rows.group_cells, rows.groups).items() if key in shown
        }

    @cached_property
    def few_units(self) -> pd.Categorical | None:
        """The units of the rows that count, by name, if they are few enough to be scored apart."""
        rows = self.test or self.train
        if self.test is None and self.data.timeline is not None:
            rows = rows.take(self.data.timeline.scored)
        if rows.unit_cells is None or rows.units is None or len(set(rows.units)) > _FEW_UNITS:
            return None
        names = pd.Series(rows.units[self.counted]).map(written_names(rows.unit_cells, rows.units))
        return pd.Categorical(names.where(names.map(names.value_counts()) >= _ROWS_OF_A_UNIT))

    @property
    def which_rows(self) -> str:
        """The scored rows in a few words, which say what the scores can be trusted for."""
        rows = f"{len(self.scored.y[self.counted]):,}"
        if self.test is not None:
            return f"{rows} test rows"
        rows += " checked" * (len(self.scored.checked_rows) > 0)
        if self.data.timeline is not None:
            return f"{rows} later rows"
        if (cells := self.train.unit_cells) is not None:
            return f"{rows} rows, each with a {' and '.join(map(str, cells))} that is new to the model"
        return f"{rows} rows that were held out at random"

    @cached_property
    def _by_found_groups(self) -> bool:
        """Scored by class alone, a model that leans on a shortcut would look the better one."""
        if any(rows is not None and rows.groups is not None for rows in (self.train, self.test)):
            return False
        return (
            Supervision(self.train, self.settings).infers_groups and self.data.shortcuts.shortcut is not None
        )

    def _with_found_groups(self, rows: Dataset) -> Dataset:
        if not self._by_found_groups:
            return rows
        data, groups = self.data, self.data.shortcuts.groups
        if self.test is not None:
            typed = data.schema.read(rows.frame, self.settings.hints)
            groups = data.shortcuts.groups_of(data.appearance(typed, self.test_workspace), rows.y)
        return replace(
            rows, group_cells=pd.DataFrame({"found group": np.where(groups, "minority", "majority")})
        )

    @property
    def counted(self) -> np.ndarray | slice:
        """The places of the scored rows that count: the checked ones, if there are any."""
        return self.scored.checked_rows if len(self.scored.checked_rows) else slice(None)

    @property
    def periods(self) -> pd.Categorical | None:
        """Of the rows that count."""
        if self.data.timeline is None:
            return None
        return periods_of(*self._times)[self.counted].remove_unused_categories()

    @cached_property
    def _times(self) -> tuple[pd.Series, TimeOrder]:
        timeline = self.data.timeline
        assert timeline is not None
        if self.test is None:
            return timeline.cells.iloc[timeline.scored], timeline.order
        hints = self.settings.hints
        typed = self.data.schema.read(self.test.frame, hints)
        # A test file need not have a time that is no feature.
        order = (
            timeline.order
            if timeline.order.column in typed.select_dtypes(["float", "datetime"])
            else TimeOrder()
        )
        return order.cells(self.test.frame, typed, hints), order

    @property
    def settings(self) -> Settings:
        """The user's settings, as they apply to the model's own columns."""
        return self.data.workspace.settings

    @property
    def test_workspace(self) -> Workspace:
        return replace(self.data.workspace, training=False)

    @property
    def seen_groups(self) -> set[str] | None:
        """The groups that the scoring networks were trained on."""
        groups, units, validation = self.train.groups, self.train.units, self.train.validation
        if groups is None:
            return None
        if self.test is None and (timeline := self.data.timeline):
            pairs = zip(timeline.cuts, timeline.next_rows, strict=True)
            seen = np.concatenate([np.intersect1d(groups[cut.known], groups[rows]) for cut, rows in pairs])
        elif self.test is None and units is not None:
            # A group within one unit is held out whole, so it is new to the members that score it.
            counts = pd.Series(units).groupby(groups).nunique()
            seen = counts.index[counts > 1]
        else:
            seen = groups if validation is None else groups[~validation]
        return set(pd.Series(self.scored.group_names)[pd.Series(self.scored.groups).isin(seen)])

    @property
    def scored_rows(self) -> str:
        inferred = " Their groups were inferred, and not given." if self._by_found_groups else ""
        return self._how_scored + inferred

    @property
    def _how_scored(self) -> str:
        unchecked = "" if self.train.checked is None else " Their labels are taken as they were given."
        if self.test is not None:
            return f"Scores are on {len(self.test):,} test rows, which took no part in any choice.{unchecked}"
        units = "" if self.train.units is None else " Each unit is held out whole, so they are for new units."
        if checked := len(self.scored.checked_rows):
            whose = "never saw it" if self.data.timeline is None else "learnt only from earlier rows"
            return (
                f"Scores are against the true labels of {counted(checked, 'checked row')}, each predicted "
                f"by networks that {whose}.{units}"
            )
        if self.data.timeline is not None:
            return (
                f"Scores are on {len(self.scored):,} later rows, each predicted by networks that learnt only "
                f"from earlier ones, and so from fewer than the model does. Their settings and weights were "
                f"chosen with later rows too.{units}{unchecked}"
            )
        return (
            f"Scores are on all {len(self.train):,} rows, each predicted by networks that never saw it, "
            f"with their stopping point and calibration chosen on the other folds.{units}"
        )

    def constant(self) -> Outcome:
        """Return the outcome of always predicting the training rows' mean, or their commonest class."""
        y, units = self.train.y, self.train.units
        if self.data.timeline is not None:
            return self._constant_in_time(self.data.timeline)
        if self.test is not None or units is None or self.train.classes:
            return self.scored.outcome(Prediction(self.scored.y)).constant(y)
        # The networks do not know a unit's own mean, so the constant must not either.
        by_unit = pd.Series(y).groupby(units)
        others = (y.sum() - by_unit.transform("sum")) / (len(y) - by_unit.transform("size")).clip(1)
        return self.train.outcome(Prediction(others.to_numpy()))

    def _constant_in_time(self, timeline: Timeline) -> Outcome:
        """Take the better of all earlier rows and the latest ones, as a wandering series keeps its level."""
        blank, every = self.scored.outcome(Prediction(self.scored.y)), np.arange(len(self.train))
        parts = [(every, np.arange(len(blank)))]
        if self.test is None:
            pairs = zip(timeline.cuts, timeline.next_rows, strict=True)
            parts = [(cut.known, timeline.scored.searchsorted(rows)) for cut, rows in pairs]

        def constant(chosen: Callable[[np.ndarray], np.ndarray]) -> Outcome:
            outcomes = ((blank.constant(self.train.y[chosen(known)]), rows) for known, rows in parts)
            answers = [Prediction(each.prediction, each.proba).take(rows) for each, rows in outcomes]
            return self.scored.outcome(Prediction.gathered(answers, [rows for _, rows in parts]))

        return min(
            constant(lambda known: known), constant(timeline.latest), key=lambda each: each.losses.mean()
        )


def evaluate(fit: Fit, experiment: Experiment, forecast: bool = False) -> Prediction:
    """Predict the experiment's scored rows, none of which the answering networks were trained on."""
    if experiment.test is None:
        return fit.held_out(forecast)
    return fit.model.predict_typed(fit.model.read(experiment.test.frame), forecast, experiment.test_workspace)


def reached_coverage(fit: Fit, experiment: Experiment, prediction: Prediction) -> Coverage | None:
    """Score the intervals or sets of `evaluate`'s prediction. It is None if the rows are too few for any."""
    if experiment.test is not None:
        parts = [(np.arange(len(experiment.test)), fit.model.conformal)]
    else:
        parts = fit.calibrations(prediction)
    if not all(conformal and conformal.supports(_COVERAGE) for _, conformal in parts):
        return None
    found = [replace(fit.model, conformal=c).covering(prediction.take(rows), _COVERAGE) for rows, c in parts]
    order = np.concatenate([rows for rows, _ in parts]).argsort()[experiment.counted]
    outcome = experiment.scored.outcome(prediction).take(experiment.counted)
    return coverage_of(outcome, np.concatenate(found)[order], _COVERAGE, experiment.periods)


class Observer(Protocol):
    """Hears how a workflow is getting on."""

    def read(self, experiment: Experiment) -> None:
        """The data has been read, and training is about to start."""

    def task(self, name: str) -> Progress | None:
        """A long task starts. Return a function to be told the share that is done."""


class Unobserved:
    """An observer that ignores it all."""

    def read(self, experiment: Experiment) -> None: ...

    def task(self, name: str) -> None: ...


def written_names(columns: pd.DataFrame, keys: np.ndarray) -> dict[str, str]:
    """Name each key by its commonest spelling.

    >>> written_names(pd.DataFrame({"Sex": ["F", "f ", "F", ""]}), np.array(["f", "f", "f", MISSING_KEY]))
    {'f': 'Sex = F', '(missing)': 'Sex = (missing)'}
    """
    parts = []
    for name, cells in columns.items():
        text = ColumnText.of(cells).without({""})
        named = np.array([f"{name} = {value}" for value in text.texts.to_pylist()], object)
        parts.append(text.spread(named, f"{name} = {MISSING_KEY}"))
    counts = pd.DataFrame(dict(enumerate([keys, *parts]))).value_counts(sort=False)
    commonest = (
        counts.sort_values(ascending=False, kind="stable").index.to_frame(index=False).drop_duplicates(0)
    )
    return {key: ", ".join(values) for key, *values in commonest.itertuples(index=False)}
