"""The rows whose targets are most likely wrong."""

import numpy as np
import pandas as pd

from elliptic_loss.labels.doubts import GROSS_DEVIATIONS, Refit, chance_wrong, true_classes, weigh_misses
from elliptic_loss.metrics.outcome import Outcome

# A row is worth a look long before its label is surely wrong. Odds from bare labels are cruder.
_ODDS, _BARE_ODDS = 2 / 3, 4.0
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
        rival, odds = outcome.prediction, _odds_of_bare_labels(outcome, expected_loss)
        chance, least = odds / (1 + odds), _BARE_ODDS
    else:
        true = true_classes(outcome.proba, truth)
        chance, rival = chance_wrong(true, truth), (true - np.eye(true.shape[1])[truth]).argmax(1)
        odds, least = true[rows, rival] / np.maximum(true[rows, truth], _SMALLEST_CHANCE), _ODDS
    names = np.array(outcome.classes, dtype=object)
    found = np.flatnonzero((rival != truth) & (odds > least))
    table = pd.DataFrame(
        {"target": names[truth[found]], "suggested": names[rival[found]], "odds": odds[found]}, found
    )
    table["rank_in_class"] = table.groupby("target")["odds"].rank("first", ascending=False).astype(int)
    table["chance_wrong"] = chance[found]
    return table.sort_values(["rank_in_class", "odds"], ascending=[True, False])


def _odds_of_bare_labels(outcome: Outcome, expected_loss: np.ndarray) -> np.ndarray:
    """A bare label is as sure as the model is right on rows like this one."""
    # Wrong labels fall anywhere and the model's own errors cluster, so the median row shows the rate of
    # wrong labels. Where over twice that is expected, a disagreement is more likely the model's error.
    sure = np.where(expected_loss <= 2 * np.median(expected_loss), 1 - expected_loss, 0)
    # Any model gives long odds against a rare class. Only odds beyond the classes' sizes are evidence.
    sizes = np.bincount(outcome.truth, minlength=len(outcome.classes or ()))
    by_size = np.maximum(sizes[outcome.prediction] / sizes[outcome.truth], 1)
    return sure / np.maximum(expected_loss, _SMALLEST_CHANCE) / by_size
