"""The rows whose targets are most likely wrong."""

import numpy as np
import pandas as pd

from elliptic_loss.labels.doubts import GROSS_DEVIATIONS, Refit, chance_wrong, true_classes, weigh_misses
from elliptic_loss.metrics.outcome import Outcome

_ODDS = 4.0
_SMALLEST_CHANCE = 1e-6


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
