"""Telling whether a table's rows are in the order of time, from the data alone."""

import numpy as np
import pandas as pd
import scipy

from elliptic_loss.cells.meanings import names_a_period

# With fewer rows, or fewer groups of rows, drift cannot be told from chance.
FEWEST_ROWS = 40
_BLOCKS = 8
_ENOUGH_ROWS, _MOST_NUMBERS = 500, 1_000_000
# Drift has to explain this share of a feature's variance, or of the target's, and be beyond chance.
_FEATURE_SHARE, _TARGET_SHARE, _CHANCE = 0.1, 0.03, 1e-4
# A sorted file may have a few rows out of place, as when some were added or corrected later.
_OUT_OF_PLACE = 0.02
# How far towards a perfect sort the classes may lie apart. A sort survives many wrong labels.
_SORTED_CLASSES = 0.4
# A key with one value in this share of the rows leaves their order as it was.
_DOMINANT = 0.8
# A number that holds still in more pieces than this is more likely a monthly figure than a key.
_MOST_NUMERIC_GROUPS = 8
_LONG_PIECE, _WALK_ROWS = 50, 2_000


def drifts(columns: pd.DataFrame, features: np.ndarray, y: np.ndarray, classes: bool) -> bool:
    """Whether the `features`, the target or their relation change along the rows, for no reason in sight.

    Being sorted or grouped by the target, or by one of the `columns`, is such a reason, unless one of them
    wanders.

    >>> x = np.random.default_rng(0).normal(size=(500, 2))
    >>> [drifts(pd.DataFrame(z), z, z.sum(1), False) for z in (x, x[x[:, 0].argsort()], x.cumsum(0))]
    [False, False, True]
    """
    if any(map(_wanders, columns.select_dtypes("float").to_numpy().T)) or (
        not classes and _wanders(y.reshape(len(y), -1)[:, 0])
    ):
        return True
    targets = _one_hot(y) if classes else y.reshape(len(y), -1)
    if _classes_are_sorted(y) if classes else any(map(is_sorted, targets.T)):
        return False
    if (groups := _unsorted_groups(columns)) is None:
        return False
    step = min(features.size // _MOST_NUMBERS, len(y) // _ENOUGH_ROWS) + 1
    rows = np.flatnonzero(groups >= 0)[::step]
    x, targets = (_standard_ranks(values[rows]) for values in (features, targets))
    parts = (x, _FEATURE_SHARE), (targets, _TARGET_SHARE), (x * targets[:, :1], _TARGET_SHARE)
    return any(_varies_by_block(values, groups[rows], share) for values, share in parts)


def is_ascending(values: np.ndarray) -> bool:
    """Whether the values rise along the rows, but for gaps and a few that are out of place."""
    steps = np.diff(values[~np.isnan(values)])
    return bool((steps > 0).any() and (steps < 0).sum() <= _OUT_OF_PLACE * (steps > 0).sum())


def is_sorted(values: np.ndarray) -> bool:
    return is_ascending(values) or is_ascending(-values)


def _wanders(values: np.ndarray) -> bool:
    """Whether this is like a random walk: small steps both ways, each unrelated to the last."""
    values = values[~np.isnan(values)][:_WALK_ROWS]
    steps = np.diff(values / (abs(values).max(initial=0) or 1))
    if len(steps) < FEWEST_ROWS or min((steps > 0).mean(), (steps < 0).mean()) < 0.3:
        return False
    # Noise about a curve gives successive steps a correlation of −0.5, and a smooth curve a positive one.
    ranks = _standard_ranks(steps)
    is_small = np.diff(_standard_ranks(values)).var() < 0.2
    return bool(is_small and abs(ranks[1:] @ ranks[:-1]) < 0.2 * len(ranks))


def _one_hot(y: np.ndarray) -> np.ndarray:
    return y[:, None] == np.bincount(y).argsort()[::-1][:_BLOCKS]


def _classes_are_sorted(y: np.ndarray) -> bool:
    """Whether the classes' mean places in the file lie nearly as far apart as they can."""
    sizes = np.bincount(y)
    places = np.bincount(y, np.linspace(-0.5, 0.5, len(y))) / sizes.clip(1)
    shares = sizes / len(y)
    return bool(shares @ places**2 >= _SORTED_CLASSES * (1 - (shares**3).sum()) / 12)


def _unsorted_groups(columns: pd.DataFrame) -> np.ndarray | None:
    """Number the groups of adjacent rows that count as one, such as a patient's. -1 leaves a row out.

    It is None if a column sorts the rows.
    """
    count = len(columns)
    groups, kept, sorted_by_key = np.arange(count), np.ones(count, bool), False
    for name, cells in columns.items():
        ordered = cells.dtype.kind in "fM"
        codes, levels = pd.factorize(cells, sort=ordered)
        pieces = np.r_[0, (np.diff(codes) != 0).cumsum()]
        if names_a_period(str(name)) and 2 <= pieces[-1] < count / _LONG_PIECE:
            return np.arange(count)  # Months that come one after another leave no doubt.
        sorts = ordered and is_sorted(np.where(codes < 0, np.nan, codes))
        most = min(_MOST_NUMERIC_GROUPS, count / 2) if ordered else count / 2
        grouped = 1 < len(levels) <= most and pieces[-1] <= (1 + _OUT_OF_PLACE) * len(levels)
        if not (sorts or grouped):
            continue
        if (sizes := np.bincount(codes + 1)).max() >= _DOMINANT * count:
            kept &= codes + 1 == sizes.argmax()
        elif sorts:
            sorted_by_key = True
        elif pieces[-1] < groups[-1]:
            groups = pieces
    return None if sorted_by_key or kept.sum() < FEWEST_ROWS else np.where(kept, groups, -1)


def _standard_ranks(values: np.ndarray) -> np.ndarray:
    ranks = scipy.stats.rankdata(values, axis=0)
    return (ranks - ranks.mean(0)) / ranks.std(0).clip(1e-9)


def _varies_by_block(values: np.ndarray, groups: np.ndarray, share: float) -> bool:
    """A one-way analysis of variance of each column over blocks of groups, with Bonferroni's correction."""
    _, starts, sizes = np.unique(groups, return_index=True, return_counts=True)
    if len(starts) < FEWEST_ROWS:
        return False
    means = np.add.reduceat(values, starts) / sizes[:, None]
    means -= means.mean(0)
    blocks = np.array_split(means, _BLOCKS)
    between = np.sum([len(block) * block.mean(0) ** 2 for block in blocks], 0) / len(means)
    # A few odd rows in one block, as of a rare level, are no drift.
    spread = means.var(0)
    common = spread**2 * len(means) > 5 * (means**4).mean(0)
    explained = between[common] / spread[common]
    by_chance = scipy.stats.beta.isf(_CHANCE / values.shape[1], (_BLOCKS - 1) / 2, (len(means) - _BLOCKS) / 2)
    return bool((explained > max(share, by_chance)).any())
