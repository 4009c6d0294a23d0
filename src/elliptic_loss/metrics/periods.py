"""The scores of one model, period by period."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from elliptic_loss.metrics.intervals import interval
from elliptic_loss.metrics.outcome import Outcome


@dataclass(frozen=True)
class PeriodScore:
    """One period's error or RMSE with its 95% interval, beside the one that was `expected`."""

    name: str
    rows: int
    value: float
    low: float
    high: float
    expected: float


def score_periods(
    outcome: Outcome, periods: pd.Categorical | None, expected: np.ndarray
) -> list[PeriodScore]:
    """Score each period in turn, or none if there is no time. `expected` has each row's expected loss."""
    scores, power = [], 0.5 if outcome.classes is None else 1
    for name, rows in rows_by_period(periods):
        found = interval(
            [Outcome(outcome.truth[rows], outcome.prediction[rows], None, outcome.classes)], "average"
        )
        forecast = float(expected[rows].mean() ** power)
        scores.append(PeriodScore(name, len(rows), found.estimate, found.low, found.high, forecast))
    return scores


def rows_by_period(periods: pd.Categorical | None) -> list[tuple[str, np.ndarray]]:
    if periods is None:
        return []
    return [(name, np.flatnonzero(periods.codes == code)) for code, name in enumerate(periods.categories)]
