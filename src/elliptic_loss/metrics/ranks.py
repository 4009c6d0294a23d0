"""How well probabilities rank each class's rows above the rest.

scikit-learn's versions, which the tests compare with, argsort every row for every class. Plain sorts are
many times quicker, which tells at hundreds of classes.
"""

from collections.abc import Iterator

import numpy as np

from elliptic_loss.metrics.outcome import Outcome


def can_rank(outcome: Outcome) -> bool:
    return outcome.proba is not None and bool(np.ptp(outcome.truth))


def ranked_classes(outcome: Outcome) -> np.ndarray:
    """The classes that have rows; but of two in all, the rarer."""
    sizes = np.bincount(outcome.truth)
    return np.array([int(sizes[1] <= sizes[0])]) if len(outcome.classes or ()) == 2 else np.flatnonzero(sizes)


def auroc_and_average_precision(outcome: Outcome) -> tuple[float, float]:
    each = []
    for _, own, rest in _one_against_rest(outcome):
        own, rest = np.sort(own), np.sort(rest)
        hits, false_alarms = (len(side) - np.searchsorted(side, own) for side in (own, rest))
        each.append((_share_below(own, rest).mean(), (hits / (hits + false_alarms)).mean()))
    auroc, precision = np.mean(each, axis=0).tolist()
    return auroc, precision


def auroc_values(outcome: Outcome) -> np.ndarray | None:
    """A value per row, whose mean is the AUROC and has the variance of DeLong et al. (1988)."""
    if not can_rank(outcome):
        return None
    total = np.zeros(len(outcome))
    for is_own, own, rest in _one_against_rest(outcome):
        wins, defeats = _share_below(own, np.sort(rest)), 1 - _share_below(rest, np.sort(own))
        area, rate = wins.mean(), is_own.mean()
        total[is_own] += area + (wins - area) / rate
        total[~is_own] += area + (defeats - area) / (1 - rate)
    return total / len(ranked_classes(outcome))


def _one_against_rest(outcome: Outcome) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    for label in ranked_classes(outcome):
        is_own, stated = outcome.truth == label, np.asarray(outcome.proba)[:, label].copy()
        yield is_own, stated[is_own], stated[~is_own]


def _share_below(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Ties count half."""
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / (2 * len(ordered))
