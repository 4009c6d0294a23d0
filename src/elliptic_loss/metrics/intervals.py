"""95% intervals for one method and for the difference of two, over rows (or units) and seeds.

They are in closed form: no random numbers, and a few passes over the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import scipy

from elliptic_loss.errors import InputError
from elliptic_loss.metrics.definitions import METRICS, row_values
from elliptic_loss.metrics.means import TAIL, CellMeans, unseen_errors
from elliptic_loss.metrics.outcome import Outcome

Verdict = Literal["better", "worse", "no clear difference"]


@dataclass(frozen=True)
class Interval:
    """An estimate and the ends of its 95% confidence interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Difference(Interval):
    """The first method's score minus the second's. `verdict` speaks of the first."""

    verdict: Verdict


def interval(outcomes: Sequence[Outcome], metric: str) -> Interval:
    """The mean score of one method over its seeds, which share their rows."""
    runs = _Runs(outcomes, metric)
    worst = runs.score.max()
    below = _with_seeds(worst - runs.joint_low.max(), runs)
    above = _with_seeds(runs.high.max() - worst, runs)
    ceiling = 1.0 if runs.is_share else np.inf
    return Interval(runs.estimate, max(runs.estimate - below, 0.0), min(runs.estimate + above, ceiling))


def cell_intervals(outcome: Outcome) -> list[Interval]:
    """The error or RMSE of each of `outcome.cells`."""
    runs = _Runs([outcome], "worst")
    return list(map(Interval, runs.score.tolist(), runs.low.tolist(), runs.high.tolist()))


def paired_difference(a: Sequence[Outcome], b: Sequence[Outcome], metric: str) -> Difference:
    """Compare two methods on the same rows.

    Args:
        a: The first method's outcomes, one per seed.
        b: The second method's. The numbers of seeds may differ.
        metric: `"average"`, `"worst"`, `"log-loss"` or `"auroc"`.

    Returns:
        a's score minus b's, its 95% interval, and whether a is clearly better or worse.

    Examples:
        >>> truth, rows = np.zeros(200), np.arange(200)
        >>> new, old = (Outcome(truth, rows < errors, classes=("no", "yes")) for errors in (20, 40))
        >>> found = paired_difference([new], [old], "average")
        >>> found.estimate, found.verdict
        (-0.1, 'better')
    """
    first, second = _Runs(a, metric), _Runs(b, metric)
    _check_same_rows([a[0], b[0]])
    below, above = _paired_margins(first, second)

    estimate = first.estimate - second.estimate
    low = estimate - _with_seeds(_upper_margin(second, first, below), first, second)
    high = estimate + _with_seeds(_upper_margin(first, second, above), first, second)
    if first.is_share:
        low, high = max(low, -1.0), min(high, 1.0)
    # Two runs of one model differ by rounding, which can be consistent and still mean nothing.
    if low <= 0 <= high or abs(estimate) < 1e-3 * abs(second.estimate):
        return Difference(estimate, low, high, "no clear difference")
    gained = (estimate > 0) == METRICS[metric].higher_is_better
    return Difference(estimate, low, high, "better" if gained else "worse")


def are_identical(a: Sequence[Outcome], b: Sequence[Outcome]) -> bool:
    """Whether, seed by seed, two methods give every row the same answer, but for rounding."""

    def agree(one: Outcome, other: Outcome) -> bool:
        if one.classes is None:
            return bool(abs(one.prediction - other.prediction).max() <= 1e-4 * one.truth.std())
        if one.proba is not None and other.proba is not None and abs(one.proba - other.proba).max() > 1e-4:
            return False
        return np.array_equal(one.prediction, other.prediction)

    return len(a) == len(b) and all(map(agree, a, b))


