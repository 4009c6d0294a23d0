"""The rows whose targets are most likely wrong."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.stats import norm

from elliptic_loss.metrics.outcome import Outcome

_ODDS = 4.0
_DEVIATIONS = 5.0
_SMALLEST_CHANCE = 1e-6
_MOST_REFITS, _SETTLED = 3, 0.1
_MEDIAN_SQUARE = norm.ppf(0.75) ** 2  # of a standard normal

Refit = Callable[[np.ndarray], np.ndarray]


def find_suspects(outcome: Outcome, expected_loss: np.ndarray, refit: Refit) -> pd.DataFrame:
    """A table indexed by position, the likeliest first.

    `expected_loss` must not know a row's own target. `refit` gives what it would be under other losses.
    """
    if outcome.classes is None:
        return _far_off(outcome, expected_loss, refit)
    rows, truth = np.arange(len(outcome)), outcome.truth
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
    names = np.array(outcome.classes, dtype=object)
    found = np.flatnonzero((rival != truth) & (odds >= _ODDS))
    table = pd.DataFrame(
        {"target": names[truth[found]], "suggested": names[rival[found]], "odds": odds[found]}, found
    )
    table["rank_in_class"] = table.groupby("target")["odds"].rank("first", ascending=False).astype(int)
    return table.sort_values(["rank_in_class", "odds"], ascending=[True, False])


def _far_off(outcome: Outcome, expected_loss: np.ndarray, refit: Refit) -> pd.DataFrame:
    # One gross error rules the forecast of the rows that it was fitted for, and buries their differences.
    # So the forecast is fitted again with such errors capped, until the caps settle.
    losses = capped = outcome.losses
    usual = np.median(losses[losses > 0]) / _MEDIAN_SQUARE if losses.any() else 1.0
    variance = _variance(losses, expected_loss, capped)
    for _ in range(_MOST_REFITS):
        before, capped = capped, np.minimum(losses, _DEVIATIONS**2 * np.maximum(variance, usual))
        if np.abs(capped - before).sum() <= _SETTLED * capped.sum():
            break
        variance = _variance(losses, refit(capped), capped)
    deviations = np.sqrt(losses / variance)
    target, suggested = outcome.truth[:, 0], outcome.prediction[:, 0]
    table = pd.DataFrame({"target": target, "suggested": suggested, "deviations": deviations})
    return table[deviations > _DEVIATIONS].sort_values("deviations", ascending=False)


def _variance(losses: np.ndarray, expected_loss: np.ndarray, capped: np.ndarray) -> np.ndarray:
    """The median sets the scale, as the wrong targets themselves inflate the expected loss."""
    floor = max(0.01 * float(np.median(expected_loss)), 1e-6 * capped.mean()) or 1.0
    expected = np.maximum(expected_loss, floor)
    return expected * (np.median(losses / expected) / _MEDIAN_SQUARE or 1.0)
