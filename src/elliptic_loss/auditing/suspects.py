"""The rows whose targets are most likely wrong."""

import numpy as np
import pandas as pd
from scipy.stats import norm

from elliptic_loss.metrics.outcome import Outcome

_ODDS = 4.0
_DEVIATIONS = 5.0
_SMALLEST_CHANCE = 1e-6


def find_suspects(outcome: Outcome, expected_loss: np.ndarray) -> pd.DataFrame:
    """A table indexed by position, the likeliest first. `expected_loss` must not know a row's own target."""
    if outcome.classes is None:
        return _far_off(outcome, expected_loss)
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


def _far_off(outcome: Outcome, expected_loss: np.ndarray) -> pd.DataFrame:
    floor = max(0.01 * float(np.median(expected_loss)), 1e-6 * outcome.losses.mean()) or 1.0
    misses = np.sqrt(outcome.losses / np.maximum(expected_loss, floor))
    # The median sets the scale, as the wrong targets themselves inflate the expected loss.
    deviations = misses / (np.median(misses) / norm.ppf(0.75) or 1.0)
    target, suggested = outcome.truth[:, 0], outcome.prediction[:, 0]
    table = pd.DataFrame({"target": target, "suggested": suggested, "deviations": deviations})
    return table[deviations > _DEVIATIONS].sort_values("deviations", ascending=False)
