"""Reading the landscape at rows that it was built without."""

from typing import NamedTuple

import numpy as np

from elliptic_loss.forecast.clusters import Clusters
from elliptic_loss.forecast.partition import bisect, sketch

FOLDS = 4
_REGIONS = 16
_MAX_READ, _MAX_READ_NUMBERS = 8_000, 1_000_000


class Points(NamedTuple):
    """For each row: the arguments of `Clusters.of`, and its distance beyond what the features show."""

    x: np.ndarray
    p: np.ndarray
    values: np.ndarray
    identity: np.ndarray
    novelty: np.ndarray

    def clusters(self, rng: np.random.Generator) -> Clusters:
        return Clusters.of(self.x, self.p, self.values, self.identity, rng)


class HeldOutLandscape(NamedTuple):
    """Some rows' indices, and their landscape and distance when their own fold is left out."""

    rows: np.ndarray
    u: np.ndarray
    distance: np.ndarray


def regions(rows: Points, rng: np.random.Generator) -> np.ndarray:
    """Label the rows with compact regions of the features."""
    _, first = np.unique(rows.identity, return_index=True)
    return bisect(sketch(rows.x, rng)[first], min(_REGIONS, len(first)), rng)[rows.identity]


def hold_out(
    rows: Points, groups: np.ndarray, rng: np.random.Generator, *, alike: bool = False
) -> HeldOutLandscape:
    """Deal the groups into folds, and read each fold's rows from clusters of the other folds.

    Large data are read on a sample. If the groups are `alike`, the first folds can supply all of it.
    """
    names, groups = np.unique(groups, return_inverse=True)
    fold = rng.permutation(len(names))[groups] % FOLDS
    budget = min(_MAX_READ, _MAX_READ_NUMBERS // (rows.x.shape[1] + rows.p.shape[1]))
    order = rng.permutation(len(fold))
    sample = (order[np.argsort(fold[order], kind="stable")] if alike else order)[:budget]
    parts = []
    for f in np.unique(fold[sample]):
        index = sample[fold[sample] == f]
        # A single group has no others, and is read against itself.
        rest = (fold != f) | (len(names) == 1)
        clusters = Points(*(column[rest] for column in rows)).clusters(rng)
        x, p = rows.x[index], rows.p[index]
        parts.append((index, clusters.landscape(x, p), np.hypot(clusters.distance(x), rows.novelty[index])))
    return HeldOutLandscape(*(np.concatenate(column) for column in zip(*parts, strict=True)))
