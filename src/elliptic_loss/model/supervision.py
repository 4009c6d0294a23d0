"""What a fit learns from: the dataset's targets and weights, in the form that training takes."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from scipy.stats import chi2_contingency
from torch import Tensor

from elliptic_loss.bridge.partners import PAIRINGS
from elliptic_loss.bridge.weights import WEIGHTINGS
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.extremes import explained_outliers, plain_bounds, winsorised
from elliptic_loss.data.keys import check_groups, codes_of
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.data.split import Split
from elliptic_loss.data.weights import read_class_weights
from elliptic_loss.errors import InputError, TrainingWarning, check_choice, check_number, setting
from elliptic_loss.methods.base import Method, Problem
from elliptic_loss.methods.catalogue import make_method
from elliptic_loss.settings import Settings
from elliptic_loss.shortcuts.search import Found
from elliptic_loss.stored import Record
from elliptic_loss.training.readout import ClassReadout, Readout, ValueReadout

# Gives the rows' features and the numbers of their copies. It is called only if there are outliers.
Inputs = Callable[[], tuple[np.ndarray, np.ndarray]]
_MOST_REWEIGHTING = 5.0


class TargetScale(Record):
    """How the targets of a regression are standardised. Each tuple has an item for each output.

    Targets are winsorised to `low` and `high`, except for the `exceptions`: (row, output, value).
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    centre: tuple[float, ...]
    spread: tuple[float, ...]
    exceptions: tuple[tuple[int, int, float], ...] = ()

    @classmethod
    def fit(cls, values: np.ndarray, weights: np.ndarray | None, inputs: Inputs | None = None) -> Self:
        """Given the `inputs`, outliers that they explain are exceptions."""
        kept, pulled = winsorised(values), winsorised(values)
        for output in np.flatnonzero((pulled != values).any(0)):
            if inputs is not None:
                kept[:, output] = explained_outliers(values[:, output], pulled[:, output], *inputs())
        centre = np.average(kept, 0, weights)
        spread = np.sqrt(np.average((kept - centre) ** 2, 0, weights))
        if not np.isfinite(spread).all():
            raise InputError("The target is too large for its squared error to be computed. Rescale it.")
        low, high, mean, deviation = np.array([pulled.min(0), pulled.max(0), centre, spread]).tolist()
        exceptions = ((row, k, float(kept[row, k])) for row, k in np.argwhere(kept != pulled).tolist())
        return cls(tuple(low), tuple(high), tuple(mean), tuple(deviation), tuple(exceptions))

    def spanning(self, values: np.ndarray) -> Self:
        """Return the same standardisation, for other values that are not to be winsorised."""
        return type(self)(
            tuple(values.min(0).tolist()), tuple(values.max(0).tolist()), self.centre, self.spread
        )

    def winsorised(self, values: np.ndarray) -> np.ndarray:
        values = values.clip(self.low, self.high)
        for row, output, value in self.exceptions:
            values[row, output] = value
        return values