class _Runs:
    """One method's seeds: each seed's score, and bounds for each cell of the rows averaged over seeds."""

    def __init__(self, outcomes: Sequence[Outcome], metric: str) -> None:
        _check_same_rows(outcomes)
        rows = outcomes[0]
        by_seed = [row_values(outcome, metric) for outcome in outcomes]
        self.is_root = rows.classes is None
        self.is_share = not self.is_root and METRICS[metric].is_share
        self.is_log_loss = metric == "log-loss"
        self.cell = rows.cells.of_row if METRICS[metric].by_cell else np.zeros(len(rows), np.intp)
        self.unit = rows.unit_index
        self.values = sum(by_seed[1:], by_seed[0]) / len(by_seed)

        means = CellMeans.of(self.values, self.cell, self.unit)
        if self.is_log_loss:
            means = replace(means, unseen_above=np.maximum(means.unseen_above, unseen_errors(self.values)))
        bounds = means.share_bounds if self.is_share else means.positive_bounds
        self.score = self._scaled(means.mean)
        self.score_with_tail = self._scaled(means.mean + means.unseen_above)
        self.low, self.high = map(self._scaled, bounds())
        # The worst of many cells looks worse than it is, so its lower bound must hold for all at once.
        self.joint_low = self._scaled(bounds(TAIL / len(means.rows))[0])
        self.seeds = np.array([self._scaled(np.bincount(self.cell, v) / means.rows).max() for v in by_seed])
        self.estimate = float(self.seeds.mean())

    def _scaled(self, mean: np.ndarray) -> np.ndarray:
        return np.sqrt(mean) if self.is_root else mean.clip(0, 1 if self.is_share else None)


def _paired_margins(a: _Runs, b: _Runs) -> tuple[np.ndarray, np.ndarray]:
    """How far below and above its estimate a's score minus b's may lie, in each cell."""
    gaps = CellMeans.of(a.values - b.values, a.cell, a.unit)
    # Two pseudo-counts of disagreement keep a handful of rows from settling a comparison of shares.
    margin = gaps.student() * np.sqrt(gaps.variance + a.is_share * 2 / gaps.rows**2)
    margin[gaps.rows == 1] = np.inf
    if a.is_share:
        return margin, margin
    # Tails of equal weight cancel, and leave Student's t on the safe side. Only the longer one needs room.
    leans = [gaps.unseen_above - gaps.unseen_below]
    if a.is_log_loss:
        # A few errors carry this difference even where its tail looks light, so one more may be missing.
        own, other = unseen_errors(a.values, b.values)
        residual = a.values - b.values - gaps.mean
        leans += [np.array([own - other]), (residual.max() + residual.min()) / gaps.rows]
    below, above = margin - np.min(leans, axis=0).clip(max=0), margin + np.max(leans, axis=0).clip(0)
    if not a.is_root:
        return below, above
    # √p − √q = (p − q) / (√p + √q). A tail that both share adds to that divisor, which pulls towards zero.
    both = np.maximum(a.score + b.score, np.finfo(float).tiny)
    pull = 1 - both / np.maximum(a.score_with_tail + b.score_with_tail, both)
    below, above, gap = below / both, above / both, a.score - b.score
    return below + pull * (gap - below).clip(0), above + pull * (-gap - above).clip(0)


def _upper_margin(a: _Runs, b: _Runs, paired_margin: np.ndarray) -> float:
    """How far above its estimate worst(a) − worst(b) may lie.

    Whichever cell is truly a's worst, the difference is at most a's excess there over b in the same cell
    (the same rows, so paired), and at most its excess over b's worst-looking cell (other rows).
    """
    rival = b.score.argmax()
    paired = a.score - b.score + paired_margin
    apart = a.score - b.score[rival] + np.hypot(a.high - a.score, b.score[rival] - b.joint_low[rival])
    if np.isfinite(paired[rival]):
        apart[rival] = np.inf
    return max(float(np.minimum(paired, apart).max() - (a.score.max() - b.score.max())), 0.0)


def _with_seeds(margin: float, *methods: _Runs) -> float:
    """Widen a margin for the rows by the spread of the seeds, at Welch's (1947) degrees of freedom."""
    spreads = [(m.seeds.var(ddof=1) / len(m.seeds), len(m.seeds) - 1) for m in methods if np.ptp(m.seeds) > 0]
    if not spreads:
        return float(margin)
    variance = (margin / scipy.stats.norm.isf(TAIL)) ** 2 + sum(spread for spread, _ in spreads)
    freedom = 1 / sum((spread / variance) ** 2 / count for spread, count in spreads)
    return float(scipy.stats.t.isf(TAIL, freedom) * np.sqrt(variance))


def _check_same_rows(outcomes: Sequence[Outcome]) -> None:
    if not outcomes:
        raise InputError("An interval needs at least one outcome.")
    if not all(np.array_equal(outcome.truth, outcomes[0].truth) for outcome in outcomes[1:]):
        raise InputError("Outcomes can be paired only on the same rows, but their targets differ.")
