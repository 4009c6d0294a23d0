"""The score to expect of a whole batch of rows, with an interval."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import scipy

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.forecast.growth import log_miss, margin_of
from elliptic_loss.stored import Record

# An ensemble errs a little less than the single folds on which its forecast was fitted.
_LEAST_MISS = 0.07
_ENDS = (0.025, 0.975)


class Scatter(Record):
    """How far the true losses of held-out rows were from their forecast.

    Attributes:
        dispersion: The variance of a row's squared error over the square of its forecast. Classes have none.
        margin: How far the log of many rows' loss may be from their forecast, with 95% confidence.
    """

    dispersion: float | None
    margin: float

    @classmethod
    def fit(cls, losses: np.ndarray, expected: np.ndarray, parts: np.ndarray, classes: bool) -> Self:
        """`parts` numbers sets of rows, such as folds, each of which stands for a batch."""
        misses = [
            log_miss(losses[parts == part], expected[parts == part], classes) for part in np.unique(parts)
        ]
        margin = margin_of(misses, _LEAST_MISS)
        if classes:
            return cls(None, margin)
        unit = expected.mean() or 1.0
        dispersion = np.square((losses - expected) / unit).sum() / (np.square(expected / unit).sum() or 1)
        return cls(round(max(float(dispersion), 2.0), 1), margin)


class ExpectedScore(NamedTuple):
    """The error or RMSE to expect of some `rows`, of which so many are `untested`, with its 95% interval.

    A model of release 0.1.0 gives no interval.
    """

    rows: int
    untested: int
    classes: bool
    value: float
    low: float | None
    high: float | None


@dataclass
class Outlook:
    """Sums the forecasts of rows as they come. `far_margin` replaces the scatter's margin beyond the data."""

    scatter: Scatter | None
    far_margin: float
    classes: bool
    rows: int = 0
    untested: int = 0
    loss: float = 0.0
    far_loss: float = 0.0
    deviation: float = 0.0

    def add(self, prediction: Prediction) -> Self:
        expected = prediction.forecast
        self.rows += len(expected)
        outside = np.asarray(prediction.outside)
        self.untested += int((outside if prediction.untested is None else prediction.untested).sum())
        self.loss += float(expected.sum())
        self.far_loss += float(expected @ (outside if prediction.far is None else prediction.far))
        dispersion = self.scatter.dispersion if self.scatter else None
        deviations = (
            np.sqrt(expected * (1 - expected).clip(0))
            if self.classes
            else expected * (dispersion or 2) ** 0.5
        )
        self.deviation = float(np.hypot.reduce(deviations, initial=self.deviation))
        return self

    def score(self) -> ExpectedScore:
        """The interval joins the luck of the rows, taken as independent, with the forecast's own error."""
        mean, power = self.loss / max(self.rows, 1), 1.0 if self.classes else 0.5
        if self.scatter is None or not mean:
            return ExpectedScore(self.rows, self.untested, self.classes, mean**power, None, None)
        margin = (
            self.scatter.margin + max(self.far_margin - self.scatter.margin, 0) * self.far_loss / self.loss
        )
        # A gamma distribution with the sum's mean and variance is lopsided as a few losses are.
        shape = min((self.loss / (self.deviation or self.loss)) ** 2, 1e12)
        luck = np.log((scipy.special.gammaincinv(shape, _ENDS) / shape).clip(1e-12))
        low, high = mean * np.exp(np.hypot(luck, margin) * [-1, 1])
        if self.classes:
            # A few rows have a whole number of errors, which may well be none.
            chances = partial(_at_most, rows=self.rows, chance=min(mean, 1.0))
            fewest, most = (bisect_left(range(self.rows), end, key=chances) / self.rows for end in _ENDS)
            low, high = min(low, fewest), min(max(high, most), 1.0)
        return ExpectedScore(
            self.rows, self.untested, self.classes, *(float(v**power) for v in (mean, low, high))
        )


def _at_most(errors: int, rows: int, chance: float) -> float:
    return scipy.special.bdtr(errors, rows, chance)