class Supervision:
    """A dataset's targets and weights under some settings, which it checks.

    A resumed run gives the `scale` and the group codes `groups` that it began with.

    Attributes:
        scoring: The targets and groups by which candidates are chosen.
        problem: The same as training may know them.
        truth: Class indices, or winsorised values (N, outputs) in their own units.
        given: The same as the dataset has them.
        infers_groups: Whether training is to look for groups of its own.
        balanced_groups: (N,), the groups or the inferred attribute that the method balances the classes over.
        draws: How often each row is drawn beside the others, or None if all are alike.
    """

    def __init__(
        self,
        dataset: Dataset,
        settings: Settings,
        fine_tuning: bool = False,
        scale: TargetScale | None = None,
        groups: np.ndarray | None = None,
    ) -> None:
        if len(dataset) < 2:
            raise InputError(f"Found {len(dataset)} sample; holding rows out needs at least 2.")
        check_groups(dataset.groups)
        groups = codes_of(dataset.groups) if groups is None else groups
        classes, worst, weights = len(dataset.classes), settings.aims_at_worst, dataset.weights
        self.method, self.threshold = _method(settings), settings.checked_threshold(classes)
        given = np.ones(len(dataset)) if weights is None else weights
        self._row_weights = given / given[given > 0].mean()
        self._class_weights, draws = np.ones(classes), None if weights is None else self._row_weights
        if settings.class_weight is not None:
            self._class_weights = read_class_weights(settings.class_weight, dataset.target)
            draws = self._row_weights * self._class_weights[dataset.y]
        self.draws = None if draws is None else torch.tensor(draws, dtype=torch.float32)

        self.scale, self.truth, self.given = scale, dataset.y, dataset.y
        if classes:
            y = torch.tensor(dataset.y)
        elif worst and groups is None:
            raise InputError(f"In regression, {setting('objective', 'worst')} needs {setting('groups')}.")
        else:
            y = self._standardise(dataset.y.reshape(len(dataset), -1), weights)
        codes = None if groups is None else torch.tensor(groups)
        self.scoring = Problem(y, classes, codes, worst, fine_tuning)
        self.problem = self.scoring if settings.train_on_groups else replace(self.scoring, groups=None)
        wanted = worst and classes > 1 and self.problem.groups is None and self.method.seeks_groups
        self.infers_groups = wanted and bool(settings.infer_groups)
        balances = worst and classes and settings.train_on_groups and self.method.balances_groups
        self.balanced_groups = groups if balances else None

    def use_found(self, found: Found, by_fold: Found) -> None:
        """Train on each fold's inferred groups (F, N). Choose by those of all rows, unless some are known."""
        self.balanced_groups = found.attribute
        self.problem = self.problem.with_found(*map(torch.tensor, by_fold))
        if self.scoring.groups is None:
            self.scoring = replace(self.scoring, groups=torch.tensor(found.group))

    def blind_to(self, problem: Problem) -> np.ndarray | None:
        """Return the groups that the learnt features of this problem's members must not stand for."""
        return self.balanced_groups if problem.attributes is None else problem.attributes.numpy()

    def _standardise(self, values: np.ndarray, weights: np.ndarray | None) -> Tensor:
        self.scale = scale = self.scale or TargetScale.fit(values, weights)
        self.truth = scale.winsorised(values)
        return torch.tensor(self.standardised(self.truth), dtype=torch.float32)

    def standardised(self, values: np.ndarray) -> np.ndarray:
        assert self.scale is not None
        return (values - self.scale.centre) / np.where(np.array(self.scale.spread) > 0, self.scale.spread, 1)

    def in_own_units(self, standardised: np.ndarray) -> np.ndarray:
        assert self.scale is not None
        return standardised * self.scale.spread + self.scale.centre

    def objection(self) -> str | None:
        """Say why the method does not apply to these targets, if it does not."""
        to_come = torch.zeros_like(self.problem.y)
        return self.method.objection(
            replace(self.problem, groups=to_come) if self.infers_groups else self.problem
        )

    def require_applicable(self) -> None:
        if objection := self.objection():
            raise InputError(f"The method {self.method.name} does not apply here: {objection}.")

    def warn_of_outliers(self) -> None:
        if len(rows := np.nonzero(self.truth != self.given.reshape(self.truth.shape))[0]):
            warnings.warn(
                f"{len(set(rows)):,} of the targets lie far beyond all others, and no column explains that. "
                f"The first is in row {rows[0] + 1:,}. Training and expected_loss pull them in, but scores "
                "do not. If they are wrong, remove them.",
                TrainingWarning,
                stacklevel=2,
            )

    def at_overall_rates(self, split: Split) -> Tensor | None:
        """Return factors (folds, N) on the draws that give every fold's members the class rates of all rows.

        Without a large unit, the others' rates are off in the opposite direction to its own. Members that
        learnt those would rank the units backwards. It is None where the folds are alike anyway.
        """
        if self.scale is not None or (folds := split.fold.max() + 1) < 2:
            return None
        counts = np.zeros((folds, self.scoring.classes))
        np.add.at(counts, (split.fold, self.truth), 1)
        if chi2_contingency(counts[:, counts.any(0)], correction=False).pvalue > 0.01:
            return None
        others = counts.sum(0) - counts
        factors = counts.sum(0) / counts.sum() * others.sum(1, keepdims=True) / others.clip(1)
        return torch.tensor(factors.clip(max=_MOST_REWEIGHTING)[:, self.truth], dtype=torch.float32)

    def fit_readout(self, outputs: np.ndarray, rows: np.ndarray) -> Readout:
        """Fit a readout to the outputs on the rows with these numbers."""
        y, weight = self.scoring.y.numpy()[rows], self._row_weights[rows]
        if self.scale is not None:
            bounds = tuple(map(plain_bounds, self.truth[self._row_weights > 0].T))
            return ValueReadout(self.scale.centre, self.scale.spread, bounds).recalibrated(outputs, y, weight)
        cells = self.scoring.cells.numpy()[rows] if self.scoring.worst else None
        return ClassReadout.fit(outputs, y, weight, self._class_weights, cells)

    def losses(self, prediction: Prediction, rows: np.ndarray) -> np.ndarray:
        """Return the 0/1 errors, or the squared errors, of a prediction for these rows."""
        if self.scale is None:
            return (prediction.values != self.truth[rows]).astype(np.float64)
        return ((prediction.values - self.truth[rows]) ** 2).mean(1)


def _method(settings: Settings) -> Method:
    if isinstance(settings.method, Method):
        return settings.method
    sigma = None if settings.sigma == "auto" else check_number("sigma", settings.sigma)
    drift = None if settings.drift == "auto" else check_number("drift", settings.drift)
    pairing = None if settings.pairing == "auto" else check_choice("pairing", settings.pairing, PAIRINGS)
    weighting = check_choice("weighting", settings.weighting, WEIGHTINGS)
    return make_method(settings.method, sigma, drift, pairing, weighting)
