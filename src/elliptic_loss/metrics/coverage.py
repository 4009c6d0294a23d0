"""How often intervals or sets held the truth, and how large they were."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.metrics.periods import rows_by_period


@dataclass(frozen=True)
class Covered:
    """The `share` of some rows whose truth was held, and the mean `size`: a width, or a count of classes."""

    name: str
    rows: int
    share: float
    size: float


@dataclass(frozen=True)
class Coverage:
    """What was `asked`, and what was reached over all rows, by group (the worst first) and by period."""

    asked: float
    overall: Covered
    groups: list[Covered]
    periods: list[Covered] = field(default_factory=list)


def coverage_of(
    outcome: Outcome, covering: np.ndarray, asked: float, periods: pd.Categorical | None = None
) -> Coverage:
    """`covering` has the sets (N, classes), or the intervals' ends (N, outputs, 2).

    >>> ends = np.array([[[0.0, 2.0]], [[0.0, 4.0]]])
    >>> coverage_of(Outcome(np.array([1.0, 5.0]), np.ones(2)), ends, 0.9).overall
    Covered(name='all rows', rows=2, share=0.5, size=3.0)
    """
    if outcome.classes is None:
        lower, upper = covering[..., 0], covering[..., 1]
        held, size = ((lower <= outcome.truth) & (outcome.truth <= upper)).mean(1), (upper - lower).mean(1)
    else:
        held, size = covering[np.arange(len(outcome)), outcome.truth], covering.sum(1)

    def among(name: object, rows: np.ndarray) -> Covered:
        return Covered(str(name), len(rows), float(held[rows].mean()), float(size[rows].mean()))

    by_group = {} if outcome.groups is None else pd.Series(held).groupby(outcome.groups).indices
    groups = sorted((among(*group) for group in by_group.items()), key=lambda group: group.share)
    return Coverage(
        asked,
        among("all rows", np.arange(len(outcome))),
        groups,
        [among(*period) for period in rows_by_period(periods)],
    )


def interval_score(truth: np.ndarray, ends: np.ndarray, coverage: float) -> float:
    """The mean width, plus a price for each miss by its size (Gneiting and Raftery 2007).

    >>> interval_score(np.array([1.0, 5.0]), np.array([[0.0, 2.0], [0.0, 4.0]]), 0.5)
    5.0
    """
    misses = np.abs(truth - truth.clip(ends[:, 0], ends[:, 1]))
    return float((ends[:, 1] - ends[:, 0] + 2 / (1 - coverage) * misses).mean())
