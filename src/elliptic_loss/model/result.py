"""A fitted model, with honest predictions for its own training rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.extrapolation.backtests import Backtests
from elliptic_loss.features.timeline import Timeline
from elliptic_loss.forecast.conformal import Conformal
from elliptic_loss.forecast.crossfit import HeldOutErrors
from elliptic_loss.labels.issues import LabelIssues
from elliptic_loss.model.fitted import FittedModel

# Positions among the scored rows, and a calibration for them that has not seen them.
Calibrations = list[tuple[np.ndarray, Conformal | None]]


@dataclass(frozen=True)
class Fit:
    """A fitted `model`, with its out-of-fold `errors` on the held-out `rows`, and the `fold` of each.

    `truth` has those rows' labels as the model takes them to be, and `issues` its findings on the given ones.
    With a `timeline`, the rows that are scored are its later ones, as the `backtests` predict them. `groups`
    are the inferred ones. Only the model is ever saved, since the rest has a value for each row.
    """

    model: FittedModel
    errors: HeldOutErrors
    rows: np.ndarray
    fold: np.ndarray
    truth: np.ndarray
    issues: LabelIssues
    timeline: Timeline | None = None
    backtests: Backtests | None = None
    groups: np.ndarray | None = None

    @property
    def halves(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.fold % 2 == half) for half in (0, 1)]

    def held_out(self, forecast: bool) -> Prediction:
        """Predict the scored rows. A half of the folds, or a period, has its forecast from the others."""
        if self.timeline is not None:
            return self._later[0]
        return self.errors.cross_fit(self.halves, seed=0) if forecast else self.errors.prediction

    def calibrations(self, prediction: Prediction) -> Calibrations:
        """Calibrate intervals for what `held_out` gave, so that no row sets its own."""
        if self.timeline is not None:
            return self._later[1]
        expected, (first, second) = prediction.forecast, self.halves
        pairs = (first, second), (second, first)
        return [(own, self.errors.conformal(self.truth, other, expected[other])) for own, other in pairs]

    @cached_property
    def _later(self) -> tuple[Prediction, Calibrations]:
        assert self.timeline is not None
        assert self.backtests is not None
        parts, calibrations = [], Calibrations()
        for cut, rows in enumerate(self.timeline.next_rows):
            correction, tails = self.backtests.fit_shift_correction(unseen=rows)
            parts.append(self.backtests.predict(cut, rows, correction))
            conformal = self.model.conformal and replace(self.model.conformal, far=tails)
            calibrations.append((self.timeline.scored.searchsorted(rows), conformal))
        return Prediction.gathered(parts, self.timeline.next_rows), calibrations
